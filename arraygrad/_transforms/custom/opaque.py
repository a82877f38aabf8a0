"""The primitives for functions that run on real arrays: between kernels, and in a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arraygrad._autograd.barrier import PassThrough
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.tape import safe_to_save
from arraygrad._autograd.transposing import LinearTape
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import ARRAY_FUNCTION, Linearity
from arraygrad._core.value import (
    Params,
    Slopes,
    Spec,
    Tracer,
    Value,
    ValueLike,
    device_of,
    is_inexact,
)
from arraygrad._devices.base import Device
from arraygrad._errors import (
    EscapedValueError,
    GradientLostError,
    NotDifferentiableError,
)
from arraygrad._ops.batch_axes import batch_all, batch_size
from arraygrad._ops.fitting import full, optional_total
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.shapes import copy
from arraygrad._transforms.custom.probing import pull_by_probing
from arraygrad._transforms.flat import Flat, Like, filled, likes, picked, present, replaced, zeros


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

    def _derived(self, function: Callable[..., Slopes], like: Sequence[Like]) -> Opaque:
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

    def pull(
        self, args: Sequence[Value], wanted: Sequence[int], g: Slopes, linear: bool = False
    ) -> Slopes:
        """The cotangent of each of `args`, from another call that differentiates the function.

        If it is `linear` in those at `wanted`, there is no need to see into it.
        """
        count, given, outputs = len(args), present(g), len(g)

        def backward(*values: Value) -> Slopes:
            def forward(*tracked: Value) -> Sequence[Value]:
                return self.function(*replaced(values[:count], wanted, tracked))

            seeds = replaced([None] * outputs, given, values[count:])
            tape = LinearTape(self.name, "tangent or cotangent") if linear else self.name
            try:
                pullback = linearize(forward, picked(values, wanted), tape)[1]
                return pullback(seeds, retain=False)
            except GradientLostError:
                if not linear:
                    raise
            return pull_by_probing(self.name, forward, likes(picked(values, wanted)), seeds)

        call = self._derived(backward, likes(picked(args, wanted)))
        return replaced([None] * count, wanted, foreign(*args, *picked(g, given), call=call))

    def push(
        self, args: Sequence[Value], tangents: Sequence[Value | None], out: Any
    ) -> Sequence[Value]:
        count, given = len(args), present(tangents)

        def forward(*values: Value) -> Slopes:
            directions = replaced([None] * count, given, values[count:])
            return push_forward(self.function, values[:count], directions, self.name)[1]

        return foreign(*args, *picked(tangents, given), call=self._derived(forward, likes(out)))

    def looped(self, batched: Sequence[bool], size: int) -> Opaque:
        def loop(*values: Value) -> list[Value]:
            def example(k: int) -> Sequence[Value]:
                return self.function(*(row(v, k) if b else v for v, b in zip(values, batched)))

            if not size:
                return [zeros(Like((0, *s.shape), *s[1:])) for s in self.like or likes(example(0))]
            rows = list(map(example, range(size)))
            if any(likes(other) != likes(rows[0]) for other in rows):
                raise ValueError(f"{self.name} returned other shapes or dtypes for other examples")
            return [stack(*column, axis=0) for column in zip(*rows)]

        like = self.like and [Like((size, *spec.shape), *spec[1:]) for spec in self.like]
        return Opaque(self.name, loop, like)


def row(stacked: Value, position: int) -> Value:
    if not stacked.shape[0]:
        return full(stacked.shape[1:], 1, stacked.dtype, device_of(stacked))
    part = take_slice(stacked, 0, position)
    return part if isinstance(part, np.generic) else copy(part)


class _Foreign(Primitive):
    has_own_rules = True

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        trace = current_trace()
        if trace is not None and not any(isinstance(arg, Tracer) for arg in args):
            return trace.process(self, args, params)  # Run now, it would be traced after all.
        return super().__call__(*args, **params)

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
        linear = bool(tape.transposing)
        return tape.attach(
            call.name, args, out, lambda g, *v: call.pull(v, wanted, g, linear), saved
        )

    def in_forward_mode(self, level: Any, args: Sequence[Value], params: Params) -> Any:
        primals, tangents = zip(*map(level.split, args))
        out = self(*primals, **params)
        return tuple(map(level.join, out, params["call"].push(primals, tangents, out)))

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return self(*args, call=params["call"].looped(batched, batch_size(args, batched)))


foreign = _Foreign(
    "foreign",
    lambda *values, call: call.run(*values),
    infer=lambda *values, call: tuple(Spec(spec.shape, spec.dtype) for spec in call.like),
    multiple=True,
    traits=ARRAY_FUNCTION.but(linear=Linearity.OPAQUE, foreign=True),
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

        def pull(g: Slopes, *kept: Value) -> Slopes:
            return [*g, *(call.pull(kept, wanted, g) if wanted else ())]

        saved = list(map(safe_to_save, args[count:], primals[count:])) if wanted else []
        return tape.attach(call.name, args, self(*primals, **params), pull, saved)

    def in_forward_mode(self, level: Any, args: Sequence[Value], params: Params) -> Any:
        count = params["count"]
        primals, tangents = zip(*map(level.split, args))
        out = self(*primals, **params)
        slopes: Slopes = tangents[:count]
        if present(tangents[count:]):
            pushed = params["call"].push(primals[count:], tangents[count:], out)
            slopes = list(map(optional_total, zip(slopes, pushed)))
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
