"""Answers for code that converts an array only to probe it or to print it.

No protocol says so, and the request is known by the frame that it comes from. If a library renames
its function, the attempt is refused like any other, which is loud.
"""

import dis
import functools
import sys
from types import FrameType
from typing import Any

from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value, layers
from arraygrad._errors import JitFallbackError, user_line

#: The instruction for ``a % b``; 6 is CPython's NB_REMAINDER.
_PERCENT = bytes([dis.opmap["BINARY_OP"], 6])


def _fall_back_on_error(trace: Any, earlier: BaseException | None, place: str) -> None:
    error = sys.exception()
    if isinstance(error, Exception) and error is not earlier:
        reason = f"a library that took its array for a lazy one raised {error!r}, at {place}"
        trace.failure = trace.failure or JitFallbackError(reason)


def answer_if_lazy(value: Value, caller: FrameType) -> None:
    """Raise for array-api-compat's ``is_lazy_array`` if there is no single value to look at.

    SciPy then takes paths that do not branch on values, which jit and vmap can follow. Those
    paths refuse some options, so jit runs the function eagerly if it goes on to raise.
    """
    if caller.f_code.co_name != "is_lazy_array":
        return
    if any(not t.level.differentiates and getattr(t, "dynamic", True) for t in layers(value)):
        if (trace := current_trace()) is not None:
            place = ":".join(map(str, user_line()))
            trace.on_exit.append(
                functools.partial(_fall_back_on_error, trace, sys.exception(), place)
            )
        raise TypeError("this array is lazy")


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
