"""Calling a function that needs real arrays: between kernels under jit, in a loop under vmap."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraygrad._autograd.barrier import PassThrough
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.tape import safe_to_save
from arraygrad._batching import Batched
from arraygrad._compiler.graph import INPUT, Node, ancestry
from arraygrad._compiler.replay import evaluate
from arraygrad._compiler.tracing import Traced
from arraygrad._core.mode import changed_mode, current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import (
    DType,
    Params,
    Shape,
    Spec,
    Tracer,
    Value,
    device_of,
    is_inexact,
    running_levels,
)
from arraygrad._devices.base import Device
from arraygrad._errors import (
    EscapedValueError,
    GradientLostError,
    JitFallbackError,
    NotDifferentiableError,
)
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.kinds import batch_all, batch_size, full, total
from arraygrad._ops.shapes import copy
from arraygrad._transforms.staging import closes_over_tracers

Flat: TypeAlias = Callable[..., Sequence[Value]]


class Like(NamedTuple):
    shape: Shape
    dtype: DType
    device: Device


def likes(values: Iterable[Value]) -> list[Like]:
    return [Like(value.shape, value.dtype, device_of(value)) for value in values]


def zeros(like: Any) -> Value:
    return full(like.shape, 0, like.dtype, like.device)


def filled(values: Sequence[Value], like: Sequence[Like]) -> list[Value]:
    """`values` with zeros in place of None."""
    return [zeros(spec) if value is None else value for value, spec in zip(values, like)]


def replaced(values: Sequence[Value], positions: Iterable[int], new: Iterable[Value]) -> list[Any]:
    result = list(values)
    for position, value in zip(positions, new):
        result[position] = value
    return result


def present(values: Sequence[Value]) -> list[int]:
    return [position for position, value in enumerate(values) if value is not None]


def picked(values: Sequence[Any], positions: Iterable[int]) -> list[Any]:
    return [values[position] for position in positions]


@dataclass(frozen=True, eq=False, repr=False)
class Opaque:
    """A function of values that only ever runs on real ones. `like` describes its results."""

    name: str
    function: Flat
    like: Sequence[Like] | None = None

    def __repr__(self) -> str:
        return self.name

    def run(self, *values: Value) -> tuple[Value, ...]:
        try:
            results = self.function(*values)
        except EscapedValueError as error:
            raise self._closure_error() from error
        if any(isinstance(result, Tracer) for result in results):
            raise self._closure_error()
        if self.like is not None and likes(results) != list(self.like):
            found, expected = (
                [f"{v.dtype}{list(v.shape)}" for v in vs] for vs in (results, self.like)
            )
            raise ValueError(
                f"{self.name} returned {found}, but {expected} was expected. Under jit and vmap "
                "its shapes and dtypes must follow from those of its arguments."
            )
        return tuple(results)

    def _closure_error(self) -> NotDifferentiableError:
        return NotDifferentiableError(
            f"{self.name} closes over an array that belongs to a transform, which cannot follow "
            "it there. Pass that array as an argument."
        )

    def _derived(self, function: Flat, like: Sequence[Like]) -> Opaque:
        def guarded(*values: Value) -> list[Value]:
            try:
                return filled(function(*values), like)
            except GradientLostError as error:
                raise NotDifferentiableError(
                    f"a derivative reached {self.name}, which runs code that arraygrad cannot see "
                    "into. Write it with xp functions, or give that code a rule of its own with "
                    "ag.custom_vjp or ag.custom_jvp."
                ) from error

        return Opaque(f"the derivative of {self.name}", guarded, like)

    def pull(self, args: Sequence[Value], wanted: Sequence[int], g: Sequence[Value]) -> list[Value]:
        """The cotangent of each of `args`, from another call that differentiates the function."""
        count, given, outputs = len(args), present(g), len(g)

        def backward(*values: Value) -> list[Value]:
            def forward(*tracked: Value) -> Sequence[Value]:
                return self.function(*replaced(values[:count], wanted, tracked))

            pullback = linearize(forward, picked(values, wanted), self.name)[1]
            return pullback(replaced([None] * outputs, given, values[count:]), retain=False)

        call = self._derived(backward, likes(picked(args, wanted)))
        return replaced([None] * count, wanted, _foreign(*args, *picked(g, given), call=call))

    def push(self, args: Sequence[Value], tangents: Sequence[Value], out: Any) -> Sequence[Value]:
        count, given = len(args), present(tangents)

        def forward(*values: Value) -> list[Value]:
            directions = replaced([None] * count, given, values[count:])
            return push_forward(self.function, values[:count], directions, self.name)[1]

        return _foreign(*args, *picked(tangents, given), call=self._derived(forward, likes(out)))

    def looped(self, batched: Sequence[bool], size: int) -> Opaque:
        def loop(*values: Value) -> list[Value]:
            def example(k: int) -> Sequence[Value]:
                return self.function(*(_row(v, k) if b else v for v, b in zip(values, batched)))

            if not size:
                return [zeros(Like((0, *s.shape), *s[1:])) for s in self.like or likes(example(0))]
            rows = list(map(example, range(size)))
            if any(likes(row) != likes(rows[0]) for row in rows):
                raise ValueError(f"{self.name} returned other shapes or dtypes for other examples")
            return [stack(*column, axis=0) for column in zip(*rows)]

        like = self.like and [Like((size, *spec.shape), *spec[1:]) for spec in self.like]
        return Opaque(self.name, loop, like)


def _row(stacked: Value, position: int) -> Value:
    if not stacked.shape[0]:
        return full(stacked.shape[1:], 1, stacked.dtype, device_of(stacked))
    row = take_slice(stacked, 0, position)
    return row if isinstance(row, np.generic) else copy(row)


class _Foreign(Primitive):
    foreign = True
    has_own_rules = True

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return self.numpy(*args, **params)

    def result_devices(self, device: Device, count: int, params: Params) -> Sequence[Device]:
        return [spec.device for spec in params["call"].like]

    def describe(self, params: Params) -> str:
        return params["call"].name

    def on_tape(self, tape: Any, args: Sequence[Value], params: Params) -> Any:
        call, primals = params["call"], list(map(tape.primal, args))
        wanted = [position for position, arg in enumerate(args) if tape.owns(arg)]
        saved = list(map(safe_to_save, args, primals))
        out = self(*primals, call=call)
        return tape.attach(call.name, args, out, lambda g, *kept: call.pull(kept, wanted, g), saved)

    def in_forward_mode(self, level: Any, args: Sequence[Value], params: Params) -> Any:
        primals, tangents = zip(*map(level.split, args))
        out = self(*primals, **params)
        return tuple(map(level.join, out, params["call"].push(primals, tangents, out)))

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return self(*args, call=params["call"].looped(batched, batch_size(args, batched)))


_foreign = _Foreign(
    "foreign",
    lambda *values, call: call.run(*values),
    infer=lambda *values, call: tuple(Spec(spec.shape, spec.dtype) for spec in call.like),
    multiple=True,
)


class _WithRule(PassThrough):
    """Results, then the arguments of the `call` whose derivative they have.

    This is how a custom rule survives in a graph that is differentiated after it was traced. The
    results themselves carry only the derivatives of what the function closed over.
    """

    has_own_rules = True

    def on_tape(self, tape: Any, args: Sequence[Value], params: Params) -> Any:
        call, count = params["call"], params["count"]
        primals = list(map(tape.primal, args))
        wanted = [position for position, arg in enumerate(args[count:]) if tape.owns(arg)]

        def pull(g: Sequence[Value], *kept: Value) -> list[Value]:
            return [*g, *(call.pull(kept, wanted, g) if wanted else ())]

        saved = list(map(safe_to_save, args[count:], primals[count:])) if wanted else []
        return tape.attach(call.name, args, self(*primals, **params), pull, saved)

    def in_forward_mode(self, level: Any, args: Sequence[Value], params: Params) -> Any:
        count = params["count"]
        primals, tangents = zip(*map(level.split, args))
        out = self(*primals, **params)
        slopes: Sequence[Value] = tangents[:count]
        if present(tangents[count:]):
            pushed = params["call"].push(primals[count:], tangents[count:], out)
            slopes = list(map(total, zip(slopes, pushed)))
        return tuple(map(level.join, out, slopes))

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        count = params["count"]
        call = params["call"].looped(batched[count:], batch_size(args, batched))
        return self(*batch_all(args, batched)[:count], *args[count:], **{**params, "call": call})


_with_rule = _WithRule("with_rule")


def with_rule(
    name: str, function: Flat, args: Sequence[Value], results: Sequence[Value]
) -> Sequence[Value]:
    """`results` of a running trace, with the derivative that `function` has at `args`."""
    if not any(map(is_inexact, args)) or not any(map(is_inexact, results)):
        return results
    call = Opaque(name, function, likes(results))
    devices = tuple(map(device_of, results))
    return _with_rule(*results, *args, count=len(results), devices=devices, call=call)


def _example(value: Value) -> Value:
    """Real contents that `value` had when its trace began; of one example under vmap."""
    if type(value) is Node:  # Of this input only the shape is known.
        return full(value.shape, 1, value.dtype, value.device)
    if not isinstance(value, Tracer):
        return value
    if type(value) is not Traced:
        inner = _example(value.parts()[0])
        return _row(inner, 0) if type(value) is Batched else inner
    known: dict[Node, Value] = {}
    for node in ancestry([value.node]):
        if node.name == INPUT:
            known[node] = _example(value.level.examples[node])
        elif node.is_impure and not node.primitive.multiple:  # A draw would advance its generator.
            known[node] = full(node.shape, 0.5, node.dtype, node.device)
        else:
            known[node] = evaluate(
                node, [known[o] if type(o) is Node else o for o in node.operands]
            )
    return known[value.node]


def call_foreign(
    name: str,
    function: Flat,
    values: Sequence[Value],
    like: Sequence[Like] | None = None,
    roots: Sequence[Any] = (),
) -> Sequence[Value]:
    """``function(*values)``, where it gets real arrays. `roots` are the user's code inside it.

    Under jit, a function whose results are not described by `like` runs once to show them.
    """
    if (trace := current_trace()) is not None:
        if roots and closes_over_tracers(roots):
            trace.refuse(f"{name} needs real arrays, and closes over one that is being compiled")
        if like is None:
            with changed_mode(trace=None, observer=None), np.errstate(all="ignore"):
                like = likes(function(*map(_example, values)))
        values = [v if isinstance(v, Tracer) else trace.lift(v) for v in values]
        if not values:
            return trace.process(_foreign, (), {"call": Opaque(name, function, like)})
    return _foreign(*values, call=Opaque(name, function, like))


def attempt(function: Flat, values: Sequence[Value]) -> Sequence[Value] | None:
    """``function(*values)``, or None if it tried to take real numbers out of a transform."""
    if not any(isinstance(value, Tracer) for value in values):
        return function(*values)
    failures = {level: level.failure for level in running_levels()}
    results = None
    try:
        results = function(*values)
    except Exception as error:
        blocked = isinstance(error, GradientLostError | JitFallbackError)
        if not blocked and all(level.failure is was for level, was in failures.items()):
            raise
    for level, was in failures.items():
        if level.failure is not was:  # Foreign code may also have swallowed the error.
            level.failure, results = was, None
    return results


def see_into_or_call(
    name: str,
    function: Flat,
    values: Sequence[Value],
    like: Sequence[Like] | None = None,
    roots: Sequence[Any] = (),
) -> Sequence[Value]:
    """``function(*values)``, under the running transforms if it lets them in."""
    results = attempt(function, values)
    return call_foreign(name, function, values, like, roots) if results is None else results
