"""Integrals within integrals: ``dblquad``, ``tplquad`` and ``nquad``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate

from arraygrad._core.value import Slopes, Value, computed
from arraygrad._follow.running import call_followed
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._functions import handed, staged
from arraygrad._scipy._solving import Call, derived, in_double, solver
from arraygrad._scipy.integrate.integrals import Integral, Quadrature
from arraygrad._scipy.integrate.jumps import jump_refusal, may_jump
from arraygrad._scipy.integrate.quadrature import as_number, between, tolerance
from arraygrad._transforms.flat import present
from arraygrad._transforms.solving.attached import Equivalent, Values
from arraygrad._transforms.solving.callbacks import Callback
from arraygrad._transforms.solving.paths import Derived

_DEFAULT = 1.49e-8


#: The two limits of an integral, from the variables of the integrals around it and the parameters.
Limits = Callable[[Values, Values], Values]


class Nested(Equivalent):
    """Integrals within integrals, of `f` with the innermost variable first.

    Its parameters begin with those of `f`.
    """

    def __init__(
        self,
        name: str,
        f: Callback,
        integrand: Callable[[Values, Values], Value],
        limits: Sequence[Limits],
        hows: Sequence[tuple[Quadrature, Any]],
        like: Any,
        *,
        branches: bool,
    ) -> None:
        super().__init__(name, lambda *params: self._inner(len(limits), (), params))
        self._f, self._integrand, self._limits, self._hows = f, integrand, limits, hows
        self._like, self._branches = [np.zeros(like.shape, like.dtype)], branches
        self._integrals = [self._integral(depth) for depth in range(len(limits))]

    def _integral(self, depth: int) -> Integral:
        count = len(self._limits) - depth

        def function(*values: Value) -> list[Value]:
            return self._inner(depth, values[:count], values[count:])

        return Integral(
            self.name, Derived(function, 1, branches=self._branches), self._hows[depth][0]
        )

    def _inner(self, depth: int, outer: Values, params: Values) -> list[Value]:
        if not depth:
            return [
                reshaped(
                    cast(self._integrand(outer, params), self._like[0].dtype), self._like[0].shape
                )
            ]
        ends = (
            cast(reshaped(end, ()), np.dtype(float))
            for end in self._limits[depth - 1](outer, params)
        )
        extra = self._hows[depth - 1][1]
        return self._integrals[depth - 1].value(self._like, *ends, extra, *outer, *params)

    def _require_smooth(self, moving: Sequence[int]) -> None:
        if may_jump(self._f, [self._f.count + k for k in moving]):
            raise jump_refusal(self.name, "or may jump", "Put the region into the limits.")

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        self._require_smooth(present(tangents))
        return super().push(out, args, tangents)

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        self._require_smooth(wanted)
        return super().pull(out, args, g, wanted)


def _how(call: Call, options: Any) -> tuple[Quadrature, Any]:
    if callable(options) or options.get("weight") is not None:
        call.refuse("with weights, or options that are functions", "Nest calls of quad instead.")
    absolute, relative = (tolerance(options.get(name, _DEFAULT)) for name in ("epsabs", "epsrel"))
    points = computed(in_double(options.get("points", ())), "the points of nquad")
    return Quadrature(absolute, relative, options.get("limit", 50)), points


def _nested(
    call: Call, ranges: Sequence[Any], options: Any, args: Sequence[Any], roots: Any
) -> Any:
    """Each of `ranges` is a function of the outer variables and `args`, and gives two limits."""
    point: list[Value] = []
    limits: list[Callback] = []
    for function in ranges[::-1]:

        def ends(*given: Any, function: Any = function, count: int = len(point)) -> Any:
            return call_followed(list, call_followed(function, *given[:count], *given[count + 1 :]))

        limits.insert(0, staged(call, ends, point, [roots, *args], has_parts=True))
        a, b = (reshaped(in_double(end), ()) for end in limits[0](*point, *limits[0].captured))
        point.insert(0, between(a, b))
    f = staged(call, call.func, point, args)
    hows = [
        _how(call, each)
        for each in ([options] * len(ranges) if isinstance(options, dict) else options)
    ]
    result, *rest = call.instead(integrate.nquad, keep=["full_output"]).result(
        func=handed(f, as_number), ranges=list(map(handed, limits)), opts=options
    )
    params, parts = f.seal(), []
    count = len(params)
    for callback in limits:
        captured = callback.seal()
        parts.append(slice(len(params), len(params) + len(captured)))
        params += captured

    def limit(callback: Callback, part: slice) -> Limits:
        return lambda outer, given: callback(*outer, *given[part])

    derivative = Nested(
        call.name,
        f,
        lambda outer, given: f(*outer, *given[:count])[0],
        list(map(limit, limits, parts)),
        hows,
        np.float64(0),
        branches=any(callback.branches for callback in (f, *limits)),
    )
    return derived(derivative, [result], params)[0], *rest


def _evaluated(limit: Any, *outer: Any) -> Any:
    return call_followed(limit, *outer) if callable(limit) else limit


@solver(integrate.nquad)
def _nquad(call: Call) -> Any:
    ranges = [lambda *given, each=each: _evaluated(each, *given) for each in call.ranges]
    return _nested(call, ranges, call.opts or {}, tuple(call.args or ()), call.ranges)


@solver(integrate.dblquad, integrate.tplquad)
def _iterated(call: Call) -> Any:
    pairs = [(call.a, call.b), (call.gfun, call.hfun)]
    pairs += [(call.qfun, call.rfun)] if hasattr(call, "qfun") else []
    # These functions take the outer variables in the other order, and no further arguments.
    ranges = [
        lambda *given, pair=pair, count=count: [
            _evaluated(end, *given[:count][::-1]) for end in pair
        ]
        for count, pair in enumerate(pairs)
    ]
    options = {"epsabs": call.epsabs, "epsrel": call.epsrel}
    return _nested(call, ranges[::-1], options, tuple(call.args), pairs)
