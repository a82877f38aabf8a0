"""Making sparse matrices with tracked entries, and converting between their formats."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from arraygrad._array.array import wrap
from arraygrad._array.raws import as_raw
from arraygrad._follow import attributes, callees, items
from arraygrad._follow.table import replaces
from arraygrad._scipy.sparse.entries import (
    FORMATS,
    Entries,
    built,
    class_of,
    entries_of,
    is_live,
    method,
)

_COMPRESSED = "bsr", "csc", "csr"


@method("__init__", formats=("bsr", "coo", "csc", "csr"))
def _construct(original: Any, self: Any, arg1: Any, *args: Any, **kwargs: Any) -> None:
    """What SciPy would convert by itself is handed to it as a COO matrix."""
    given, kind = dict(zip(("shape", "dtype"), args)) | kwargs, class_of("coo", self)
    if type(arg1) is tuple:
        has_coordinates = len(arg1) == 2 and isinstance(arg1[1], tuple | list | np.ndarray)
        if has_coordinates and not isinstance(self, kind) and is_live(arg1[0]):
            arg1 = callees.resolve(kind)(arg1, given.get("shape"), given.get("dtype"))
    elif not sparse.issparse(arg1) and is_live(arg1):
        dense = callees.resolve(np.asarray)(arg1)
        is_row = dense.ndim < 2 and isinstance(self, sparse.spmatrix)
        arg1 = built(kind, entries_of(dense.reshape(1, -1) if is_row else dense))
        if given.get("shape") is not None and tuple(given["shape"]) != arg1.shape:
            raise ValueError(f"inconsistent shapes: {given['shape']} != {arg1.shape}")
    original(self, arg1, *args, **kwargs)


def _conversion(format: str) -> None:
    @method(f"to{format}")
    def convert(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        block = (args[0] if args else kwargs.get("blocksize")) if format == "bsr" else None
        is_same = self.format == format and (block is None or tuple(block) == self.blocksize)
        if is_same or not is_live(self) or (self.ndim != 2 and format not in ("coo", "csr", "dok")):
            return original(self, *args, **kwargs)
        return built(class_of(format, self), entries_of(self), tuple(block or (1, 1)))


for _format in FORMATS:
    _conversion(_format)


@method("toarray")
def _to_array(original: Any, self: Any, order: Any = None, out: Any = None) -> Any:
    if not is_live(self):
        return original(self, order, out)
    if out is not None:
        items.set_in_raw(out, ..., wrap(entries_of(self).dense()))
        return out
    if (order or ("F" if self.format == "csc" else "C")).upper() == "F":
        return wrap(entries_of(self).T.dense()).T
    return wrap(entries_of(self).dense())


def refill(matrix: Any, entries: Entries) -> None:
    """Give a matrix other entries. It may outlive the transform, so its data is a NumPy array."""
    new = built(class_of(matrix.format, matrix), entries, getattr(matrix, "blocksize", (1, 1)))
    if matrix.format not in ("dok", "lil") and not isinstance(new.data, np.ndarray):
        new.data = as_raw(new.data)
    for name in vars(matrix).keys() - vars(new).keys():
        if name.startswith("_has"):  # What SciPy has noted about the order of the old entries.
            attributes.set(matrix, name, False)
    for name, value in vars(new).items():
        attributes.set(matrix, name, value)


@method("sum_duplicates", "sort_indices", formats=("coo", *_COMPRESSED))
def _tidy(original: Any, self: Any) -> None:
    if not is_live(self):
        original(self)
    elif not attributes.get(self, "has_canonical_format"):
        refill(self, entries_of(self).canonical())
        attributes.set(self, "has_canonical_format", True)


@method("eliminate_zeros")
def _eliminate_zeros(original: Any, self: Any) -> None:
    if not is_live(self):
        original(self)


@method("transpose", formats=("bsr",))
def _transpose(original: Any, self: Any, axes: Any = None, copy: bool = False) -> Any:
    if not is_live(self) or axes not in (None, (1, 0)):
        return original(self, axes, copy)
    return built(type(self), entries_of(self).T, self.blocksize[::-1])


@replaces(sparse.block_array, sparse.bmat, sparse.hstack, sparse.vstack)
def _stack(function: Any, /, blocks: Any, *args: Any, **kwargs: Any) -> Any:
    """SciPy joins compressed blocks in compiled code, and any others in Python."""
    is_nested = function in (sparse.block_array, sparse.bmat)
    rows = [
        list(items.iterable(row)) for row in (items.iterable(blocks) if is_nested else [blocks])
    ]
    given = [block for row in rows for block in row]
    if not any(block is not None and is_live(block) for block in given):
        return callees.twin(function)(rows if is_nested else rows[0], *args, **kwargs)
    like = next((b for b in given if isinstance(b, sparse.sparray)), None)
    like = next(filter(sparse.issparse, given), None) if like is None else like
    convert = callees.resolve(class_of("coo", like))
    table = [[None if block is None else convert(block) for block in row] for row in rows]
    result = callees.twin(function)(table if is_nested else table[0], *args, **kwargs)
    formats = {getattr(block, "format", None) for block in given}
    if (args[0] if args else kwargs.get("format")) is None and formats in ({"csr"}, {"csc"}):
        return callees.resolve(result.asformat)(*formats)
    return result
