"""One call of a SciPy solver inside a transform: its arguments, and SciPy's own results."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

import numpy as np

from arraygrad._array.array import wrap
from arraygrad._array.numbers import Number
from arraygrad._array.operands import array_operand, promoted
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Boxed, Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import GradientLostError, NotDifferentiableError
from arraygrad._follow import unseen
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.libraries import Treatment
from arraygrad._follow.lifting import lifted
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replaces
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.shapes import reshaped, to_device
from arraygrad._transforms.closures import closes_over_tracers
from arraygrad._transforms.solving.attached import Derivative, Values, attach
from arraygrad._transforms.solving.callbacks import Untraceable, Widened, value_of
from arraygrad._transforms.solving.host import host_result, in_form_of, map_parts
from arraygrad._transforms.solving.leftovers import Leftovers


class Argument:
    """What SciPy is to get in place of an argument, made from the numbers behind `values`."""

    def __init__(self, make: Callable[..., Any], values: Sequence[Value]) -> None:
        self.make, self.values = make, values


class _Slot:
    """An `Argument` without its values, which a graph must not keep."""

    def __init__(self, make: Callable[..., Any], start: int, stop: int) -> None:
        self.make, self.part = make, slice(start, stop)


def _as_argument(leaf: Any) -> Any:
    leaf = lifted(leaf)
    if type(leaf) is Number:
        return Argument(lambda x: x.item(), [array_operand(leaf)])
    if type(leaf) in ARRAYS or isinstance(leaf, Boxed):
        return Argument(lambda x: x, [array_operand(leaf)])
    return leaf


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


class Call:
    """The arguments are its attributes, with SciPy's defaults. `further` has other keywords."""

    def __init__(self, function: Callable[..., Any], bound: inspect.BoundArguments) -> None:
        self.name = f"{function.__module__.partition('._')[0]}.{function.__name__}"
        self.function, self._signature = function, bound.signature
        self._given = dict(bound.arguments)
        parameters = bound.signature.parameters.values()
        rest = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
        self.further: dict[str, Any] = {} if rest is None else self._given.pop(rest, {})
        #: Of each function of the user's that has been staged for it.
        self.leftovers: list[Leftovers] = []
        self._by_position = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]

    def __getattr__(self, name: str) -> Any:
        if name in self._given:
            return self._given[name]
        if name not in self._signature.parameters:
            raise AttributeError(name)
        return self._signature.parameters[name].default

    def given_besides(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self._given.items() if name not in names}

    def instead(self, function: Callable[..., Any], keep: Collection[str] | None = None) -> Call:
        """The call of a more general function under the same name, with the arguments to `keep`."""
        given = {k: v for k, v in self._given.items() if keep is None or k in keep}
        call = Call(function, _signature(function).bind_partial(**given, **self.further))
        call.name, call.leftovers = self.name, self.leftovers
        return call

    def result(
        self, *, varies: bool = False, then: Any = None, then_given: Values = (), **changes: Any
    ) -> Any:
        """What SciPy returns, without derivatives.

        `then` gets that first, on the host, along with the numbers behind `then_given`.
        """
        given = {**self._given, **self.further, **changes}
        given = {k: False if k.startswith("overwrite_") else v for k, v in given.items()}
        function, by_position = self.function, self._by_position
        values, count = list(then_given), len(then_given)

        def slot(leaf: Any) -> Any:
            if type(leaf := _as_argument(leaf)) is not Argument:
                return leaf
            values.extend(leaf.values)
            return _Slot(leaf.make, len(values) - len(leaf.values), len(values))

        def run(*arrays: Any) -> Any:
            options = map_parts(
                lambda leaf: leaf.make(*arrays[leaf.part]) if type(leaf) is _Slot else leaf,
                template,
            )
            result = function(*[options.pop(name) for name in by_position], **options)
            return result if then is None else then(result, *arrays[:count])

        while True:
            template = map_parts(slot, given)
            try:
                result = host_result(self.name, run, values, varies=varies)
            except Widened:
                del values[count:]
            else:
                for leftovers in self.leftovers:
                    leftovers.mark(values)
                return result

    def refuse(self, what: str, advice: str) -> NoReturn:
        if (trace := current_trace()) is not None:
            trace.refuse(f"it calls {self.name} {what}")
        raise Untraceable(f"{self.name} has no derivative {what}. {advice}")

    def let_scipy_object(self, **changes: Any) -> Any:
        """For arguments that are irregular: SciPy's own error, or its result if that is empty."""
        result = self.result(**changes)
        if getattr(result, "size", 1):
            raise NotDifferentiableError(f"{self.name} has no derivative for these arguments")
        return result


def _is_refused(run: Callable[[], Any]) -> tuple[bool, Any]:
    with unseen.failures_held() as refusals:
        try:
            result = run()
        except GradientLostError:
            return True, None
    return bool(refusals), result


def _call(body: Callable[[Call], Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    def as_it_is() -> Any:
        return unseen.call_python(function, Treatment.SOLVER, *args, **kwargs)

    if (reads := current_reads()) is not None:
        reads.hand_over((args, kwargs))
    elif current_trace() is None and not closes_over_tracers([args, kwargs]):
        is_refused, result = _is_refused(as_it_is)  # The search does not find every closure.
        if not is_refused:
            return result
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError:
        return function(*args, **kwargs)  # It says what is wrong in its own words.
    try:
        return body(Call(function, bound))
    except Untraceable:
        is_refused, result = _is_refused(as_it_is)  # It may not use the tracked values near it.
        if is_refused:
            raise
        return result


def solver(*functions: Any) -> Callable[[Callable[[Call], Any]], Any]:
    """Call the decorated function in place of `functions`, where a transform has a part in them."""

    def enter(body: Callable[[Call], Any]) -> Any:
        replaces(*functions)(functools.partial(_call, body))
        return body

    return enter


def on_cpu(x: Any) -> Value:
    return to_device(value_of(x), CPU)


def in_double(x: Any) -> Value:
    return cast(on_cpu(x), np.dtype(float))


def floating(*sources: Any) -> list[Value]:
    """The values of array-likes, on the host and in one floating dtype."""
    return promoted(*map(on_cpu, sources), floating=True)


def derived(derivative: Derivative, results: Sequence[Any], args: Sequence[Value]) -> list[Any]:
    """Results of `Call.result` for the user, with a derivative."""
    values = attach(derivative, list(map(on_cpu, results)), args)
    return list(map(in_form_of, results, values))


def each_matrix(
    function: Callable[..., Any], values: Sequence[Value], axes: Sequence[int] = ()
) -> Any:
    """`function` of values with `axes` axes each, two by default, over any axes before those."""
    axes = axes or [2] * len(values)
    cores = [value.shape[max(value.ndim - count, 0) :] for value, count in zip(values, axes)]
    batch = np.broadcast_shapes(*(v.shape[: v.ndim - len(c)] for v, c in zip(values, cores)))
    if not batch:
        return function(*values)
    size = math.prod(batch)
    if not size:
        raise ValueError("this function of SciPy does not support zero-size batches")
    stacks = [reshaped(expand(v, batch + c), (size, *c)) for v, c in zip(values, cores)]
    results = [function(*(take_slice(s, 0, k) for s in stacks)) for k in range(size)]

    def joined(parts: Sequence[Any]) -> Any:
        whole = stack(*promoted(*parts), axis=0)
        return wrap(reshaped(whole, batch + whole.shape[1:]))

    return tuple(map(joined, zip(*results))) if type(results[0]) is tuple else joined(results)
