"""Reading and writing parts of sparse matrices."""

from __future__ import annotations

import bisect
import operator
from typing import Any

import numpy as np
from scipy import sparse

from arraygrad._array.array import wrap
from arraygrad._array.numbers import number
from arraygrad._core.value import Value
from arraygrad._follow import callees, items, logged, unseen
from arraygrad._follow.kinds import MISSING
from arraygrad._follow.lifting import Lifter, has_stand_ins
from arraygrad._follow.reads import current_reads
from arraygrad._ops import reductions
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.gathering import taken
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy.sparse.entries import (
    Entries,
    as_numbers,
    built,
    class_of,
    entries_of,
    is_live,
    known,
    method,
    stored_in,
)
from arraygrad._scipy.sparse.formats import refill
from arraygrad._transforms.solving.callbacks import value_of

_INTEGERS = (int, np.integer)


def _plain(key: Any) -> Any:
    return unseen.mapped(lambda x: known(x)[()], Lifter()(key))


def _place(matrix: Any, key: Any) -> tuple[int, int] | None:
    """The row and the column, if `key` names one element of a matrix."""
    if type(key) is not tuple or len(key) != 2 or matrix.ndim != 2:
        return None
    if not all(isinstance(k, _INTEGERS) and -n <= k < n for k, n in zip(key, matrix.shape)):
        return None
    return int(key[0]) % matrix.shape[0], int(key[1]) % matrix.shape[1]


def _offsets(matrix: Any, row: int, col: int) -> Any:
    """Where in the data of a CSR or CSC matrix the entries of one place are."""
    major, minor = (row, col) if matrix.format == "csr" else (col, row)
    start, stop = known(matrix.indptr)[major : major + 2]
    return start + np.flatnonzero(known(matrix.indices)[start:stop] == minor)


@method("__getitem__", "getrow", "getcol", formats=("coo", "csc", "csr", "dok"))
def _get(original: Any, self: Any, key: Any) -> Any:
    """SciPy selects among the numbers of the entries, which stand for the entries themselves."""
    if (self.format == "dok" and _place(self, key)) or not is_live(self):
        return original(self, key)
    key = _plain(key)
    if self.format in ("csc", "csr") and (place := _place(self, key)):
        found = taken(value_of(self.data), _offsets(self, *place))
        return wrap(reductions.sum(found, axes=(0,), keepdims=False))
    entries = entries_of(self).canonical()
    numbers = np.arange(1.0, entries.values.size + 1)
    twin = class_of("coo", self)((numbers, entries.coords), shape=self.shape).asformat(self.format)
    part = original.__wrapped__(twin, key)
    values = concat(np.zeros(1, self.dtype), entries.values, axis=0)
    if not sparse.issparse(part):
        result = wrap(taken(values, np.asarray(part).astype(np.intp)))
        return callees.resolve(np.asmatrix)(result) if isinstance(part, np.matrix) else result
    chosen = part.tocoo()
    return built(
        type(part), Entries(taken(values, chosen.data.astype(np.intp)), chosen.coords, part.shape)
    )


def _store(matrix: Any, places: Any, numbers: list[Any]) -> None:
    """Put numbers into a LIL or DOK matrix, whether they are zero or not."""
    if (reads := current_reads()) is not None and reads.is_known(matrix):
        reads.refuse(f"it writes to a captured {type(matrix).__name__} (make it inside)")
    for place, value in zip(places, numbers):
        if matrix.format == "dok":
            items.set_in_holder(stored_in(matrix), place if len(place) > 1 else place[0], value)
            continue
        cols, data = matrix.rows[place[0]], matrix.data[place[0]]
        position = bisect.bisect_left(cols, place[1])
        if cols[position : position + 1] != [place[1]]:
            cols.insert(position, place[1])
            data.insert(position, value)
        data[position] = value
        logged.note(value, data, MISSING)


def _write(matrix: Any, new: Entries) -> None:
    """Set these entries. Of several at one place, the last counts."""
    keys = new.keys()
    _, last = np.unique(keys[::-1], return_index=True)
    new, keys = new.only(len(keys) - 1 - last), keys[len(keys) - 1 - last]
    new = new._replace(values=cast(new.values, matrix.dtype))
    if matrix.format in ("dok", "lil"):
        return _store(matrix, zip(*(c.tolist() for c in new.coords)), as_numbers(new.values))
    old = entries_of(matrix)
    old_keys = old.keys()
    is_replaced = np.isin(old_keys, keys)
    replaced = np.flatnonzero(is_replaced)
    is_in_place = np.array_equal(np.sort(old_keys[replaced]), keys)
    if is_in_place and matrix.format in ("coo", "csc", "csr"):
        offsets = replaced[np.argsort(old_keys[replaced])]
        return items.set_in_raw(matrix.data, offsets, wrap(new.values))
    kept = old.only(np.flatnonzero(~is_replaced))
    coords = tuple(map(np.concatenate, zip(kept.coords, new.coords)))
    return refill(matrix, Entries(concat(kept.values, new.values, axis=0), coords, old.shape))


def _positions(shape: tuple[int, ...], key: Any) -> list[Any]:
    """For each axis, the coordinates of the elements that `key` selects."""
    if sparse.issparse(key):
        return list(key.nonzero())
    axes = np.ix_(*map(np.arange, shape))
    return [np.asarray(np.broadcast_to(axis, shape)[key]) for axis in axes]


def _spread(value: Value, shape: tuple[int, ...]) -> Value:
    """As SciPy assigns, which also takes a vector for a column."""
    if [n for n in value.shape if n != 1] == [n for n in shape if n != 1]:
        return reshaped(value, shape)
    if np.broadcast_shapes(value.shape, shape) != shape:
        raise ValueError(f"shape mismatch in assignment: {value.shape} into {shape}")
    return expand(value, shape)


def _is_out_of_sight(matrix: Any) -> bool:
    """Whether SciPy may write plain numbers to it without being followed, which is quicker."""
    return matrix.format in ("dok", "lil") and not has_stand_ins()


@method("__setitem__", formats=("coo", "csc", "csr", "dok", "lil"))
def _set(original: Any, self: Any, key: Any, x: Any) -> None:
    has_lists = self.format in ("dok", "lil")
    if not is_live(x) and (has_lists or not is_live(self)):
        return (original.__wrapped__ if _is_out_of_sight(self) else original)(self, key, x)
    key = _plain(key)
    place = _place(self, key)
    if place and not sparse.issparse(x):
        value = cast(_spread(value_of(x), ()), self.dtype)
        if has_lists:
            return _store(self, [place], [number(value)])
        if self.format != "coo" and len(offsets := _offsets(self, *place)) == 1:
            return items.set_in_raw(self.data, operator.index(offsets[0]), wrap(value))
    is_whole = type(key) is tuple and all(type(k) is slice and k == slice(None) for k in key)
    if sparse.issparse(x) and is_whole and x.shape == self.shape:
        entries = entries_of(x)
        return refill(self, entries._replace(values=cast(entries.values, self.dtype)))
    coords = _positions(self.shape, key)
    if sparse.issparse(x) and x.shape == coords[0].shape and not has_lists:
        old, new = entries_of(self), entries_of(x).canonical()
        kept = old.only(
            np.flatnonzero(~np.isin(old.keys(), np.ravel_multi_index(coords, self.shape)))
        )
        refill(self, kept)
        return _write(self, Entries(new.values, tuple(c[new.coords] for c in coords), self.shape))
    values = _spread(entries_of(x).dense() if sparse.issparse(x) else value_of(x), coords[0].shape)
    flat = tuple(coordinate.ravel() for coordinate in coords)
    return _write(self, Entries(reshaped(values, (values.size,)), flat, self.shape))


@method("setdiag")
def _set_diagonal(original: Any, self: Any, values: Any, k: int = 0) -> None:
    if not (is_live(values) or is_live(self)) or not -self.shape[0] < k < self.shape[-1]:
        return original(self, values, k)
    given = value_of(values)
    length = min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0), *given.shape[:1])
    given = take_slice(given, 0, slice(length)) if given.ndim else expand(given, (length,))
    steps = np.arange(length)
    return _write(self, Entries(given, (steps - min(k, 0), steps + max(k, 0)), self.shape))
