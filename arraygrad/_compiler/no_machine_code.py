"""The error for a process that cannot have machine code. Importing it loads no LLVM."""

from arraygrad._errors import JitFallbackError


class NoMachineCodeError(JitFallbackError):
    """LLVM does not load, memory cannot be made executable, or the C library lacks a function."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"jit cannot make machine code here: {self.reason}. Eager mode needs none."
