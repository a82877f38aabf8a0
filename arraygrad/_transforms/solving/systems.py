"""The solution of a linear system of any structure. Its derivatives reuse the factorisation."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._core import pins
from arraygrad._core.primitive import Primitive, Rule, like_first
from arraygrad._core.traits import ARRAY_FUNCTION, IN_FIRST
from arraygrad._core.value import Params, Slopes, Value, device_of
from arraygrad._devices.base import Device
from arraygrad._ops.batch_axes import batch_all, batch_size
from arraygrad._ops.fitting import cast, optional_total, zeros_like
from arraygrad._ops.shapes import move_axis, reshaped, to_device
from arraygrad._transforms.flat import present
from arraygrad._transforms.solving.attached import Derivative, Values, pulled
from arraygrad._transforms.solving.host import on_host

#: From a right side, and whether to use the transpose, to a new array. Nothing is conjugated.
Solver: TypeAlias = Callable[[Any, bool], Any]


class System:
    """A square linear map that depends on some values, its parameters."""

    name: str
    #: Whether it acts on each column of a matrix alike, however many there are.
    takes_columns = True
    #: Whether `factor` costs more than telling that the parameters are as before.
    keeps_factors = True
    _kept: tuple[Any, Solver] | None = None

    def apply(self, x: Value, *params: Value) -> Value:
        raise NotImplementedError

    def factor(self, *params: Any) -> Solver:
        """The solver for these arrays. It must not keep them, since their memory may be reused."""
        raise NotImplementedError

    def pull(self, y: Value, x: Value, params: Values, wanted: Sequence[int]) -> Slopes:
        """The cotangents of the parameters, given the cotangent `y` of ``apply(x)``."""
        return pulled(lambda *p: [cast(self.apply(x, *p), y.dtype)], params, [y], wanted)

    def apply_transposed(self, y: Value, *params: Value) -> Value:
        found = pulled(lambda x: [self.apply(x, *params)], [zeros_like(y)], [y], [0])[0]
        return zeros_like(y) if found is None else found

    def solver(self, *params: Any) -> Solver:
        if not self.keeps_factors:
            return self.factor(*params)
        key, kept = [pins.fingerprint(np.asarray(param)) for param in params], self._kept
        if kept is None or kept[0] != key:
            self._kept = None
            kept = self._kept = key, self.factor(*params)
        return kept[1]

    def run(self, b: Value, params: Values, transposed: bool, is_slope: bool) -> Value:
        """The solution for values that are no tracers. By default it is found on the host."""
        rhs = on_host(b)
        if is_slope and not rhs.any():  # Whatever is wrong with the system, nothing asks for it.
            return zeros_like(b)
        x = self.solver(*map(on_host, params))(rhs, transposed)
        return to_device(np.asarray(x, b.dtype).reshape(b.shape), device_of(b))

    def __repr__(self) -> str:
        return self.name


class _Stacked(System):
    """A system for each position on a first axis, which the `batched` parameters have too."""

    takes_columns = False

    def __init__(self, inner: System, batched: Sequence[bool], size: int) -> None:
        self.name, self._inner, self._batched = inner.name, inner, batched
        self._each = [copy.copy(inner) if any(batched) else inner for _ in range(size)]

    def apply(self, x: Value, *params: Value) -> Value:
        return map_batch(lambda *v: [self._inner.apply(*v)], [x, *params], [True, *self._batched])[
            0
        ]

    def run(self, b: Value, params: Values, transposed: bool, is_slope: bool) -> Value:
        rhs, arrays = on_host(b), list(map(on_host, params))
        x = np.empty(b.shape, b.dtype)
        for k, system in enumerate(self._each):
            own = [array[k] if flag else array for array, flag in zip(arrays, self._batched)]
            x[k] = system.run(rhs[k], own, transposed, is_slope)
        return to_device(x, device_of(b))


def _solve_for_slope(system: System, t: Value, params: Values, transposed: bool) -> Value:
    return solve(system, t, *params, transposed=transposed, is_slope=True)


def _push(
    system: System, x: Value, params: Values, tangents: Slopes, transposed: bool
) -> Value | None:
    """The tangent of the solution `x`, from those of the right side and the parameters."""
    terms = [tangents[0]]
    if present(tangents[1:]):
        apply = system.apply_transposed if transposed else system.apply
        moved = push_forward(lambda *p: [apply(x, *p)], params, tangents[1:], system.name)[1][0]
        terms.append(None if moved is None else -moved)
    rhs = optional_total([None if term is None else cast(term, x.dtype) for term in terms])
    return None if rhs is None else _solve_for_slope(system, rhs, params, transposed)


def _pull(
    g: Value, out: Value, *rest: Value, system: System, transposed: bool, wanted: Sequence[bool]
) -> Slopes:
    adjoint = _solve_for_slope(system, g, rest, not transposed)
    moving = [k for k, flag in enumerate(wanted[1:]) if flag]
    if not moving:
        return [adjoint, *[None] * len(rest)]
    y, x = (-out, adjoint) if transposed else (-adjoint, out)
    return [adjoint, *system.pull(y, x, rest, moving)]


class _Solved(Primitive):
    _joint = Rule(_pull, rest_from=1)
    _single = Rule(lambda g, *, system, transposed: _solve_for_slope(system, g, (), not transposed))

    def run_on(self, device: Device, args: Values, params: Params) -> Any:
        return self.numpy(*args, **params)

    def result_device(self, device: Device, params: Params) -> Device:
        return params["device"]

    def describe(self, params: Params) -> str:
        return params["system"].name

    def jvp(self, tangents: Slopes, args: Values, out: Any, params: Params) -> Any:
        return _push(params["system"], out, args[1:], tangents, params["transposed"])

    def pullback(self, position: int, args: Values, params: Params) -> Rule | None:
        return self._single

    def joint_pullback(self, wanted: tuple[bool, ...], params: Params) -> Rule | None:
        return self._joint

    def batch(self, args: Values, batched: Sequence[bool], params: Params) -> Any:
        system, size = params["system"], batch_size(args, batched)
        if system.takes_columns and not any(batched[1:]):
            height, width = args[0].shape[1:]
            columns = reshaped(move_axis(args[0], 0, 1), (height, size * width))
            x = self(columns, *args[1:], **params)
            return move_axis(reshaped(x, (height, size, width)), 1, 0)
        stacked = _Stacked(system, batched[1:], size)
        return self(batch_all(args, batched)[0], *args[1:], **{**params, "system": stacked})


_solved = _Solved(
    "solved",
    lambda b, *rest, system, transposed, is_slope, device: system.run(
        b, rest, transposed, is_slope
    ),
    infer=like_first,
    traits=ARRAY_FUNCTION.but(linear=IN_FIRST),
)


def solve(
    system: System, b: Value, *params: Value, transposed: bool = False, is_slope: bool = False
) -> Value:
    """The `x` that `system` maps to `b`, in the dtype and on the device of `b`.

    A vector is taken as one column. If `b` is a tangent or cotangent and all zero, the system
    is not looked at.
    """
    rhs = reshaped(b, (b.size, 1)) if system.takes_columns and b.ndim < 2 else b
    x = _solved(
        rhs, *params, system=system, transposed=transposed, is_slope=is_slope, device=device_of(b)
    )
    return reshaped(x, b.shape)


class Solution(Derivative):
    """Of a solution that was found in another way. The arguments are those of `solve`."""

    def __init__(self, system: System) -> None:
        self.name, self._system = system.name, system

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return [_push(self._system, out[0], args[1:], tangents, False)]

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        assert g[0] is not None
        flags = [k in wanted for k in range(len(args))]
        return _pull(g[0], out[0], *args[1:], system=self._system, transposed=False, wanted=flags)
