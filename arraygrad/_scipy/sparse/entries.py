"""A sparse matrix of any format as its entries, and back.

Where entries are tracked, the pattern never depends on their values. SciPy drops an entry that
happens to be zero, which would lose its derivative.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from arraygrad._array.array import unwrap, wrap
from arraygrad._array.numbers import number
from arraygrad._array.operands import array_operand
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Shape, Tracer, Value, device_of
from arraygrad._follow import callees, conversions, unseen
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.lifting import lifted
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replaces
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.gathering import scatter_add, taken
from arraygrad._ops.shapes import constant, copy, reshaped
from arraygrad._transforms.solving.callbacks import value_of

FORMATS = "bsr", "coo", "csc", "csr", "dia", "dok", "lil"


def class_of(format: str, like: Any) -> Any:
    """The class for a format, among the arrays or the matrices as `like` is."""
    return getattr(sparse, f"{format}_{'matrix' if isinstance(like, sparse.spmatrix) else 'array'}")


def method(*names: str, formats: tuple[str, ...] = FORMATS) -> Callable[[Any], Any]:
    """Enter the decorated function for these public methods, in whichever classes have them.

    It gets the original, followed, and then the arguments.
    """
    classes = [getattr(sparse, f"{f}_{family}") for f in formats for family in ("array", "matrix")]
    found = {getattr(kind, name) for kind in classes for name in names if hasattr(kind, name)}

    def enter(rule: Any) -> Any:
        def call(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            @functools.wraps(original)
            def followed(*args: Any, **kwargs: Any) -> Any:
                return callees.twin(original)(*args, **kwargs)

            return rule(followed, *args, **kwargs)

        replaces(*found)(call)
        return rule

    return enter


def _moves(x: Any) -> bool:
    return type(x) in ARRAYS and not unseen.is_constant(x)


def opened(matrix: Any) -> dict[str, Any]:
    """Its attributes, all of which jit is told to watch."""
    if (reads := current_reads()) is not None and reads.is_known(matrix):
        reads.hand_over(matrix)
        reads.hand_over([lifted(part) for part in vars(matrix).values()])
    return vars(matrix)


def _numbers_in(matrix: Any) -> list[Any]:
    if matrix.format == "dok":
        return list(matrix.values())
    return list(itertools.chain.from_iterable(matrix.data))


def is_live(x: Any) -> bool:
    """Whether the numbers of a sparse matrix, or of any array-like, belong to a transform."""
    if not sparse.issparse(x):
        return _moves(conversions.numeric(x))
    if x.format in ("dok", "lil"):
        opened(x)
        numbers = _numbers_in(x)
        return not ARRAYS.isdisjoint(map(type, numbers)) and any(map(_moves, numbers))
    return _moves(lifted(opened(x)["data"]))


def known(indices: Any) -> Any:
    """The numbers of an index array. jit compiles anew when they change."""
    return np.asarray(unwrap(lifted(indices)))


def summed_into(size: int, values: Value, places: Any) -> Value:
    zeros = full((size,), 0, values.dtype, device_of(values))
    return scatter_add(zeros, values, constant(places, values), axis=0, inplace=True, checked=True)


class Entries(NamedTuple):
    """Entries at one place add up. With one axis, all are in row 0."""

    values: Value
    coords: tuple[Any, ...]
    shape: Shape

    @property
    def rows(self) -> Any:
        return self.coords[0] if len(self.shape) > 1 else np.zeros_like(self.coords[0])

    @property
    def cols(self) -> Any:
        return self.coords[-1]

    @property
    def T(self) -> Entries:
        return Entries(self.values, self.coords[::-1], self.shape[::-1])

    def keys(self) -> Any:
        """The position of each in the flattened dense matrix."""
        if math.prod(self.shape) >= 2**63:
            raise ValueError(f"a sparse array of shape {self.shape} is too large to be tracked")
        keys = self.coords[0].astype(np.int64)
        for length, coordinate in zip(self.shape[1:], self.coords[1:]):
            keys *= length
            keys += coordinate
        return keys

    def only(self, places: Any) -> Entries:
        return Entries(
            taken(self.values, places), tuple(c[places] for c in self.coords), self.shape
        )

    def canonical(self) -> Entries:
        """Row by row, and with one entry for each place."""
        keys = self.keys()
        if (keys[1:] > keys[:-1]).all():
            return self
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        is_first = np.r_[True, keys[1:] != keys[:-1]]
        if is_first.all():
            return self.only(order)
        places, first = np.empty_like(order), order[is_first]
        places[order] = np.cumsum(is_first) - 1
        values = summed_into(len(first), self.values, places)
        return Entries(values, tuple(c[first] for c in self.coords), self.shape)

    def dense(self) -> Value:
        return reshaped(summed_into(math.prod(self.shape), self.values, self.keys()), self.shape)

    def pointers(self) -> Any:
        """Where each row begins, if they come row by row."""
        height = self.shape[0] if len(self.shape) > 1 else 1
        return np.r_[0, np.cumsum(np.bincount(self.rows, minlength=height))]


def _expanded(pointers: Any) -> Any:
    return np.repeat(np.arange(len(pointers) - 1, dtype=pointers.dtype), np.diff(pointers))


def entries_of(matrix: Any) -> Entries:
    """Of a dense array, every element is an entry."""
    if not sparse.issparse(matrix):
        dense = value_of(matrix)
        coords = tuple(np.indices(dense.shape).reshape(dense.ndim, -1))
        return Entries(reshaped(dense, (dense.size,)), coords, dense.shape)
    parts, shape, format = opened(matrix), matrix.shape, matrix.format
    if format in ("dok", "lil"):
        if format == "dok":
            coords = tuple(np.array(list(matrix.keys()), np.intp).reshape(-1, len(shape)).T)
        else:
            rows = _expanded(np.cumsum([0, *map(len, matrix.rows)]))
            coords = rows, np.fromiter(itertools.chain.from_iterable(matrix.rows), np.intp)
        return Entries(cast(value_of(_numbers_in(matrix)), matrix.dtype), coords, shape)
    data = array_operand(lifted(parts["data"]))
    values = reshaped(data, (data.size,))
    if format == "coo":
        return Entries(values, tuple(map(known, parts["coords"])), shape)
    if format == "dia":
        cols = np.broadcast_to(np.arange(data.shape[1]), data.shape)
        rows = cols - known(parts["offsets"])[:, None]
        inside = np.flatnonzero((rows >= 0) & (rows < shape[0]) & (cols < shape[1]))
        return Entries(values, (rows.ravel(), cols.ravel()), shape).only(inside)
    major, minor = _expanded(known(parts["indptr"])), known(parts["indices"])
    if format == "bsr":
        down, across = np.indices(data.shape[1:])
        rows = major[:, None, None] * data.shape[1] + down
        cols = minor[:, None, None] * data.shape[2] + across
        return Entries(values, (rows.ravel(), cols.ravel()), shape)
    coords = (minor,) if len(shape) == 1 else (major, minor) if format == "csr" else (minor, major)
    return Entries(values, coords, shape)


def as_data(values: Value) -> Any:
    """For a new matrix, whose data may be written to."""
    if isinstance(values, Tracer) or current_trace() is not None:
        return wrap(values, values)
    return copy(values)


def as_numbers(values: Value) -> list[Any]:
    """As LIL and DOK matrices hold them."""
    return [number(array_operand(item)) for item in wrap(values)] if values.size else []


def _with_blocks(kind: Any, entries: Entries, block: Shape) -> Any:
    shape = entries.shape
    if len(block) != 2 or min(block) < 1 or shape[0] % block[0] or shape[1] % block[1]:
        raise ValueError(f"invalid blocksize {block}")
    (rows, down), (cols, across) = divmod(entries.rows, block[0]), divmod(entries.cols, block[1])
    width = shape[1] // block[1]
    keys, which = np.unique(rows.astype(np.int64) * width + cols, return_inverse=True)
    pointers = np.searchsorted(keys, np.arange(shape[0] // block[0] + 1) * width)
    blank = np.zeros((len(keys), *block), entries.values.dtype)
    matrix = kind((blank, keys % width, pointers), shape=shape)
    data = summed_into(blank.size, entries.values, (which * block[0] + down) * block[1] + across)
    matrix.data = as_data(reshaped(data, blank.shape))
    return matrix


def _with_diagonals(kind: Any, entries: Entries) -> Any:
    offsets, which = np.unique(entries.cols.astype(np.int64) - entries.rows, return_inverse=True)
    blank = np.zeros((len(offsets), entries.cols.max(initial=-1) + 1), entries.values.dtype)
    matrix = kind((blank, offsets), shape=entries.shape)
    data = summed_into(blank.size, entries.values, which * blank.shape[1] + entries.cols)
    matrix.data = as_data(reshaped(data, blank.shape))
    return matrix


def _with_numbers(kind: Any, entries: Entries) -> Any:
    matrix = kind(entries.shape, dtype=entries.values.dtype)
    numbers = as_numbers(entries.values)
    if matrix.format == "dok":
        coords = [coordinate.tolist() for coordinate in entries.coords]
        stored_in(matrix).update(zip(coords[0] if len(coords) == 1 else zip(*coords), numbers))
        return matrix
    cols = entries.cols.tolist()
    for row, (start, stop) in enumerate(itertools.pairwise(entries.pointers().tolist())):
        matrix.rows[row], matrix.data[row] = cols[start:stop], numbers[start:stop]
    return matrix


def stored_in(matrix: Any) -> dict[Any, Any]:
    """The dict of a DOK matrix."""
    return next((part for part in vars(matrix).values() if type(part) is dict), matrix)


def built(kind: Any, entries: Entries, block: Shape = (1, 1)) -> Any:
    """A matrix of the class `kind`."""
    format = next(f for f in FORMATS if issubclass(kind, _classes(f)))
    if format == "bsr":
        return _with_blocks(kind, entries, block)
    if format == "dia":
        return _with_diagonals(kind, entries)
    if format in ("dok", "lil"):
        return _with_numbers(kind, entries.canonical())
    shape = entries.shape
    dtype = sparse.get_index_dtype(maxval=max(*shape, entries.values.size))
    if format == "coo":
        structure: Any = [tuple(coordinate.astype(dtype) for coordinate in entries.coords)]
    else:
        entries = (entries.T if format == "csc" else entries).canonical()
        structure = entries.cols.astype(dtype), entries.pointers().astype(dtype)
    matrix = kind((np.empty(entries.values.shape, entries.values.dtype), *structure), shape=shape)
    matrix.data = as_data(entries.values)
    if format != "coo":
        matrix.has_canonical_format = True
    return matrix


def _classes(format: str) -> tuple[type, ...]:
    return getattr(sparse, f"{format}_array"), getattr(sparse, f"{format}_matrix")


def blank_like(matrix: Any) -> Any:
    """One without entries, from which SciPy tells the class of a result, or raises its error."""
    return class_of(matrix.format, matrix)(matrix.shape, dtype=matrix.dtype)


def as_dense(matrix: Any, value: Value) -> Any:
    """A dense result, which the older classes give as an ``np.matrix``."""
    array = wrap(value)
    return callees.resolve(np.asmatrix)(array) if isinstance(matrix, sparse.spmatrix) else array
