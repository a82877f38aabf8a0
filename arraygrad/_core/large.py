"""The seam through which eager arithmetic on large NumPy arrays reaches threaded kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

#: From this many elements on, a result repays the cost of calling a kernel.
LARGE = 1 << 17
#: The primitives that round exactly, so that a kernel gives the very bits that NumPy does.
EXACT = frozenset({
    "add", "subtract", "multiply", "divide", "negative", "square", "sqrt", "where",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal",
})  # fmt: skip


def _no_kernel(name: str, args: Sequence[Any]) -> Any:
    return None


#: The result of an `EXACT` primitive, which is then finite, or None. The compiler sets this.
run_kernel: Callable[[str, Sequence[Any]], Any] = _no_kernel


def _no_update(target: Any, value: Any) -> bool:
    return False


#: Whether a kernel did ``target += value``, without warnings. The compiler sets this.
add_with_kernel: Callable[[Any, Any], bool] = _no_update


def add_cotangent(target: Any, value: Any) -> None:
    """``target += value``, for two arrays of one shape and dtype that share no memory."""
    if target.size < LARGE or not add_with_kernel(target, value):
        target += value


def may_be_large(*args: Any) -> bool:
    shape, bound = None, 1
    for arg in args:
        if type(arg) is np.ndarray and arg.shape != shape:
            shape, bound = arg.shape, bound * arg.size
    return bound >= LARGE


def with_kernels(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """The eager implementation of the elementwise primitive `name`."""

    def run(*args: Any) -> Any:
        if may_be_large(*args) and (result := run_kernel(name, args)) is not None:
            return result
        return function(*args)

    return run if name in EXACT else function
