"""Functions from arrays to arrays whose derivatives and batches are such functions again.

Another library asks for each of those on its own, and hands over raw arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._array import conditions
from arraygrad._array.operands import array_operand, is_array
from arraygrad._array.shadows import followed
from arraygrad._core.value import Buffer, Tracer, is_inexact, stop_gradient
from arraygrad._errors import NotDifferentiableError
from arraygrad._follow.running import resolved
from arraygrad._ops import elementwise
from arraygrad._ops.fitting import cast
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import Function, deliver
from arraygrad._transforms.bridges.gate import refusing_writes
from arraygrad._transforms.derivatives import jvp, vjp
from arraygrad._transforms.flat import picked, replaced
from arraygrad._transforms.objects import Nesting
from arraygrad._transforms.points.nearby import largest
from arraygrad._transforms.vmap import vmap

Routine: TypeAlias = Callable[..., list[Any]]

_SINGLE = {np.dtype(float): np.dtype(np.float32), np.dtype(complex): np.dtype(np.complex64)}


def _is_result(leaf: Any) -> bool:
    return is_array(leaf) or isinstance(leaf, float | complex)


class Call:
    """One call of a function, as a routine of those of its arguments that are `is_native`.

    A `layer` gives results no more precise than its arguments, as the layers of a network do.
    """

    def __init__(
        self, f: Function, args: Any, kwargs: Any, is_native: Callable[[Any], bool], *, layer: bool
    ) -> None:
        self.function, self._is_layer = f, layer
        leaves, self._structure = trees.flatten((args, kwargs))
        self._spots = [k for k, leaf in enumerate(leaves) if is_native(leaf)]
        self._statics = replaced(leaves, self._spots, [None] * len(leaves))
        self._arrays = picked(leaves, self._spots)
        #: The user's objects that it reaches.
        self.roots = [f, self._statics]

    def take_arrays(self) -> list[Any]:
        """The other library keeps the call, which must not keep what that is tracing."""
        arrays, self._arrays = self._arrays, []
        return arrays

    def _take_apart(self, result: Any, is_result: Callable[[Any], bool]) -> list[Any]:
        nesting = Nesting(result, is_result)
        spots = [k for k, leaf in enumerate(nesting.leaves) if is_result(leaf)]
        found = picked(nesting.leaves, spots)
        nesting.leaves = replaced(nesting.leaves, spots, [None] * len(spots))
        self._results, self._result_spots = nesting, spots
        return found

    def expect(self, like: Any) -> list[Any]:
        """Take `like` for the result. Gives what has the shapes and dtypes of its arrays."""
        found = self._take_apart(like, lambda leaf: _is_result(leaf) or hasattr(leaf, "dtype"))
        return [leaf if hasattr(leaf, "dtype") else np.asarray(leaf) for leaf in found]

    def __call__(self, *arrays: Any) -> list[Any]:
        args, kwargs = self._structure.unflatten(replaced(self._statics, self._spots, arrays))
        with refusing_writes(() if self._is_layer else arrays):
            result = (resolved(self.function) if followed.get() else self.function)(*args, **kwargs)
        values = list(map(array_operand, self._take_apart(result, _is_result)))
        given = [value.dtype for value in map(array_operand, arrays) if is_inexact(value)]
        if self._is_layer and given and _SINGLE.keys().isdisjoint(given):
            values = [cast(value, _SINGLE.get(value.dtype, value.dtype)) for value in values]
        return [deliver(value, True) for value in values]

    def result(self, arrays: Sequence[Any]) -> Any:
        """What the function returned, with these arrays in it."""
        return self._results.unflatten(replaced(self._results.leaves, self._result_spots, arrays))


def floating_spots(arrays: Sequence[Any]) -> list[int]:
    return [k for k, array in enumerate(arrays) if is_inexact(array_operand(array))]


def _in(routine: Routine, arrays: Sequence[Any], wanted: Sequence[int]) -> Routine:
    return lambda *tracked: routine(*replaced(arrays, wanted, tracked))


def recorded(
    routine: Routine, arrays: Sequence[Any], wanted: Sequence[int]
) -> tuple[list[Any], Routine]:
    """The results, and the routine from cotangents of the floating ones to those at `wanted`."""
    results, pullback = vjp(_in(routine, arrays, wanted), *picked(arrays, wanted))
    blank, spots = [0] * len(results), floating_spots(results)
    return results, lambda *cotangents: list(pullback(replaced(blank, spots, cotangents)))


def _require_repeated(results: Sequence[Any], earlier: Sequence[Any]) -> None:
    for pair in zip(results, earlier):
        now, before = (stop_gradient(array_operand(x)) for x in pair)
        inner = now
        while isinstance(inner, Tracer) and inner.parts():
            inner = inner.parts()[0]
        if type(inner) is Buffer and inner.device._backend.is_staged(inner.raw):
            continue
        tolerance = largest(before) * float(np.finfo(now.dtype).eps) ** (1 / 3)
        with np.errstate(all="ignore"):
            differs = elementwise.abs(now - before) > tolerance
        conditions.require(
            ~differs,
            lambda: NotDifferentiableError(
                "this derivative has to run the function again, which then gave another result. "
                "Draw random numbers outside the function, and pass them as an argument."
            ),
        )


class Derivative:
    """A derivative of `routine`, which takes `count` arrays, in those at `wanted`.

    Its routines take those arrays, then the first `checked` floating results of the run that is
    being differentiated, and last the tangents or cotangents.
    """

    def __init__(self, routine: Routine, count: int, wanted: Sequence[int], checked: int) -> None:
        self.routine, self.wanted = routine, wanted
        self._count = count
        #: How many arrays come before the tangents or cotangents.
        self.fixed = count + checked

    def _check(self, results: Sequence[Any], arrays: Sequence[Any]) -> None:
        floating = picked(results, floating_spots(results))
        _require_repeated(floating, arrays[self._count : self.fixed])

    def push(self, *arrays: Any) -> list[Any]:
        """The tangents of the floating results."""
        function = _in(self.routine, arrays[: self._count], self.wanted)
        results, slopes = jvp(function, picked(arrays, self.wanted), arrays[self.fixed :])
        self._check(results, arrays)
        return picked(slopes, floating_spots(results))

    def pull(self, *arrays: Any) -> list[Any]:
        results, pullback = recorded(self.routine, arrays[: self._count], self.wanted)
        self._check(results, arrays)
        return pullback(*arrays[self.fixed :])

    def with_gradient(self, *arrays: Any) -> list[Any]:
        """The results, of which one is floating and a real number, and then its gradient."""
        results, pullback = recorded(self.routine, arrays, self.wanted)
        return [*results, *pullback(1.0)]


def mapped(routine: Routine, axes: Sequence[int | None]) -> Routine:
    return vmap(routine, tuple(axes))
