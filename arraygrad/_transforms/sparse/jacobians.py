"""The sparse Jacobian of a function of values, which remembers the patterns that it has met."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from arraygrad._core.value import Slopes, Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.gathering import taken
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import reshaped, to_device
from arraygrad._transforms.directions import Seed, images_under
from arraygrad._transforms.flat import Flat, Like, likes, replaced
from arraygrad._transforms.linear_maps import LinearMap, Map
from arraygrad._transforms.sparse import recording
from arraygrad._transforms.sparse.colouring import coloured
from arraygrad._transforms.sparse.dependence import Dependence, outline
from arraygrad._transforms.sparse.layout import Layout
from arraygrad._transforms.sparse.readings import Readings
from arraygrad._transforms.sparse.sets import TooDense

#: Finding more entries than this would take gigabytes.
MAX_ENTRIES = 50_000_000
#: How many patterns are kept, for a function that branches.
_KEPT = 4


class PatternTooDenseError(ValueError):
    """A sparse derivative would have more entries than the limit."""


def _bounds(like: Sequence[Like]) -> list[int]:
    return [0, *itertools.accumulate(int(np.prod(spec.shape)) for spec in like)]


def _entries(
    linear: LinearMap, targets: Sequence[Like], earlier: Readings | None, limit: int
) -> tuple[Any, Any, Readings]:
    """The rows and columns of the entries of `linear`, and what they assume."""
    height, width = _bounds(targets)[-1], sum(node.size for node in linear.sources)
    # A pattern that takes no zero for granted serves every point, but masks may hide its sparsity.
    modest = min(limit, height * width // 4, 256 * (height + width))
    for heeds_zeros, most in (False, modest), (True, limit):
        readings = Readings(linear.constants(), earlier)
        walk = Dependence(linear, readings, heeds_zeros)
        empty = [np.zeros(spec.shape, np.int64) for spec in targets]
        sets = [part.ravel() for part in replaced(empty, linear.spots, walk.of_outputs())]
        try:
            rows, columns = walk.unions.pairs(np.concatenate([np.zeros(0, np.int64), *sets]), most)
        except TooDense:
            continue
        readings.finish()
        return rows, columns, readings
    cause = (
        f", since each result of {walk.opaque[0]} may depend on all its operands"
        if walk.opaque
        else ""
    )
    raise PatternTooDenseError(
        f"this {height:,} by {width:,} derivative is not sparse: it has over {limit:,} "
        f"entries{cause}. Take products with it instead, with ag.linearize, ag.vjp or ag.hvp."
    )


class Pattern:
    """The entries of a Jacobian, and how to get them in few passes."""

    def __init__(self, derivative: _Derivative, earlier: Readings | None, limit: int) -> None:
        by_rows, results, arguments = (
            derivative.is_pullback,
            derivative.results,
            derivative.arguments,
        )
        targets = arguments if by_rows else results
        rows, columns, self.readings = _entries(derivative.linear, targets, earlier, limit)
        if by_rows:
            rows, columns = columns, rows
        else:
            order = np.argsort(rows, kind="stable")
            rows, columns = rows[order], columns[order]
        self.outline = derivative.outline
        self.layout = Layout(_bounds(results), _bounds(arguments), rows, columns)
        is_real = all(spec.dtype.kind != "c" for spec in results)
        self.colouring = coloured(
            rows, columns, self.layout.shape, has_pullback=is_real, prefers_rows=by_rows
        )


class _Derivative:
    """That of one call, as recorded in one of the two modes."""

    def __init__(
        self, linear: LinearMap, results: list[Like], arguments: list[Like], is_pullback: bool
    ) -> None:
        self.linear, self.is_pullback = linear, is_pullback
        self.results, self.arguments = results, arguments
        self.outline: list[Any] = [is_pullback, results, arguments, *outline(linear)]

    def mode(self, by_rows: bool) -> Map:
        return self.linear if by_rows == self.is_pullback else self.linear.transposed()

    def _compressed(self, colours: Any, by_rows: bool) -> Slopes:
        sources = self.results if by_rows else self.arguments
        seeds = [
            Seed(spec, [(colours[start:stop].reshape(spec.shape), None)])
            if spec.dtype.kind in "fc"
            else None
            for spec, (start, stop) in zip(sources, itertools.pairwise(_bounds(sources)))
        ]
        return images_under(self.mode(by_rows), seeds, int(colours.max()) + 1, "jacobian")

    def entries(self, pattern: Pattern) -> Value:
        everything = [*self.results, *self.arguments]
        dtype = np.result_type(np.float32, *(s.dtype for s in everything if s.dtype.kind in "fc"))
        device = everything[-1].device if everything else CPU
        parts = []
        for colours, by_rows in (pattern.colouring.columns, False), (pattern.colouring.rows, True):
            if count := int(colours.max(initial=-1)) + 1:
                targets = self.arguments if by_rows else self.results
                shapes = [(count, int(np.prod(spec.shape))) for spec in targets]
                matrices = [
                    full(shape, 0, dtype, device)
                    if image is None
                    else to_device(cast(reshaped(image, shape), dtype), device)
                    for image, shape in zip(self._compressed(colours, by_rows), shapes)
                ]
                matrix = concat(*matrices, axis=1) if len(matrices) > 1 else matrices[0]
                parts.append(reshaped(matrix, (matrix.size,)))
        if not parts:
            return full((0,), 0, dtype, device)
        return taken(
            concat(*parts, axis=0) if len(parts) > 1 else parts[0], pattern.colouring.positions
        )


class SparseJacobian:
    """Sparse Jacobians, of the flattened results in the flattened arguments.

    A pattern is used again while the recorded derivative has the same steps, the same index arrays
    and zeros wherever the pattern counts on them. So it may be given any function at any point.
    """

    def __init__(self) -> None:
        self._patterns: list[Pattern] = []

    @classmethod
    def of(cls, f: Any, purpose: str) -> SparseJacobian:
        """One for each plain function, since users transform that anew in each step of a loop."""
        if type(f) is not FunctionType:
            return cls()
        return _shared.setdefault(f, {}).setdefault(purpose, cls())

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseJacobian, ()

    def _pattern(self, derivative: _Derivative, limit: int) -> Pattern:
        alike = [known for known in self._patterns if known.outline == derivative.outline]
        constants = derivative.linear.constants() if alike else []
        for known in alike:
            if known.layout.size <= limit and known.readings.hold_for(constants):
                return known
        pattern = Pattern(derivative, alike[0].readings if alike else None, limit)
        self._patterns = [pattern, *self._patterns[: _KEPT - 1]]
        return pattern

    def entries(
        self,
        function: Flat,
        primals: Sequence[Value],
        mode: str = "auto",
        count: Callable[[], int | None] = lambda: None,
        max_entries: int = MAX_ENTRIES,
    ) -> tuple[list[Value], Layout, Value, Callable[[bool], Map]]:
        """The outputs, and for the first ``count()`` the layout, its entries and both modes."""
        by_rows = mode == "reverse"
        if not by_rows:
            try:
                outputs, linear = recording.pushforward(function, primals, count)
            except NotDifferentiableError:  # A custom rule may serve reverse mode only.
                if mode == "forward":
                    raise
                by_rows = True
        if by_rows:
            outputs, linear = recording.pullback(function, primals, count)
        derivative = _Derivative(linear, likes(outputs[: count()]), likes(primals), by_rows)
        pattern = self._pattern(derivative, max_entries)
        return outputs, pattern.layout, derivative.entries(pattern), derivative.mode

    def __call__(
        self, function: Flat, primals: Sequence[Value], max_entries: int = MAX_ENTRIES
    ) -> Any:
        """One SciPy sparse array. Past `max_entries` it raises `PatternTooDenseError`."""
        _, layout, entries, _ = self.entries(function, primals, max_entries=max_entries)
        return layout.matrix(entries)


_shared: weakref.WeakKeyDictionary[Any, dict[str, SparseJacobian]] = weakref.WeakKeyDictionary()
