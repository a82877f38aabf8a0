"""Where the entries of a sparse Jacobian are, and making SciPy's arrays of them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from arraygrad._array.array import wrap
from arraygrad._core.value import DType, Tracer, Value, device_of, to_host
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow.running import call_followed
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.gathering import taken
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import reshaped, to_device


class Layout:
    """Entries at `rows` and `columns`, in row-major order. Blocks meet at the bounds."""

    def __init__(
        self, row_bounds: Sequence[int], column_bounds: Sequence[int], rows: Any, columns: Any
    ) -> None:
        self._bounds = row_bounds, column_bounds
        self.shape, self.size = (row_bounds[-1], column_bounds[-1]), len(rows)
        dtype = np.int32 if max(self.size, *self.shape) < 2**31 else np.int64
        self._indices = columns.astype(dtype)
        self._pointers = np.searchsorted(rows, np.arange(self.shape[0] + 1)).astype(dtype)

    def matrix(self, entries: Value) -> Any:
        """A SciPy sparse array, with index arrays of its own."""
        from scipy.sparse import csr_array

        indices = self._indices.copy(), self._pointers.copy()
        if isinstance(entries, Tracer):
            data = wrap(to_device(entries, CPU))
            return call_followed(csr_array, (data, *indices), shape=self.shape)
        return csr_array((to_host(entries, "a sparse derivative"), *indices), shape=self.shape)

    @cached_property
    def _blocks(self) -> list[tuple[Any, Layout]]:
        """For each block, which entries are in it, and the layout of those."""
        numbered, blocks = self.matrix(np.arange(1, self.size + 1)), []
        for rows, columns in itertools.product(*map(itertools.pairwise, self._bounds)):
            part = numbered[slice(*rows), slice(*columns)].tocoo()
            blocks.append(
                (part.data - 1, Layout((0, part.shape[0]), (0, part.shape[1]), *part.coords))
            )
        return blocks

    def blocks(self, entries: Value, dtypes: Sequence[DType]) -> list[Any]:
        """A matrix for each block, row by row."""
        if len(dtypes) == 1:
            return [self.matrix(cast(entries, dtypes[0]))]
        return [
            layout.matrix(cast(taken(entries, chosen), dtype))
            for (chosen, layout), dtype in zip(self._blocks, dtypes)
        ]

    def _keys(self) -> Any:
        rows = np.repeat(np.arange(self.shape[0]), np.diff(self._pointers))
        return rows * self.shape[1] + self._indices

    def joined(self, other: Layout) -> Layout:
        keys = np.union1d(self._keys(), other._keys())
        return Layout(*self._bounds, *np.divmod(keys, self.shape[1]))

    def take_from(self, other: Layout, entries: Value) -> tuple[Value, Value]:
        """The `entries` of `other` in this layout, and the total size of those that do not fit."""
        zero = full((), 0, entries.dtype, device_of(entries))
        if other is self:
            return entries, zero
        own, given = self._keys(), other._keys()
        positions = np.where(np.isin(own, given), np.searchsorted(given, own), len(given))
        outside = elementwise.abs(taken(entries, np.flatnonzero(~np.isin(given, own))))
        return (
            taken(concat(entries, reshaped(zero, (1,)), axis=0), positions),
            cast(reductions.sum(outside, axes=(0,), keepdims=False), entries.dtype),
        )
