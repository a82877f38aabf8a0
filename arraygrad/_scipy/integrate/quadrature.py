"""``quad`` and its kin, in one dimension and in several."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate

from arraygrad._array.array import wrap
from arraygrad._autograd.batching import map_batch
from arraygrad._core.value import Slopes, Tracer, Value, computed, device_of, stop_gradient
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow import callees
from arraygrad._follow.running import call_followed
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.logic import isfinite
from arraygrad._ops.shapes import reshaped, to_device
from arraygrad._scipy._functions import as_tuple, handed, runs_now, staged, watcher
from arraygrad._scipy._results import with_fields
from arraygrad._scipy._solving import Argument, Call, derived, on_cpu, solver
from arraygrad._scipy.integrate.integrals import Integral, Quadrature
from arraygrad._scipy.integrate.jumps import jump_refusal, may_jump
from arraygrad._transforms.flat import present
from arraygrad._transforms.solving.attached import Equivalent, Values
from arraygrad._transforms.solving.callbacks import Callback, value_of
from arraygrad._transforms.solving.guarding import only_if
from arraygrad._transforms.solving.paths import Derived

_NO_POINTS = np.zeros(0)
_DEFAULT = 1.49e-8


def _real(given: Any) -> Value:
    return cast(on_cpu(given), np.dtype(float))


def _number(given: Any) -> float:
    return float(computed(on_cpu(given), "a solver's tolerance"))


def _between(a: Value, b: Value) -> Value:
    """A point inside, though not the very middle, where an integrand is often singular."""
    a, b = stop_gradient(a), stop_gradient(b)
    with np.errstate(all="ignore"):
        one_sided = where(isfinite(a), a + where(b > a, 1.0, -1.0), b + where(b > a, -1.0, 1.0))
        point = where(isfinite(a) & isfinite(b), a + 0.43 * (b - a), one_sided)
        return where(isfinite(point), point, 0.43)


def _over_line(
    call: Call, f: Callback, how: Quadrature, result: Any, limits: Values, extra: Any
) -> Any:
    for end in limits:
        if isinstance(end, Tracer):
            with contextlib.suppress(ArithmeticError, ValueError):  # It may be singular there.
                f.visit(stop_gradient(end))
    args = [*limits, _NO_POINTS if extra is None else _real(extra), *f.seal()]
    return derived(Integral(call.name, f, how), [result], args)[0]


@solver(integrate.quad)
def _quad(call: Call) -> Any:
    a, b = (reshaped(_real(end), ()) for end in (call.a, call.b))
    f = staged(call, call.func, [_between(a, b)], as_tuple(call.args))
    result, *rest = call.result(
        func=handed(f, _as_number), a=a, b=b, args=(), varies=bool(call.full_output)
    )
    how = Quadrature(_number(call.epsabs), _number(call.epsrel), call.limit, call.weight)
    extra = call.points if call.weight is None else call.wvar
    return _over_line(call, f, how, result, [a, b], extra), *rest


def _as_number(function: Any) -> Any:
    return lambda *args: function(*args).item()


@solver(integrate.quad_vec)
def _quad_vec(call: Call) -> Any:
    a, b = (reshaped(_real(end), ()) for end in (call.a, call.b))
    f = staged(call, call.f, [_between(a, b)], as_tuple(call.args))
    result, *rest = call.result(f=handed(f), a=a, b=b, args=(), workers=1)
    how = Quadrature(_number(call.epsabs), _number(call.epsrel))
    return _over_line(call, f, how, result, [a, b], call.points), *rest


#: The two limits of an integral, from the variables of the integrals around it and the parameters.
_Limits = Callable[[Values, Values], Values]


class _Nested(Equivalent):
    """Integrals within integrals, of `f` with the innermost variable first.

    Its parameters begin with those of `f`.
    """

    def __init__(
        self,
        name: str,
        f: Callback,
        integrand: Callable[[Values, Values], Value],
        limits: Sequence[_Limits],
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
    absolute, relative = (_number(options.get(name, _DEFAULT)) for name in ("epsabs", "epsrel"))
    points = computed(_real(options.get("points", ())), "the points of nquad")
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
        a, b = (reshaped(_real(end), ()) for end in limits[0](*point, *limits[0].captured))
        point.insert(0, _between(a, b))
    f = staged(call, call.func, point, args)
    hows = [
        _how(call, each)
        for each in ([options] * len(ranges) if isinstance(options, dict) else options)
    ]
    result, *rest = call.instead(integrate.nquad, keep=["full_output"]).result(
        func=handed(f, _as_number), ranges=list(map(handed, limits)), opts=options
    )
    params, parts = f.seal(), []
    count = len(params)
    for callback in limits:
        captured = callback.seal()
        parts.append(slice(len(params), len(params) + len(captured)))
        params += captured

    def limit(callback: Callback, part: slice) -> _Limits:
        return lambda outer, given: callback(*outer, *given[part])

    derivative = _Nested(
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


def _on_rows(f: Callback, flatten: Callable[..., tuple[list[Any], Any]]) -> Argument:
    """`f`, traced for one point, for any number. `flatten` gives them as rows, and their shape."""

    def make(*params: Any) -> Any:
        numeric = f.for_solver(params, has_effects=False)

        def function(*given: Any) -> Any:
            rows, shape = flatten(*given)
            if f.branches or not len(rows[0]):
                found = np.array([numeric(*row)[0] for row in zip(*rows)])
            else:
                found = np.array(
                    map_batch(lambda *v: f(*v, *f.running), rows, [True] * len(rows))[0]
                )
            return found.reshape(shape + f.results[0].shape[1:])

        return function

    return Argument(make, f.captured)


def _converged(name: str, success: Any, values: Values) -> list[Value]:
    message = f"{name} did not converge, so its result has no derivative. Loosen the tolerances."
    return only_if(on_cpu(success), message, values)


@solver(integrate.tanhsinh)
def _tanhsinh(call: Call) -> Any:
    if call.log or call.preserve_shape:
        return callees.twin(call.function)(**call.given_besides())
    args = tuple(call.args) if np.iterable(call.args) else (call.args,)
    given = [_real(call.a), _real(call.b), *map(on_cpu, args)]
    shape = np.broadcast_shapes(*(value.shape for value in given))
    flat = [reshaped(expand(value, shape), (math.prod(shape),)) for value in given]
    a, b, *first = (take_slice(value, 0, slice(1)) for value in flat)
    f = staged(call, call.f, [_between(a, b), *first])
    dtypes = [value.dtype for value in (a, *first)]

    def flatten(*arrays: Any) -> tuple[list[Any], Any]:
        arrays = np.broadcast_arrays(*arrays)
        rows = [
            (x if d.kind == "c" else x.real).astype(d).reshape(-1, 1)
            for x, d in zip(arrays, dtypes)
        ]
        return rows, arrays[0].shape

    found = call.result(
        f=_on_rows(f, flatten), args=tuple(given[2:]), callback=watcher(call, call.callback)
    )
    captured, count = f.seal(), len(flat)

    def integrand(t: Value, *rest: Value) -> list[Value]:
        rows = (reshaped(value, (1,)) for value in (t, *rest[: count - 2]))
        return [reshaped(f(*rows, *rest[count - 2 :])[0], ())]

    how = Quadrature(_number(call.atol or 1e-14), _number(call.rtol or 1e-11))
    integral = Integral(call.name, Derived(integrand, 1, branches=f.branches), how)
    like = [np.zeros((), on_cpu(found["integral"]).dtype)]

    def equivalent(*values: Value) -> list[Value]:
        def one(a: Value, b: Value, *rest: Value) -> list[Value]:
            return integral.value(like, a, b, _NO_POINTS, *rest, *values[count:])

        if not shape:
            return one(*(reshaped(value, ()) for value in values[:count]))
        return map_batch(one, values[:count], [True] * count)

    params = [*flat, *captured]
    derivative = Equivalent(call.name, equivalent)
    makers = {"integral": lambda: derived(derivative, [found["integral"]], params)[0]}
    return with_fields(call.name, found, makers, params, constants=["error"])


@solver(integrate.cubature)
def _cubature(call: Call) -> Any:
    a, b = _real(call.a), _real(call.b)
    if a.ndim != 1 or a.shape != b.shape or not a.size:
        return call.let_scipy_object(a=a, b=b)
    size = a.size
    f = staged(call, call.f, [reshaped(_between(a, b), (1, size))], tuple(call.args))
    keeps_regions = runs_now()
    kinds: list[Any] = []

    def as_fields(result: Any) -> dict[str, Any]:
        kinds[:] = [type(result)]
        regions = result.regions if keeps_regions else object()
        return {**vars(result), "regions": regions, "status": result.status == "converged"}

    rows = _on_rows(f, lambda x: ([np.asarray(x, float)[:, None]], x.shape[:1]))
    found = call.result(f=rows, a=a, b=b, args=(), workers=1, then=as_fields)
    params = f.seal()
    count, estimate = len(params), found["estimate"]

    def limit(axis: int) -> _Limits:
        return lambda outer, given: [take_slice(end, 0, axis) for end in given[count:]]

    derivative = _Nested(
        call.name,
        f,
        lambda outer, given: f(reshaped(stack(*outer, axis=0), (1, size)), *given[:count])[0],
        list(map(limit, range(size))),
        [(Quadrature(max(_number(call.atol), 1e-14), _number(call.rtol)), _NO_POINTS)] * size,
        on_cpu(estimate),
        branches=f.branches,
    )
    args = _converged(call.name, found["status"], [*params, a, b])
    (estimate,) = derived(derivative, [estimate], args)
    device = device_of(value_of(call.a))  # SciPy answers in the namespace of the limits.
    found["estimate"] = estimate if device is CPU else wrap(to_device(value_of(estimate), device))
    found["status"] = "converged" if found["status"] else "not_converged"
    return kinds[0](**found)
