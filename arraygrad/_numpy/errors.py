"""Giving a call with bad arguments the exception that NumPy has for it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.operands import is_array
from arraygrad._devices.lengths import has_unknown
from arraygrad._numpy.fallback import mapped

_ABOUT_ARGUMENTS = (
    TypeError,
    ValueError,
    IndexError,
    np.exceptions.AxisError,
    np.linalg.LinAlgError,
)
#: NumPy may find no fault and compute a result, which must not take long.
_MAX_SIZE = 1 << 20


def raise_as_numpy_would(
    error: Exception, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> None:
    """Call NumPy on blanks of the same shapes, and raise its exception if it has another type."""
    leaves: list[Any] = []
    mapped(leaves.append, (args, kwargs))
    is_repeatable = callable(function) and all(map(_may_repeat_with, leaves))
    if type(error) not in _ABOUT_ARGUMENTS or not is_repeatable:
        return
    try:
        with np.errstate(all="ignore"):
            function(*mapped(_blank, args), **mapped(_blank, kwargs))
    except (TypeError, ValueError, IndexError) as theirs:
        kind = next(k for k in type(theirs).__mro__ if k in _ABOUT_ARGUMENTS)
        if not isinstance(error, kind):
            raise theirs from error


def _may_repeat_with(x: Any) -> bool:
    if isinstance(x, Array | np.ndarray):
        return not has_unknown(x.shape) and x.size <= _MAX_SIZE
    if is_array(x):  # Another library's array would take the call for itself.
        return isinstance(x, np.generic)
    return isinstance(x, type) or not callable(x)  # The user's function must not run twice.


def _blank(x: Any) -> Any:
    """Integers are 0, which is an index into anything. NumPy's arrays are safe from writes."""
    if isinstance(x, Array):
        return np.full(x.shape, x.dtype.kind in "fc", x.dtype)
    return x.copy() if isinstance(x, np.ndarray) else x
