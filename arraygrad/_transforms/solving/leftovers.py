"""What a solver's function leaves behind: attributes that it sets, logs and scratch arrays.

The solver calls it on plain numbers, so these would pass for constants. They refuse derivatives.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array, new_array
from arraygrad._array.handle import peek, resolve
from arraygrad._array.numbers import number
from arraygrad._array.operands import array_operand
from arraygrad._array.raws import as_raw
from arraygrad._array.run_time_keys import varies
from arraygrad._array.writes import write
from arraygrad._core.mode import current_trace
from arraygrad._core.value import (
    Slopes,
    Tracer,
    Value,
    is_inexact,
    is_tracked,
    stop_gradient,
)
from arraygrad._errors import NotDifferentiableError
from arraygrad._follow import logged
from arraygrad._follow.kinds import ARRAYS, MISSING
from arraygrad._follow.lifting import lifted, reaches
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import zeros_like
from arraygrad._ops.shapes import constant, copy
from arraygrad._transforms import trees
from arraygrad._transforms.flat import picked, present
from arraygrad._transforms.jit.written import Write
from arraygrad._transforms.solving.attached import Derivative, Values, attach
from arraygrad._transforms.solving.host import Unavailable, host_arrays, is_at_hand


class _Unknown(Derivative):
    """Forward mode cannot tell whether the results will be used, so their tangents are NaN."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _check(self, *cotangents: Any) -> list[Any]:
        if any(np.any(g) for g in cotangents):
            raise NotDifferentiableError(
                f"a derivative reached something that the function given to {self.name} stored "
                "while it was being solved. Call that function again on the solution, or compute "
                "the value from the solver's result."
            )
        return [0]

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return [zeros_like(value) + np.nan for value in out]

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        host_arrays(self.name, self._check, picked(g, present(g)), [np.float64(0)])
        return [None] * len(args)


def _moves(array: Any) -> bool:
    array = lifted(array)
    return type(array) in ARRAYS and isinstance(value := peek(array), Tracer) and varies(value)


def _is_plain(leaf: Any) -> bool:
    """Whether it is a floating number or array without a derivative."""
    leaf = lifted(leaf)
    if type(leaf) in ARRAYS:
        return is_inexact(leaf) and not is_tracked(array_operand(leaf))
    is_numpy = type(leaf) is np.ndarray or isinstance(leaf, np.generic)
    return type(leaf) in (float, complex) or (is_numpy and leaf.dtype.kind in "fc")


class Leftovers:
    def __init__(self, name: str) -> None:
        self._name = name
        self._places: dict[Hashable, tuple[Any, Any]] = {}
        #: Each list with the length that it had before the solver.
        self._logs: dict[int, tuple[list[Any], int]] = {}
        #: Each array with a mask of the elements that are written to.
        self._scratch: dict[int, tuple[Any, Any]] = {}
        self._returned: set[int | None] = set()

    def note_call(self, trace: Any, results: Sequence[Any]) -> None:
        """The function has just returned `results` in `trace`."""
        stores, outside = trace.reads.stores, trace.reads.outside_objects()

        old = {key for key, x in outside.items() if type(x) not in ARRAYS}

        def moves(thing: Any) -> bool:
            return reaches([thing], _moves, old)

        with contextlib.suppress(ValueError):  # Other changes to containers are refused.
            for owner, place, _ in stores.places(()):
                if moves(place.get(owner)):
                    self._places[id(owner), place] = owner, place
        for log, length in stores.appended():
            if moves(log[length:]):
                self._logs.setdefault(id(log), (log, length))
        arrays = (x for x in map(lifted, results) if type(x) is Array)
        self._returned = {trace.position_of_input(resolve(x)[0]) for x in arrays}

    def note_write(self, part: Write, source: Any, value: Value) -> Value:
        """`value`, which `source` holds, without derivatives where the function writes over it."""
        if part.source in self._returned or not is_inexact(value):  # It is the solver's to read.
            return value
        _, mask = self._scratch.setdefault(id(source), (source, np.zeros(value.shape, bool)))
        mask[... if part.key is None or part.indices else part.key] = True
        if not is_tracked(value):
            return copy(value)  # Its memory is about to change.
        return where(constant(mask.copy(), value), stop_gradient(value), value)

    def mark(self, args: Values) -> None:
        """The solver has returned. `args` are all that it was given."""
        if not (self._places or self._logs or self._scratch):
            return None
        if not is_at_hand(args):  # The function's Python has not run with the solver.
            return self._mark_unavailable()
        moving = [arg for arg in args if is_tracked(arg)]
        if moving and (self._places or self._logs):
            self._mark_objects(moving)
        for source, mask in self._scratch.values() if moving else ():
            value = array_operand(source)
            (marked,) = attach(_Unknown(self._name), [copy(stop_gradient(value))], moving)
            write(as_array(source), where(constant(mask, value), marked, value))
        return None

    def _mark_unavailable(self) -> None:
        if (trace := current_trace()) is not None:
            trace.refuse(f"the function given to {self._name} stores values for later")
        if self._scratch:
            raise RuntimeError(
                f"under vmap, the function given to {self._name} cannot write to an array from "
                "outside other than the one that it returns. Make that array inside the function."
            )
        for owner, place in self._places.values():
            place.put(owner, Unavailable(f"what the function given to {self._name} stored"))
        for log, _ in self._logs.values():
            log.append(Unavailable(f"what the function given to {self._name} stored"))

    def _mark_objects(self, moving: Values) -> None:
        stored = [place.get(owner) for owner, place in self._places.values()]
        stored += [log[length:] for log, length in self._logs.values()]
        leaves, structure = trees.flatten(stored)
        values = [copy(array_operand(leaf)) for leaf in filter(_is_plain, leaves)]
        marked = iter(attach(_Unknown(self._name), values, moving) if values else ())

        def stand_in(leaf: Any) -> Any:
            if not _is_plain(leaf):
                return leaf
            value = next(marked)
            # Both kinds are plain again once the transform has returned.
            return as_raw(new_array(value)) if value.shape else number(value)

        found = iter(structure.unflatten(list(map(stand_in, leaves))))
        for (owner, place), value in zip(self._places.values(), found):
            place.put(owner, value)
            logged.note(value, owner, place)
        for (log, length), items in zip(self._logs.values(), found):
            log[length:] = items
            logged.note(items, log, MISSING)
