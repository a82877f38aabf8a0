"""NumPy's ``out=`` and ``where=``."""

from typing import Any

import numpy as np

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array import export
from arraygrad._array.array import Array, ArrayLike, borrow
from arraygrad._array.handle import read
from arraygrad._core import pins
from arraygrad._core.mode import current_trace
from arraygrad._devices.addresses import is_cupy_array
from arraygrad._numpy._common import filled
from arraygrad._numpy.selection import copyto


def store(
    out: Any,
    result: Array,
    name: str,
    where: ArrayLike = True,
    casting: Any = "same_kind",
    *,
    broadcast: bool = False,
) -> Any:
    """`out`, once it holds `result` at the places selected; with no `out`, the result itself."""
    if out is None:
        return result if where is True else xp.where(where, result, filled((), 0, result))
    if is_cupy_array(out):
        store(borrow(out), result, name, where, casting, broadcast=broadcast)
        return out
    if not isinstance(out, Array | np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if out.shape != (np.broadcast_shapes(out.shape, result.shape) if broadcast else result.shape):
        raise ValueError(f"the result of {name} has shape {result.shape}, but out has {out.shape}")
    if isinstance(out, Array):
        copyto(out, result, casting, where)
        return out
    action = f"storing the result of {name} in a NumPy array"
    if (trace := current_trace()) is not None:
        export.refuse_if_tracked(read(result), action)
        trace.refuse(f"{action} cannot be compiled")
    values = result._exported_to_host(action)
    pins.release(out)
    np.copyto(out, values, casting, np.asarray(where))
    return out
