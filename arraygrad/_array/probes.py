"""What the caller's frame says of a request on the imperative tape, where no Python is followed.

If a library renames its function, the attempt is refused like any other, which is loud.
"""

import dis
import sys
from types import FrameType

_NUMERICAL_LIBRARIES = {"scipy", "sklearn", "array_api_extra"}
_PASSED_THROUGH = {"arraygrad", "numpy", "array_api_compat"}
#: The instruction for ``a % b``; 6 is CPython's NB_REMAINDER.
_PERCENT = bytes([dis.opmap["BINARY_OP"], 6])


def is_called_by_library() -> bool:
    """Whether the caller is a numerical library, which cannot mean to drop a derivative."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _PASSED_THROUGH:
            return package in _NUMERICAL_LIBRARIES
        frame = frame.f_back
    return False


def is_sparse_product(caller: FrameType) -> bool:
    """Whether SciPy converts the right side of ``sparse @ x``.

    Given a 0-d array of objects it steps back, and ``x.__rmatmul__`` has its turn.
    """
    outer = caller.f_back
    return (
        caller.f_code.co_name == "_matmul_dispatch"
        and outer is not None
        and outer.f_code.co_name == "__matmul__"
        and str(caller.f_globals.get("__name__")).startswith("scipy.sparse.")
    )


def is_percent_formatting(caller: FrameType) -> bool:
    """Whether it is ``"%f" % x`` that asks for a float, which then becomes text."""
    return caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2] == _PERCENT
