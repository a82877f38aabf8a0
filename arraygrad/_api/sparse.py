"""Products with sparse matrices."""

import math
from typing import Any

import numpy as np

from arraygrad._api._arguments import as_shape
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import array_operand, promoted
from arraygrad._core.value import Value, device_of
from arraygrad._devices.base import Device
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import move_axis, reshaped, to_device
from arraygrad._ops.sparse import product


def _entries(a: Any) -> tuple[Any, Any, Any, Any]:
    """The values, rows, columns and shape of a matrix of SciPy or CuPy."""
    if a.format == "csr" and isinstance(a.data, np.ndarray):
        rows = np.repeat(np.arange(a.shape[0], dtype=a.indices.dtype), np.diff(a.indptr))
        return a.data, rows, a.indices, a.shape
    a = a.tocoo()
    return a.data, a.row, a.col, a.shape


def _index_vector(value: Value, name: str, count: int, device: Device) -> Value:
    if value.dtype.kind not in "iu" and count:
        raise TypeError(f"{name} must hold integers, not {value.dtype}")
    if value.shape != (count,):
        raise ValueError(f"{name} must have the shape {(count,)} of values, not {value.shape}")
    value = to_device(value, device)
    if value.dtype.kind == "i" and value.dtype.itemsize >= 4:
        return value
    return cast(value, device._backend.narrow(np.dtype(int), device))


def sparse_matmul(a: Any, x: ArrayLike, /) -> Array:
    """``a @ x`` for a sparse matrix `a`, which is never made dense.

    Parameters
    ----------
    a : a sparse matrix or array of SciPy or CuPy, or ``(values, rows, cols, shape)``, which is
        differentiable in `values`. Entries at one place add up.
    x : a vector, a matrix or a stack of matrices.

    >>> xp.sparse_matmul(([2.0, 3.0], [0, 1], [1, 0], (2, 2)), xp.asarray([1.0, 10.0]))
    Array([20.,  3.], dtype=float64)
    """
    is_matrix = hasattr(a, "tocoo")
    if not is_matrix and not (isinstance(a, tuple | list) and len(a) == 4):
        raise TypeError(
            "sparse_matmul takes a SciPy or CuPy sparse matrix, or (values, rows, cols, shape), "
            f"not {type(a).__name__}. For a dense matrix use xp.matmul."
        )
    shape = as_shape(a.shape if is_matrix else a[3])
    if len(shape) != 2:
        raise ValueError(f"a sparse matrix has two axes, not the shape {shape}")
    values, rows, cols, _ = _entries(a) if is_matrix else a
    if is_matrix and isinstance(values, np.ndarray):  # SciPy's serves the back ends that have none.
        x = array_operand(x)
        values = to_device(array_operand(values), device_of(x))
    values, x = promoted(values, x)
    if values.ndim != 1:
        raise ValueError(f"values must be a vector, not of shape {values.shape}")
    axis = max(x.ndim - 2, 0)
    if x.shape[axis : axis + 1] != shape[1:]:
        raise ValueError(f"cannot multiply a sparse matrix of shape {shape} with shape {x.shape}")
    rows = _index_vector(array_operand(rows), "rows", values.size, device_of(x))
    cols = _index_vector(array_operand(cols), "cols", values.size, device_of(x))
    x = move_axis(x, axis, 0)
    out = product(values, reshaped(x, (shape[1], math.prod(x.shape[1:]))), rows, cols, shape[0])
    return wrap(move_axis(reshaped(out, (shape[0], *x.shape[1:])), 0, axis))


class SparseFunctions:
    sparse_matmul = staticmethod(sparse_matmul)
