"""The exceptions and warnings that users can meet, and the line to blame for them."""

import functools
import os
import sys
import sysconfig
from types import FrameType
from typing import NamedTuple

_PACKAGE = os.path.dirname(__file__) + os.sep


class GradientLostError(RuntimeError):
    """A tracked value was about to leave arraygrad, which would drop its derivative.

    It is neither a TypeError nor a ValueError, because SciPy catches those and carries on.
    """


class NotDifferentiableError(RuntimeError):
    """A derivative reached an operation that has none."""


class EscapedValueError(RuntimeError):
    """A value was used after the transform that made it had returned."""


class JitFallbackWarning(UserWarning):
    """A function could not be compiled and runs eagerly."""


class JitFallbackError(RuntimeError, JitFallbackWarning):
    """A function could not be compiled; ``jit(strict=True)`` raises this instead of warning."""


class Obstacle(NamedTuple):
    """Why a function cannot be compiled, where in the user's code, and what to do about it."""

    reason: str
    line: tuple[str, int]
    advice: str = "Compile only the parts around that."

    def __str__(self) -> str:
        return f"{self.reason}, at {self.line[0]}:{self.line[1]}"


class CannotCompileError(JitFallbackError):
    """A trace has met an obstacle."""

    def __init__(self, obstacle: Obstacle) -> None:
        super().__init__(obstacle)
        self.obstacle = obstacle


@functools.cache
def is_library_file(filename: str) -> bool:
    """Whether a source file belongs to Python, an installed package or arraygrad."""
    return (
        filename.startswith((_PACKAGE, "<frozen", sysconfig.get_path("stdlib")))
        or f"{os.sep}site-packages{os.sep}" in filename
        or f"{os.sep}dist-packages{os.sep}" in filename
    )


def is_own_file(filename: str) -> bool:
    return filename.startswith(_PACKAGE)


def calling_line() -> tuple[str, int]:
    """The innermost line on the stack that is outside arraygrad."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def user_line() -> tuple[str, int]:
    """The innermost line of the user's code on the stack, else the innermost outside arraygrad."""
    frame: FrameType | None = sys._getframe(1)
    outside = None
    while frame is not None:
        filename = frame.f_code.co_filename
        if not is_library_file(filename):
            return filename, frame.f_lineno
        if outside is None and not filename.startswith(_PACKAGE):
            outside = filename, frame.f_lineno
        frame = frame.f_back
    return outside or ("<unknown>", 0)
