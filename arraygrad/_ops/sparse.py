"""The product of a sparse matrix, given as its entries, with a dense one."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.primitive import Primitive, Rule
from arraygrad._core.traits import ARRAY_FUNCTION, BILINEAR
from arraygrad._core.value import Params, Spec, Value, device_of
from arraygrad._devices.base import Device
from arraygrad._ops import reductions
from arraygrad._ops.batch_axes import batch_all, batch_size
from arraygrad._ops.fitting import cast, full, total
from arraygrad._ops.gathering import gather, scatter_add
from arraygrad._ops.guarded import has_nan, times
from arraygrad._ops.linalg.matmul import Guards
from arraygrad._ops.shapes import constant, move_axis, reshaped

#: Up to this many entries, a product is over before SciPy has checked its matrix.
_FEW = 10_000


def _by_entries(
    values: Value, x: Value, rows: Value, cols: Value, *, height: int, guards: Guards
) -> Value:
    terms = times(reshaped(values, (values.size, 1)), gather(x, cols, axis=0), guards)
    zeros = full((height, x.shape[1]), 0, x.dtype, device_of(terms))
    return scatter_add(zeros, terms, rows, axis=0, inplace=True)


def _numpy_product(
    values: Any, x: Any, rows: Any, cols: Any, *, height: int, guards: Guards
) -> Any:
    if x.shape[1] == 1 and x.dtype == float and values.size <= _FEW:
        with contextlib.suppress(ValueError, IndexError):
            result = np.bincount(rows, values * x[:, 0][cols], height).astype(float, copy=False)
            if len(result) == height and not (any(guards) and has_nan(result)):
                return result[:, None].copy()
    # SciPy's loop needs no row of x for each entry, but is not worth importing SciPy for.
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and x.dtype.char in "fdFD" and x.size and height:
        with contextlib.suppress(ValueError):  # Indexing wraps or reports what SciPy rejects.
            result = sparse.coo_array((values, (rows, cols)), shape=(height, x.shape[0])) @ x
            if not (any(guards) and has_nan(result)):
                return result.reshape(height, x.shape[1])
    return _by_entries(values, x, rows, cols, height=height, guards=guards)


def _pull_values(g: Value, *rest: Value, guards: Guards) -> Value:
    x, rows, cols = rest
    products = times(gather(g, rows, axis=0), gather(x, cols, axis=0), (True, guards[1]))
    return reductions.sum(products, axes=(1,), keepdims=False)


def _pull_dense(g: Value, x: Value, *rest: Value, y_shape: Any, guards: Guards) -> Value:
    rows, cols = rest
    return product(x, g, cols, rows, y_shape[0], (guards[0], True))


class _Product(Primitive):
    _pullbacks = Rule(_pull_values, rest_from=1), Rule(_pull_dense, rest_from=2)

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        like = next(arg for arg in args if device_of(arg) is device)
        return _by_entries(
            *(arg if device_of(arg) is device else constant(arg, like) for arg in args), **params
        )

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        (values, x, rows, cols), (dv, dx, _, _) = args, tangents
        height, guards = params["height"], params["guards"]
        return total([
            None if dv is None else product(dv, x, rows, cols, height, (True, guards[1])),
            None if dx is None else product(values, dx, rows, cols, height, (guards[0], True)),
        ])  # fmt: skip

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        return self._pullbacks[position]

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        size, height = batch_size(args, batched), params["height"]
        width, count = args[1].shape[-2:]
        if tuple(batched) == (False, True, False, False):  # The examples become more columns.
            columns = reshaped(move_axis(args[1], 0, 1), (width, size * count))
            out = self(args[0], columns, *args[2:], **params)
            return move_axis(reshaped(out, (height, size, count)), 1, 0)
        # Otherwise the matrices become the blocks of one, with a block of x for each if need be.
        values, _, rows, cols = batch_all(args, batched)
        x, flat = args[1], (values.size,)
        rows = _in_blocks(rows, height)
        if batched[1]:
            x, cols = reshaped(x, (size * width, count)), _in_blocks(cols, width)
        entries = (reshaped(part, flat) for part in (values, rows, cols))
        out = self(next(entries), x, *entries, **{**params, "height": size * height})
        return reshaped(out, (size, height, count))


def _in_blocks(indices: Value, length: int) -> Value:
    """Each example's indices, moved to its own block. The look-up checks that they stay in it."""
    size = indices.shape[0]
    local = gather(constant(np.arange(length), like=indices), indices, axis=0)
    return local + constant(np.arange(size)[:, None] * length, like=indices)


_product = _Product(
    "sparse_matmul",
    _numpy_product,
    infer=lambda values, x, rows, cols, *, height, guards: Spec((height, x.shape[1]), x.dtype),
    traits=ARRAY_FUNCTION.but(linear=BILINEAR),
)


def product(
    values: Value, x: Value, rows: Value, cols: Value, height: int, guards: Guards = (False, False)
) -> Value:
    """The matrix with `values` at `rows` and `cols`, times the matrix `x`. Repeats add up."""
    dtype = np.promote_types(values.dtype, x.dtype)
    return _product(cast(values, dtype), cast(x, dtype), rows, cols, height=height, guards=guards)
