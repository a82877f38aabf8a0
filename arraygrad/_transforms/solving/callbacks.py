"""The user's function inside a solver, with all that it closes over as explicit parameters.

Its Python runs only while the solver is being called. Derivatives use the graphs that were made
then, so they are right however the variables around the function change afterwards.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.operands import array_operand
from arraygrad._autograd.forward import push_forward
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Boxed, Tracer, Value, concrete, device_of, stop_gradient
from arraygrad._devices.base import Device
from arraygrad._errors import CannotCompileError, NotDifferentiableError
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.running import call_followed
from arraygrad._ops.shapes import copy, to_device
from arraygrad._transforms.custom.foreign import example_of
from arraygrad._transforms.flat import filled, likes
from arraygrad._transforms.imperative import no_grad
from arraygrad._transforms.jit.attempts import traced
from arraygrad._transforms.jit.results import Result
from arraygrad._transforms.jit.trace import ExampleFailed
from arraygrad._transforms.solving.host import is_at_hand, map_parts, on_host
from arraygrad._transforms.solving.leftovers import Leftovers
from arraygrad._transforms.solving.paths import Numeric, Path, PathTrace, Piecewise
from arraygrad._transforms.staging import as_arrays


class Untraceable(NotDifferentiableError):
    """No graph can stand for a solver's function."""


class Widened(BaseException):
    """A new path closes over another array, which the running solver was not given."""


def value_of(x: Any) -> Value:
    """The value of anything that NumPy would make an array of."""
    from arraygrad._follow import conversions  # Importing it fills the table of calls.

    found = conversions.numeric(x)
    return array_operand(
        found if type(found) in ARRAYS or hasattr(found, "dtype") else np.array(found)
    )


def plain(tree: Any) -> Any:
    """`tree` with NumPy's arrays in place of all Arrays, which may be tracked."""
    from arraygrad._follow import lifting, unseen

    def numbers(leaf: Any) -> Any:
        if type(leaf := lifting.lifted(leaf)) in ARRAYS:
            return unseen.as_numpy(leaf, np.array(on_host(stop_gradient(array_operand(leaf)))))
        if hasattr(leaf, "tocoo") and type(lifting.lifted(getattr(leaf, "data", None))) is Array:
            return leaf._with_data(numbers(leaf.data))
        return leaf

    return map_parts(numbers, tree)


def untracked(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` for a solver to call now, with all that it closes over as constants."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with no_grad():
            return plain(call_followed(function, *args, **kwargs))

    return call


class _CallbackTrace(PathTrace):
    """Its branches go by the numbers that one run of the solver has."""

    knows_kinds_of_numbers = False

    def __init__(self, known: dict[int, Value], *counters: Any, **options: Any) -> None:
        super().__init__(*counters, **options)
        self._known_numbers = known
        self.takes_branches = self.outer is None

    def _add_input(self, source: Any, value: Value, *, dynamic: bool) -> Any:
        entry = super()._add_input(source, value, dynamic=dynamic)
        if self.outer is None and isinstance(value, Tracer):
            known = self._known_numbers.get(id(source))
            self.examples[entry.tracer.node] = example_of(value) if known is None else known
        return entry


class Callback(Piecewise):
    """``function(*args)``, which follows the user's objects `roots` and returns a list of arrays.

    Call it with the arguments and then `captured`. `name` is what messages call the solver.
    """

    def __init__(
        self, name: str, function: Callable[..., Any], like: Sequence[Value], roots: Sequence[Any]
    ) -> None:
        super().__init__(len(like))
        self.name = name
        self._function: Any = function
        self._roots, self._sources = roots, []  # type: ignore[var-annotated]
        #: The values that the function closes over. They grow in number until it is sealed.
        self.captured: list[Value] = []
        self._has_effects = False
        self.leftovers = Leftovers(name)
        self._like = [(value.shape, value.dtype) for value in like]
        self._devices: list[Device] = []
        self._local = threading.local()
        self.results = self._path((), list(map(stop_gradient, like))).graph.outputs

    @property
    def running(self) -> list[Value]:
        """The parameters that this thread's solver was last given."""
        return self._local.params

    def seal(self) -> list[Value]:
        """End the time in which the function may run, and hand over what it closes over."""
        captured, self.captured = self.captured, []
        self._function, self._roots, self._sources = None, (), []
        del self.leftovers  # Graphs keep this object, and must not keep the user's.
        return captured

    def _refusal(self, reason: str) -> Exception:
        if (trace := current_trace()) is not None:
            trace.refuse(f"{self.name} has a function that cannot be compiled: {reason}")
        return Untraceable(
            f"{self.name} has no derivative here, because of the function that it was given: "
            f"{reason}. Write that function with NumPy's operations, or wrap the part that is not "
            "in ag.custom_vjp."
        )

    def _traced(self, values: Sequence[Value]) -> Path:
        if self._function is None:
            raise NotDifferentiableError(
                f"the derivative of {self.name} needs a branch of its function that the solver "
                "never took. Use np.where in place of that branch, or tighten the tolerances."
            )
        args = list(values[: self.count])
        known = dict(zip(map(id, self._sources), values[self.count :]))

        @as_arrays
        def call(*arrays: Array) -> list[Value]:
            results = self._function(*arrays)
            self.leftovers.note_call(current_trace(), results)
            return [copy(value_of(x)) for x in results]

        try:
            trace, found = traced(
                functools.partial(_CallbackTrace, known),
                call, list(map(Array._of, args)), args, self._roots,
            )  # fmt: skip
        except CannotCompileError as error:
            raise self._refusal(str(error.obstacle)) from None
        except ExampleFailed as error:
            raise error.__cause__ or error from None
        sources = found.found[: len(found.found) - len(found.stores)]
        stored = [leaf for store in found.stores for v in store.values for leaf in v.leaves]
        written = [write.source for write in found.writes if write.source >= self.count]
        trace.reads.stores.undo()
        if any(node.is_impure for node in found.graph.nodes):
            raise self._refusal("it draws random numbers")
        if found.alters_state and (found.counters or Result in map(type, stored)):
            raise self._refusal("it changes variables that its next call reads")
        has_effects = bool(trace.reads.stores or found.stores or written)
        self._has_effects |= has_effects or trace.shows_values  # type: ignore[attr-defined]
        count = len(self._sources)
        positions = [self._position_of(source) for source in sources]
        for part in (part for part in found.writes if part.source >= self.count):
            k = positions[part.source - self.count]
            self.captured[k] = self.leftovers.note_write(part, self._sources[k], self.captured[k])
        for position in found.frozen if current_trace() is not None else ():
            concrete(self.captured[positions[position - self.count]], "a solver's function")
        if hasattr(self._local, "params") and len(self._sources) > count:
            if not is_at_hand(self.captured):
                raise Widened
            self.running.extend(map(stop_gradient, self.captured[count:]))
        return Path.found(found, self.count, positions)

    def _position_of(self, source: Any) -> int:
        for position, known in enumerate(self._sources):
            if known is source:
                return position
        self._sources.append(source)
        self.captured.append(source if isinstance(source, Boxed) else array_operand(source))
        self._devices.append(device_of(self.captured[-1]))
        return len(self._sources) - 1

    def _failed_check(self, values: Sequence[Value]) -> None:
        if self._function is not None and is_at_hand(self.captured):
            untracked(self._function)(*values[: self.count])  # It raises its own error.
        raise ValueError(f"{self.name} called its function outside the domain of that")

    def visit(self, *args: Any) -> None:
        """Have the path for these arguments traced, if their numbers are at hand."""
        values = list(map(array_operand, args))
        if self.branches and is_at_hand([*values, *self.captured]):
            self.for_solver(list(map(stop_gradient, self.captured)), has_effects=False)(
                *map(on_host, values)
            )

    def visit_all(self, points: Iterable[Sequence[Any]]) -> None:
        """As `visit`, for NumPy's arrays and with the parameters of the running solver."""
        numeric = self.numeric(self.running)
        for args in points if self._function is not None else ():
            numeric(*args)

    def for_solver(self, params: Sequence[Value], *, has_effects: bool = True) -> Numeric:
        """The function of NumPy's arrays, given the numbers behind `captured`.

        If it does more than return values, and `has_effects`, its Python runs for each call too.
        """
        given = self._local.params = list(map(to_device, params, self._devices))
        numeric, like = self.numeric(given), self._like
        is_live = has_effects and self._function is not None and is_at_hand(self.captured)

        def call(*args: Any) -> list[Any]:
            fitted = [_fitted(arg, *spec) for arg, spec in zip(args, like)]
            for arg in fitted:
                if arg is None:
                    return self._complex_step(args, given)
            results = numeric(*fitted)
            return untracked(self._function)(*args) if is_live and self._has_effects else results

        return call

    def _complex_step(self, args: Sequence[Any], params: Sequence[Value]) -> list[Any]:
        """What a real function gives for arguments with a tiny imaginary part."""
        arrays = list(map(np.asarray, args))
        if [array.shape for array in arrays] != [shape for shape, _ in self._like]:
            raise Untraceable(f"{self.name} calls its function with arguments of changing shapes")
        points, steps = (
            [part(array).astype(dtype) for array, (_, dtype) in zip(arrays, self._like)]
            for part in (np.real, np.imag)
        )
        results, slopes = push_forward(lambda *v: self(*v, *params), points, steps)
        return [r + 1j * slope for r, slope in zip(results, filled(slopes, likes(results)))]


def _fitted(arg: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """`arg` as a graph takes it, or None if that would change its numbers or its shape."""
    if type(arg) is np.ndarray and arg.shape == shape and arg.dtype == dtype:
        return arg
    if not shape and isinstance(arg, float):
        return dtype.type(arg)
    array = np.asarray(arg)
    is_alike = array.shape == shape and np.can_cast(array.dtype, dtype, "same_kind")
    return array.astype(dtype)[()] if is_alike else None
