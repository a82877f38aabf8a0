"""The primitive that stands for a function with its own derivative rules, on values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.transposing import LinearTape, optional_tape
from arraygrad._core.mode import changed_mode, current_trace
from arraygrad._core.pins import protect
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import ARRAY_FUNCTION, Linearity
from arraygrad._core.value import (
    Level,
    Params,
    Slopes,
    Tracer,
    Value,
    ValueLike,
    device_of,
    is_inexact,
    is_python_scalar,
    is_tracked,
    stop_gradient,
    to_host,
)
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.fitting import full, optional_total
from arraygrad._transforms.boundary import own_copy
from arraygrad._transforms.closures import closes_over_tracers
from arraygrad._transforms.custom.foreign import example_of
from arraygrad._transforms.custom.opaque import with_rule
from arraygrad._transforms.flat import (
    Like,
    filled,
    likes,
    map_present,
    picked,
    present,
    replaced,
    zeros,
)
from arraygrad._transforms.staging import InnerTrace

#: From the cotangents of the results and the saved values to those of the arguments.
Backward: TypeAlias = Callable[[Sequence[Value], Sequence[Value]], Slopes]


class Rules:
    """One call of a function, and its derivatives. None is zero in what the methods return.

    A subclass defines `forward`, `push` or both. Each is by default the transpose of the other.
    """

    name: str
    #: The user's functions.
    roots: Sequence[Any] = ()
    #: The same for all calls of one function.
    key: Any = None

    def primal(self, *values: Value) -> Sequence[Value]:
        raise NotImplementedError

    def forward(
        self, values: Sequence[Value], wanted: Sequence[int]
    ) -> tuple[Sequence[Value], Sequence[Value], Backward]:
        """The results, the values to save, and the way back to the arguments at `wanted`."""
        results: list[Value] = []
        blank = [None] * len(values)

        def pushed(*tangents: Value) -> Slopes:
            results[:], slopes = self.push(values, replaced(blank, wanted, tangents))
            return [*slopes, *results]

        tape = LinearTape(f"the rule of {self.name}", "tangents", self.key or self)
        outputs, pull = _transposed(tape, pushed, likes(picked(values, wanted)), results)
        return outputs, (), lambda g, saved: replaced(blank, wanted, pull(g))

    def push(
        self, values: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[Sequence[Value], Slopes]:
        """The results and their tangents."""
        wanted = present(tangents)
        results, saved, backward = self.forward(values, wanted)
        spots = [position for position, result in enumerate(results) if is_inexact(result)]
        blank = [None] * len(results)

        def pulled(*g: Value) -> list[Value]:
            seeds = filled(replaced(blank, spots, g), likes(results))
            return picked(backward(seeds, saved), wanted)

        tape = LinearTape(f"the backward rule of {self.name}", "cotangent")
        push = _transposed(tape, pulled, likes(picked(results, spots)), [])[1]
        return results, replaced(blank, spots, push(picked(tangents, wanted)))


def _transposed(
    tape: LinearTape, linear: Callable[..., Slopes], like: Sequence[Like], extras: list[Value]
) -> tuple[list[Value], Callable[[Slopes], Slopes]]:
    """The transpose of a linear function. It also returns `extras`, after its proper results."""
    spots: list[int] = []
    hidden: list[int] = []
    count = 0

    def traced(*inputs: Value) -> list[Value]:
        nonlocal count
        results = linear(*inputs)
        count = len(results) - len(extras)
        spots[:] = present(results[:count])
        hidden[:] = [k for k in spots if not tape.owns(results[k])]
        return picked(results, [*spots, *range(count, len(results))])

    outputs, pullback = linearize(traced, list(map(zeros, like)), tape)
    on_host = [value for value in outputs[: len(spots)] if device_of(value) is CPU]
    if current_trace() is None and any(map(_is_nonzero, on_host)):  # There, looking is free.
        raise tape.refusal("has a term that does not depend on that")
    if hidden:  # They are zero, unless the rule cut them off from its input.
        probed = linear(*(full(spec.shape, 1, spec.dtype, spec.device) for spec in like))
        if any(map(_is_nonzero, picked(probed, hidden))):
            raise tape.refusal("reads that as a constant")
    extras.clear()
    return outputs[len(spots) :], lambda seeds: pullback(picked(seeds, spots))


def _is_nonzero(value: Value) -> bool:
    """Under jit the first call has to tell. Zero times an infinite slope is no evidence."""
    while isinstance(value, Tracer) and value.parts():
        value = value.parts()[0]
    if isinstance(value, Tracer):
        with changed_mode(trace=None, observer=None), np.errstate(all="ignore"):
            value = example_of(value)
    return bool((np.abs(to_host(value, "a rule")) > 0).any())


class _Batched(Rules):
    def __init__(self, inner: Rules) -> None:
        self._inner = inner
        self.name, self.roots, self.key = inner.name, inner.roots, inner.key
        self._has_forward: bool = getattr(
            inner, "_has_forward", type(inner).forward is not Rules.forward
        )

    def primal(self, *values: Value) -> Sequence[Value]:
        return list(map(own_copy, map_present(self._inner.primal, values)))

    def forward(
        self, values: Sequence[Value], wanted: Sequence[int]
    ) -> tuple[Sequence[Value], Sequence[Value], Backward]:
        if not self._has_forward:  # The transposed rule would hold on to the batch level.
            return super().forward(values, wanted)
        found: list[Any] = []

        def example(*each: Value) -> list[Value]:
            results, saved, backward = self._inner.forward(each, wanted)
            found[:] = len(results), backward
            return [*results, *saved]

        outputs = map_present(example, values)
        count, backward = found

        def backward_all(g: Sequence[Value], saved: Sequence[Value]) -> Slopes:
            return map_present(lambda *v: backward(v[:count], v[count:]), [*g, *saved])

        return outputs[:count], outputs[count:], backward_all

    def push(
        self, values: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[Sequence[Value], Slopes]:
        def example(*each: Value) -> Slopes:
            results, slopes = self._inner.push(each[: len(values)], each[len(values) :])
            return [*results, *slopes]

        outputs = map_present(example, [*values, *tangents])
        return outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]


@contextmanager
def _revived(level: Level) -> Iterator[None]:
    """A backward rule may close over values of the tape whose backward pass calls it."""
    if level.alive:
        yield
        return
    level.alive = True
    try:
        yield
    finally:
        level.alive = False


def _is_well_nested(value: Value) -> bool:
    if not isinstance(value, Tracer):
        return True
    inner = [part for part in value.parts() if isinstance(part, Tracer)]
    return all(part.level.rank < value.level.rank and _is_well_nested(part) for part in inner)


class _Custom(Primitive):
    """What the function closes over is differentiated through its body, beside the rules."""

    has_own_rules = True

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        rules = params["rules"]
        if any(map(is_tracked, args)):
            results = super().__call__(*args, rules=rules)
            if not all(map(_is_well_nested, results)):
                raise NotDifferentiableError(
                    f"{rules.name} closes over an array of a transform that began after the one "
                    "that differentiates its arguments. Pass that array as an argument."
                )
            return results
        if (trace := current_trace()) is None:
            return tuple(rules.primal(*args))
        if (trace.tracks_inputs or type(trace) is InnerTrace) and closes_over_tracers(rules.roots):
            trace.refuse(f"{rules.name} closes over a tracked array (pass it as an argument)")
        return self.in_graph(rules, args, rules.primal(*map(stop_gradient, args)))

    def in_graph(self, rules: Rules, args: Sequence[ValueLike], results: Sequence[Value]) -> Any:
        """`results`, which are constants to `args`, with `rules` for a later derivative."""
        values = [arg for arg in args if not is_python_scalar(arg)]
        return tuple(with_rule(rules.name, lambda *v: self(*v, rules=rules), values, results))

    def describe(self, params: Params) -> str:
        return params["rules"].name

    def on_tape(self, tape: Any, args: Sequence[Value], params: Params) -> Any:
        wanted = [position for position, arg in enumerate(args) if tape.owns(arg)]
        if params["rules"].key in tape.transposing:
            # The rule of a linear function calls it on the tangents, so its body has to serve.
            return tuple(params["rules"].primal(*args))
        results, saved, backward = params["rules"].forward(list(map(tape.primal, args)), wanted)
        like = likes(results)

        def pull(g: Slopes, *kept: Value) -> Slopes:
            with _revived(tape):
                found = list(map(tape.primal, backward(filled(g, like), kept)))
            for outer in filter(None, map(optional_tape, g)):
                if any(c is not None and optional_tape(c) is None for c in picked(found, wanted)):
                    raise outer.refusal("reads that as a constant")
            return [*found, *g]

        out = [own_copy(tape.primal(result)) for result in results]
        kept = [protect(tape.primal(value)) for value in saved]
        return tape.attach(self.describe(params), [*args, *results], out, pull, kept)

    def in_forward_mode(self, level: Any, args: Sequence[Value], params: Params) -> Any:
        results, slopes = params["rules"].push(*zip(*map(level.split, args)))
        return tuple(
            level.join(own_copy(primal), optional_total([captured, level.split(slope)[0]]))
            for (primal, captured), slope in zip(map(level.split, results), slopes)
        )

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return self(*batch_all(args, batched), rules=_Batched(params["rules"]))


def _never(*args: Value, **params: Any) -> Any:
    raise AssertionError("without a derivative, the function runs as it is")


custom = _Custom(
    "custom",
    _never,
    infer=_never,
    multiple=True,
    traits=ARRAY_FUNCTION.but(linear=Linearity.OF_RULES),
)
