"""Sums and products of sparse matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from arraygrad._api.sparse import sparse_matmul
from arraygrad._array.array import wrap
from arraygrad._array.operands import array_operand, is_operand, promoted
from arraygrad._core.value import Value, device_of
from arraygrad._errors import NotDifferentiableError
from arraygrad._follow import callees, conversions
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.lifting import Lifter
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replaces
from arraygrad._ops import reductions
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.gathering import taken
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import reshaped, to_device, transposed
from arraygrad._scipy.sparse.entries import (
    Entries,
    as_dense,
    blank_like,
    built,
    class_of,
    entries_of,
    is_live,
    method,
    summed_into,
)
from arraygrad._transforms.solving.callbacks import value_of
from arraygrad._transforms.sparse.sets import spans

#: A product of two tracked matrices keeps each of its terms, at some 50 bytes.
MAX_TERMS = 40_000_000


def _dense_operand(other: Any) -> Any:
    """`other` as an Array or as what NumPy takes, or None if it is neither."""
    found = None if sparse.issparse(other) else conversions.numeric(other)
    return (
        found
        if is_operand(found) and not getattr(getattr(found, "dtype", None), "hasobject", 0)
        else None
    )


def _is_scalar(dense: Any) -> bool:
    return (
        dense is not None and not isinstance(dense, list | tuple) and not getattr(dense, "ndim", 0)
    )


def _result(blank: Any, entries: Entries, self: Any) -> Any:
    entries = entries._replace(values=cast(entries.values, blank.dtype))
    block = self.blocksize if self.format == blank.format == "bsr" else (1, 1)
    fits = not any(length % part for length, part in zip(entries.shape, block))
    return built(type(blank), entries, block if fits else (1, 1))


@method("__add__", "__radd__", "__sub__", "__rsub__")
def _add(original: Any, self: Any, other: Any) -> Any:
    dense, is_sparse = _dense_operand(other), sparse.issparse(other)
    if _is_scalar(dense) or not (is_sparse or dense is not None):
        return original(self, other)
    if not (is_live(self) or is_live(other)):
        return original(self, other)
    name, mine = original.__name__, entries_of(self)
    theirs = entries_of(other) if is_sparse else None
    a, b = promoted(mine.dense(), dense) if theirs is None else promoted(mine.values, theirs.values)
    a, b = (-a if name == "__rsub__" else a), (-b if name == "__sub__" else b)
    if theirs is None:
        return as_dense(self, a + expand(b, np.broadcast_shapes(self.shape, b.shape)))
    blank = original.__wrapped__(blank_like(self), blank_like(other))
    if all(map(np.array_equal, mine.coords, theirs.coords)):
        return _result(blank, mine._replace(values=a + b).canonical(), self)
    coords = tuple(map(np.concatenate, zip(mine.coords, theirs.coords)))
    return _result(blank, Entries(concat(a, b, axis=0), coords, self.shape), self)


def _scaled(self: Any, factor: Any) -> Any:
    entries = entries_of(self)
    values = array_operand(wrap(entries.values) * factor)
    return built(type(self), entries._replace(values=values))


@method("multiply")
def _multiply(original: Any, self: Any, other: Any) -> Any:
    dense = _dense_operand(other)
    if (dense is None and not sparse.issparse(other)) or not (is_live(self) or is_live(other)):
        return original(self, other)
    if _is_scalar(dense):
        return _scaled(self, dense) if self.format in ("dok", "lil") else original(self, other)
    shape, mine = np.shape(other) if dense is None else value_of(dense).shape, entries_of(self)
    if np.broadcast_shapes(self.shape, shape) != self.shape:
        return original(self, other)
    if dense is None and shape == self.shape:
        mine, theirs = mine.canonical(), entries_of(other).canonical()
        _, left, right = np.intersect1d(mine.keys(), theirs.keys(), True, True)
        mine, factors = mine.only(left), taken(theirs.values, right)
        blank = original.__wrapped__(blank_like(self), blank_like(other))
    else:
        whole = entries_of(other).dense() if dense is None else value_of(dense)
        shape = (1,) * (self.ndim - len(shape)) + shape
        places = np.ravel_multi_index([c * (n > 1) for c, n in zip(mine.coords, shape)], shape)
        factors = taken(reshaped(whole, (whole.size,)), places)
        stand_in = (
            blank_like(other) if dense is None else np.broadcast_to(whole.dtype.type(), shape)
        )
        blank = original.__wrapped__(blank_like(self), stand_in)
    a, b = promoted(mine.values, factors)
    return _result(blank, mine._replace(values=a * b), self)


def _as_matrix(entries: Entries) -> Entries:
    if len(entries.shape) > 2:
        raise NotDifferentiableError(
            "products of sparse arrays with more than two axes have no derivative. Reshape them."
        )
    return Entries(entries.values, (entries.rows, entries.cols), (1, *entries.shape)[-2:])


def _sparse_product(left: Entries, right: Entries) -> Entries:
    """Each entry on the left meets the row on the right that its column names."""
    right = right.canonical()
    pointers = right.pointers()
    starts, counts = pointers[left.cols], np.diff(pointers)[left.cols]
    if (total := int(counts.sum())) > MAX_TERMS:
        raise NotDifferentiableError(
            f"this product of sparse matrices has {total:,} terms, too many to track. Multiply "
            "them into a vector one after the other, or use dense arrays if they are dense."
        )
    first = np.repeat(np.arange(len(counts)), counts)
    second = spans(starts, counts)
    a, b = promoted(taken(left.values, first), taken(right.values, second))
    coords, shape = (left.rows[first], right.cols[second]), (left.shape[0], right.shape[1])
    return Entries(a * b, coords, shape).canonical()


def _with_sparse(left: Any, right: Any, blank: Any) -> Any:
    second = _as_matrix(entries_of(right))
    product = _sparse_product(_as_matrix(entries_of(left)), second.T if right.ndim == 1 else second)
    if not sparse.issparse(blank):
        return wrap(reshaped(product.dense(), ()))
    if blank.ndim == 1:
        product = Entries(product.values, (product.coords[left.ndim == 1],), blank.shape)
    return _result(blank, product, left)


def _with_dense(matrix: Any, x: Value, is_reflected: bool) -> Value:
    entries = _as_matrix(entries_of(matrix))
    entries = entries.T if is_reflected and matrix.ndim == 2 else entries
    is_flipped = is_reflected and x.ndim > 1
    parts = entries.values, entries.rows, entries.cols, entries.shape
    result = array_operand(sparse_matmul(parts, transposed(x) if is_flipped else x))
    result = transposed(result) if is_flipped else result
    if matrix.ndim == 2:
        return result
    axis = result.ndim - 1 if is_flipped or x.ndim == 1 else result.ndim - 2
    return reshaped(result, result.shape[:axis] + result.shape[axis + 1 :])


@method("__matmul__", "__rmatmul__", "__mul__", "__rmul__")
def _product(original: Any, self: Any, other: Any) -> Any:
    name, dense = original.__name__, _dense_operand(other)
    if _is_scalar(dense):
        has_lists = self.format in ("dok", "lil") and "matmul" not in name
        if has_lists and (is_live(dense) or is_live(self)):
            return _scaled(self, dense)
        return original(self, other)
    if "matmul" not in name and isinstance(self, sparse.sparray):
        return original(self, other)
    is_reflected = name.startswith("__r")
    if sparse.issparse(other) and (is_live(self) or is_live(other)):
        blank = original.__wrapped__(blank_like(self), blank_like(other))
        return _with_sparse(*((other, self) if is_reflected else (self, other)), blank)
    if dense is None or not (type(dense) in ARRAYS or is_live(self)):
        return original(self, other)
    x = value_of(dense)
    if (
        not x.ndim
        or x.shape[-1 if is_reflected else -min(x.ndim, 2)] != self.shape[is_reflected - 1]
    ):
        shapes = (x.shape, self.shape) if is_reflected else (self.shape, x.shape)
        raise ValueError("matmul: dimension mismatch between shapes {} and {}".format(*shapes))
    result = wrap(_with_dense(self, x, is_reflected))
    return callees.resolve(np.asmatrix)(result) if isinstance(other, np.matrix) else result


@method("sum")
def _sum(original: Any, self: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    if not is_live(self) or out is not None:
        return original(self, axis, dtype, out)
    entries = entries_of(self)
    values = entries.values if dtype is None else cast(entries.values, np.dtype(dtype))
    blank = class_of("coo", self)(self.shape).sum(axis)
    if not np.ndim(blank):
        return wrap(reductions.sum(values, axes=(0,), keepdims=False))
    summed = {a % self.ndim for a in np.atleast_1d(axis)}
    coords, shape = zip(
        *(pair for k, pair in enumerate(zip(entries.coords, self.shape)) if k not in summed)
    )
    totals = summed_into(math.prod(shape), values, np.ravel_multi_index(coords, shape))
    return as_dense(self, reshaped(totals, blank.shape))


@method("diagonal")
def _diagonal(original: Any, self: Any, k: int = 0) -> Any:
    if not is_live(self) or self.ndim != 2:
        return original(self, k)
    entries = entries_of(self)
    entries = entries.only(np.flatnonzero(entries.rows + k == entries.cols))
    length = max(min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)), 0)
    return wrap(summed_into(length, entries.values, entries.rows + min(k, 0)))


@replaces(sparse_matmul)
def _sparse_matmul(original: Any, a: Any, x: Any) -> Any:
    if sparse.issparse(a) and a.ndim == 2:
        entries = entries_of(a)
        values = to_device(entries.values, device_of(array_operand(x)))
        a = wrap(values), entries.rows, entries.cols, entries.shape
    elif (reads := current_reads()) is not None:
        reads.hand_over(a)
    return original(*Lifter().arguments((a, x), {})[0])
