"""Giving a derivative to results that were computed out of sight."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from arraygrad._autograd.barrier import PassThrough
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._core.primitive import Primitive, Rule
from arraygrad._core.traits import Linearity
from arraygrad._core.value import Params, Slopes, Tracer, Value, device_of, stop_gradient
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops import reductions
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.fitting import cast, expand, zeros_like
from arraygrad._ops.shapes import copy, reshaped
from arraygrad._transforms.flat import Flat, map_present, picked, present, replaced

Values = Sequence[Value]


def pulled(function: Callable[..., Slopes], args: Values, g: Slopes, wanted: Sequence[int]) -> Any:
    """The cotangents of `args`, of which those at `wanted` move. Results may be None."""
    spots: list[int] = []

    def moved(*values: Value) -> list[Value]:
        results = function(*replaced(args, wanted, values))
        spots[:] = present(results)
        return picked(results, spots)

    pullback = linearize(moved, picked(args, wanted))[1]
    return replaced([None] * len(args), wanted, pullback(picked(g, spots), retain=False))


class Derivative:
    """How results `out` move with `args`. Its methods are differentiated for higher orders."""

    name: str

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        raise NotImplementedError

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        """A cotangent or None for each of `args`. By default, the transpose of `push`."""
        still = [zeros_like(arg) if k in wanted else None for k, arg in enumerate(args)]
        return pulled(lambda *tangents: self.push(out, args, tangents), still, g, wanted)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return self.name


class Tangents(Derivative):
    """A derivative that is given as the function `push`."""

    def __init__(self, name: str, push: Callable[[Values, Values, Slopes], Slopes]) -> None:
        self.name, self._push = name, push

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return self._push(out, args, tangents)


class Identity(Derivative):
    """Each result moves as the argument at its position does."""

    def __init__(self, name: str) -> None:
        self.name = name

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return tangents[: len(out)]

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        return [None if seed is None else copy(seed) for seed in g]


class Equivalent(Derivative):
    """That of another function with the same results, which runs only if it is asked for."""

    def __init__(self, name: str, function: Flat) -> None:
        self.name, self._function = name, function

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return push_forward(self._function, args, tangents, self.name)[1]

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        def like_out(*values: Value) -> list[Value]:
            return [_fitted(r, o) for r, o in zip(self._function(*values), out)]

        return pulled(like_out, args, g, wanted)


class OfPrimitive(Derivative):
    """That of a primitive with one operand, whose rules hold for these results too."""

    def __init__(self, primitive: Primitive, **params: Any) -> None:
        self.name, self._primitive, self._params = primitive.name, primitive, params

    def _packed(self, parts: Slopes) -> Any:
        return tuple(parts) if self._primitive.multiple else parts[0]

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        found = self._primitive.jvp(tangents, args, self._packed(out), self._params)
        return found if self._primitive.multiple else [found]

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        rule = self._primitive.pullback(0, args, self._params)
        return [
            None if rule is None else rule(self._packed(g), args, self._packed(out), self._params)
        ]


class Refusal(Derivative):
    """The results depend on the arguments in a way that is not known."""

    def __init__(self, name: str, advice: str = "") -> None:
        self.name, self._advice = name, advice

    def push(self, *given: Any) -> Slopes:
        raise NotDifferentiableError(
            f"a derivative reached {self.name}, which has none. {self._advice}"
            f"{' ' if self._advice else ''}To treat it as a constant, use ag.stop_gradient."
        )

    def pull(self, *given: Any) -> Slopes:
        return self.push()


class _Stacked(Derivative):
    def __init__(self, inner: Derivative, batched: Sequence[bool]) -> None:
        self.name, self._inner, self._batched = inner.name, inner, list(batched)

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        first, second = len(out), len(out) + len(args)
        return map_present(
            lambda *v: self._inner.push(v[:first], v[first:second], v[second:]),
            [*out, *args, *tangents],
            [True] * first + self._batched * 2,
        )

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        first, second = len(out), len(out) + len(args)
        found = map_present(
            lambda *v: self._inner.pull(v[:first], v[first:second], v[second:], wanted),
            [*out, *args, *g],
            [True] * first + self._batched + [True] * first,
        )
        return [
            c if c is None or is_own else reductions.sum(c, axes=(0,), keepdims=False)
            for c, is_own in zip(found, self._batched)
        ]


def _fitted(value: Value, like: Value) -> Value:
    value = cast(value, like.dtype)
    return reshaped(value, like.shape) if value.size == like.size else expand(value, like.shape)


def _pull(
    g: Slopes, out: Values, *rest: Value, derivative: Derivative, wanted: tuple[bool, ...]
) -> Slopes:
    moving = [k for k, flag in enumerate(wanted[len(out) :]) if flag]
    return [*[None] * len(out), *derivative.pull(out, rest, g, moving)]


class _Attached(PassThrough):
    def __init__(self) -> None:
        super().__init__("attached")
        self.traits = self.traits.but(linear=Linearity.OF_RULES)
        self.eager = lambda *values, count, **params: values[:count]

    def describe(self, params: Params) -> str:
        return params["derivative"].name

    def jvp(self, tangents: Slopes, args: Values, out: Any, params: Params) -> Any:
        count = params["count"]
        slopes = params["derivative"].push(out, args[count:], tangents[count:])
        return tuple(None if t is None else _fitted(t, o) for t, o in zip(slopes, out))

    def joint_pullback(self, wanted: tuple[bool, ...], params: Params) -> Rule | None:
        return Rule(_pull, rest_from=params["count"])

    def batch(self, args: Values, batched: Sequence[bool], params: Params) -> Any:
        count = params["count"]
        derivative = _Stacked(params["derivative"], batched[count:])
        results = batch_all(args, batched)[:count]
        return self(*results, *args[count:], **{**params, "derivative": derivative})


_attached = _Attached()


def attach(derivative: Derivative, results: Values, args: Values) -> list[Value]:
    """`results`, whose memory nothing else may write to, with `derivative` in `args`."""
    results = list(map(stop_gradient, results))
    if not any(isinstance(arg, Tracer) for arg in args):
        return results
    devices = tuple(map(device_of, results))
    return list(
        _attached(*results, *args, count=len(results), devices=devices, derivative=derivative)
    )
