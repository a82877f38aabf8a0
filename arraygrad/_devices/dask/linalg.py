"""Products and factorisations of Dask arrays. No matrix that is split into chunks is gathered."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from numpy.linalg import LinAlgError

from arraygrad._devices.dask.blocks import (
    BlockCall,
    is_known,
    on_blocks,
    rechunked,
    summed,
    trailing,
    with_leading_axis,
)
from arraygrad._devices.lengths import needs_lengths


def matmul(call: BlockCall, a: Any, b: Any) -> Any:
    """A product for each pair of blocks, summed in a tree along the contracted axis."""
    batch = range(2 - max(a.ndim, b.ndim), 0)
    operands = [
        (a, [*range(2 - a.ndim, 0), "row", "inner"]),
        (b, [*range(2 - b.ndim, 0), "inner", "column"]),
    ]
    function = functools.partial(with_leading_axis, call)
    labels = ["inner", *batch, "row", "column"]
    return summed(on_blocks(function, operands, labels, a.dtype, {"inner": 1}), [0])


def _pick(position: int, results: Any) -> Any:
    return results[position]


def per_matrix(call: BlockCall, arrays: Sequence[Any], specs: Any, ndim: int) -> Any:
    """`call` on each block of a stack with `ndim` leading axes. The other axes are whole."""
    batch = list(range(ndim))
    operands = [
        (array, [*batch, *((k, axis) for axis in range(ndim, array.ndim))])
        for k, array in enumerate(arrays)
    ]

    def result(function: Any, operands: Any, spec: Any) -> Any:
        own: dict[Any, Any] = {f"own {k}": n for k, n in enumerate(spec.shape[ndim:])}
        if not all(isinstance(n, int) for n in own.values()):
            raise needs_lengths(call.primitive.name)
        return on_blocks(function, operands, [*batch, *own], spec.dtype, own)

    if not call.primitive.multiple:
        return result(call, operands, specs)
    results = on_blocks(call, operands, batch, object)
    return tuple(
        result(functools.partial(_pick, k), [(results, batch)], spec)
        for k, spec in enumerate(specs)
    )


def _lacking(name: str, a: Any) -> NotImplementedError:
    return NotImplementedError(
        f"Dask has no {name} for an array of shape {a.shape} whose matrices are split into "
        f"{a.numblocks[-2]} by {a.numblocks[-1]} chunks, and arraygrad does not gather them. If a "
        "matrix fits in memory, rechunk the inputs so that it is one chunk, or compute it with "
        "x.to_device('cpu'), which is differentiable."
    )


def _tall(call: BlockCall, a: Any) -> Any:
    """The reduced QR or SVD of a matrix that is one chunk wide, by Dask's tree of QRs."""
    name, columns = call.primitive.name, a.shape[1]
    is_reduced = call.params.get("mode", "reduced") == "reduced" and not call.params.get("full")
    if a.numblocks[1] > 1 or a.shape[0] < columns or not is_reduced:
        raise _lacking(name if is_reduced else f"full {name}", a)
    q, r = da.linalg.tsqr(rechunked(a, [tuple(filter(None, a.chunks[0])), a.chunks[1]]))
    if name == "qr":
        return q, r
    spec = call.primitive.infer(r, **call.params)
    small = per_matrix(call, [r], spec, 0)
    return small if name == "svdvals" else (q @ small[0], *small[1:])


def _verified(solution: Any, error: Any, size: Any) -> Any:
    if error > np.finfo(solution.dtype).eps ** (2 / 3) * size:
        raise LinAlgError(
            "Dask's solver pivots only within chunks, and lost its accuracy on this matrix. "
            "Rechunk the matrix into one chunk."
        )
    return solution


def _square(call: BlockCall, a: Any, b: Any = None) -> Any:
    name, size, widest = call.primitive.name, a.shape[0], min(map(max, a.chunks))
    # Dask's block algorithms want equal squares, and far smaller ones would be far too many.
    step = next((n for n in range(widest, (widest - 1) // 2, -1) if not size % n), None)
    if step is None:
        raise _lacking(name, a)
    if b is not None and not b.size:
        return b
    a = a.rechunk(step)
    if name == "cholesky":
        lower = da.tril(a)
        return da.linalg.cholesky(lower + da.tril(a, -1).conj().T, lower=True)
    b = da.eye(a.shape[0], step, dtype=a.dtype) if b is None else b.rechunk({0: step})
    if name == "solve_triangular":
        lower = call.params["lower"]
        a = da.tril(a) if lower else da.triu(a)
        return da.linalg.solve_triangular(a, b, lower=lower)
    if a.dtype.kind == "c":  # Dask's LU transposes where it should also conjugate.
        raise _lacking(f"complex {name}", a)
    x = da.linalg.solve(a, b)
    error, size = abs(a @ x - b).max(), (abs(a) @ abs(x)).max()
    return on_blocks(_verified, list(map(trailing, (x, error, size))), range(-2, 0), x.dtype)


def on_matrices(call: BlockCall, specs: Any, *arrays: Any) -> Any:
    a, name = arrays[0], call.primitive.name
    split = [array for array in arrays if math.prod(array.numblocks[a.ndim - 2 :]) > 1]
    if not split:
        return per_matrix(call, arrays, specs, a.ndim - 2)
    if not all(is_known(chunks) for array in arrays for chunks in array.chunks[-2:]):
        raise needs_lengths(name)
    if name in ("solve", "solve_triangular") and a.numblocks[-2:] == (1, 1):
        # Columns are solved apart, and none of them is larger than the matrix.
        b = rechunked(arrays[1], [*arrays[1].chunks[:-2], a.chunks[-1], arrays[1].chunks[-1]])
        labels = [*range(2 - b.ndim, 0), "row", "column"]
        operands = [(a, [*range(2 - a.ndim, 0), "row", "inner"]), (b, labels)]
        return on_blocks(call, operands, labels, b.dtype)
    if a.ndim == 2 and name in ("qr", "svd", "svdvals"):
        return _tall(call, a)
    if a.ndim == 2 and name in ("cholesky", "inv", "solve", "solve_triangular"):
        return _square(call, *arrays).astype(a.dtype)
    raise _lacking(name, split[0])
