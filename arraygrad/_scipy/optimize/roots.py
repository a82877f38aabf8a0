"""Root finders: of one equation, of many separate ones, and of a system."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.optimize import elementwise

from arraygrad._array.array import wrap
from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Value, is_tracked, stop_gradient
from arraygrad._follow import callees
from arraygrad._ops.fitting import cast, expand, zeros_like
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._functions import as_tuple, handed, helper, staged, watcher
from arraygrad._scipy._results import with_fields
from arraygrad._scipy._solving import Call, derived, floating, on_cpu, solver
from arraygrad._transforms.flat import filled, likes
from arraygrad._transforms.solving.attached import Equivalent
from arraygrad._transforms.solving.callbacks import Callback
from arraygrad._transforms.solving.host import in_form_of
from arraygrad._transforms.solving.roots import attach_root, attach_separate_roots


def first_guess(given: Any) -> Value:
    """In double precision, as SciPy's solvers take it."""
    (x,) = floating(given)
    return stop_gradient(cast(x, np.promote_types(x.dtype, float)))


def _separate_root(call: Call, f: Callback, x: Any, success: Any, start: Value) -> tuple[Any, Any]:
    """The root for the user, and the values that it depends on."""
    root = on_cpu(x)
    f.visit(root)
    params, verdict = f.seal(), (on_cpu(success), start)

    def residual(x: Value, *rest: Value) -> Value:
        return f(reshaped(x, start.shape), *rest)[0]

    return in_form_of(x, attach_separate_roots(call.name, residual, root, params, verdict)), params


def _with_report(call: Call, f: Callback, found: Any, start: Value) -> tuple[Any, Any]:
    root, params = _separate_root(call, f, found["root"], found["converged"], start)
    return root, with_fields(call.name, found, {"root": lambda: root}, params)


@solver(optimize.bisect, optimize.brenth, optimize.brentq, optimize.ridder, optimize.toms748)
def _bracketed(call: Call) -> Any:
    start = reshaped(first_guess(call.a), ())
    f = staged(call, call.f, [start], as_tuple(call.args))
    _, found = call.result(f=handed(f), args=(), full_output=True)
    root, report = _with_report(call, f, found, start)
    return (root, report) if call.full_output else root


def _complex_if_needed(make: Callable[[Value], Callback], start: Value) -> tuple[Callback, Value]:
    """Iteration from a real guess goes on with complex numbers if the function returns such."""
    f = make(start)
    if f.results[0].dtype.kind != "c" or start.dtype.kind == "c":
        return f, start
    start = cast(start, np.dtype(complex))
    return make(start), start


def _slopes(call: Call, start: Value, args: Sequence[Any]) -> dict[str, Any]:
    return {
        name: helper(call, getattr(call, name), [start], args) for name in ("fprime", "fprime2")
    }


@solver(optimize.newton)
def _newton(call: Call) -> Any:
    args = tuple(call.args)
    f, start = _complex_if_needed(
        lambda x: staged(call, call.func, [x], args), first_guess(call.x0)
    )
    found = call.result(
        func=handed(f), args=(), full_output=True, then=tuple, **_slopes(call, start, args)
    )
    if start.size == 1:
        root, report = _with_report(call, f, found[1], start)
        return (root, report) if call.full_output else root
    root = _separate_root(call, f, found[0], found[1], start)[0]
    return _ManyRoots(root, *found[1:]) if call.full_output else root


class _ManyRoots(NamedTuple):
    root: Any
    converged: Any
    zero_der: Any


@solver(optimize.root_scalar)
def _root_scalar(call: Call) -> Any:
    if call.x0 is None and call.bracket is None:
        return call.let_scipy_object()
    args = as_tuple(call.args)
    has_parts = any(slope is True for slope in (call.fprime, call.fprime2))
    f, start = _complex_if_needed(
        lambda x: staged(call, call.f, [x], args, has_parts=has_parts),
        first_guess(call.x0 if call.bracket is None else call.bracket[0]),
    )
    found = call.result(f=handed(f), args=(), **_slopes(call, start, args))
    return _with_report(call, f, found, start)[1]


def _system_root(
    call: Call, f: Callback, x: Any, success: Any, start: Value, residual: Any = None
) -> tuple[Any, list[Value]]:
    """The root for the user, and the values that it depends on."""
    f.visit(reshaped(on_cpu(x), start.shape))
    params, verdict = f.seal(), (on_cpu(success), start)

    def equations(x: Value, *rest: Value) -> list[Value]:
        image = f(reshaped(x, start.shape), *rest)[0]
        return [image if residual is None else residual(x, image)]

    (root,) = attach_root(call.name, equations, [on_cpu(x)], params, verdict=verdict)
    return in_form_of(x, root), params


@solver(optimize.fsolve)
def _fsolve(call: Call) -> Any:
    start, args = first_guess(call.x0), as_tuple(call.args)
    start = reshaped(start, (start.size,))
    f = staged(call, call.func, [start], args)
    warns = not call.full_output

    def reported(found: Any) -> Any:
        if warns and found[2] == 0:
            raise TypeError(found[3])
        if warns and found[2] != 1:
            warnings.warn(found[3], RuntimeWarning, stacklevel=2)
        return found

    slopes = helper(call, call.fprime, [start], args)
    found = call.result(func=handed(f), args=(), fprime=slopes, full_output=True, then=reported)
    root, params = _system_root(call, f, found[0], on_cpu(found[2]) == 1, start)
    if not call.full_output:
        return root
    # The residual stays zero, however the parameters move.
    return root, with_fields(call.name, found[1], {}, params, constants=["fvec"]), *found[2:]


@solver(optimize.root)
def _root(call: Call) -> Any:
    start, args = first_guess(call.x0), as_tuple(call.args)
    if call.method.lower() in ("hybr", "lm"):
        start = reshaped(start, (start.size,))
    has_parts = call.jac is not None and not callable(call.jac) and bool(call.jac)
    f = staged(call, call.fun, [start], args, has_parts=has_parts)
    if f.results[0].size != start.size:
        call.refuse("for more equations than unknowns", "Use scipy.optimize.least_squares.")
    found = call.result(
        fun=handed(f),
        args=(),
        jac=helper(call, call.jac, [start], args),
        callback=watcher(call, call.callback),
    )
    root, params = _system_root(call, f, found["x"], found["success"], start)
    return with_fields(call.name, found, {"x": lambda: root}, params, constants=["fun"])


@solver(
    optimize.anderson, optimize.broyden1, optimize.broyden2, optimize.diagbroyden,
    optimize.excitingmixing, optimize.linearmixing, optimize.newton_krylov,
)  # fmt: skip
def _large_system(call: Call) -> Any:
    start = first_guess(call.xin)
    f = staged(call, call.F, [start])
    x = call.result(F=handed(f), callback=watcher(call, call.callback))
    return _system_root(call, f, x, call.iter is None, start)[0]


@solver(optimize.fixed_point)
def _fixed_point(call: Call) -> Any:
    start = first_guess(call.x0)
    f = staged(call, call.func, [start], tuple(call.args))
    x = call.result(func=handed(f), args=())
    return _system_root(call, f, x, True, start, lambda x, image: reshaped(image, x.shape) - x)[0]


def _on_all_elements(call: Call, guesses: Sequence[Any]) -> tuple[Callback, Value, dict[str, Any]]:
    """The function of an elementwise solver, a point for it, and the arguments for SciPy.

    SciPy asks for the unfinished elements only. Their positions stand in for the user's `args`, so
    that one graph for all the elements serves.
    """
    args = tuple(call.args) if np.iterable(call.args) else (call.args,)
    values = list(map(on_cpu, args))
    points = floating(*guesses)
    shape = np.broadcast_shapes(*(value.shape for value in (*points, *values)))
    dtype = np.result_type(points[0].dtype, *(v.dtype for v in values if v.ndim))
    start = stop_gradient(expand(cast(points[0], dtype), shape))
    f = staged(call, call.f, [start], [wrap(expand(value, shape)) for value in values])

    def on_some(function: Any) -> Any:
        whole = np.full(shape, np.nan, dtype)

        def part(x: Any, positions: Any) -> Any:
            places = np.ravel(positions).astype(np.intp)
            if x.size > whole.size or len(np.unique(places)) < len(places):
                return np.reshape([part(*one) for one in zip(np.ravel(x), places)], x.shape)
            whole.flat[places] = np.ravel(x)
            with np.errstate(all="ignore"):
                return np.reshape(np.ravel(function(whole[()]))[places], np.shape(x))

        return part

    positions = np.arange(start.size, dtype=np.int32).reshape(shape)
    return f, start, {"f": handed(f, on_some), "args": (positions,)}


@solver(elementwise.find_root)
def _find_root(call: Call) -> Any:
    f, start, changes = _on_all_elements(call, call.init)
    found = call.result(callback=watcher(call, call.callback), **changes)
    root, params = _separate_root(call, f, found["x"], found["success"], start)
    return with_fields(call.name, found, {"x": lambda: root}, params, constants=["f_x"])


@solver(elementwise.find_minimum)
def _find_minimum(call: Call) -> Any:
    f, start, changes = _on_all_elements(call, call.init)
    found = call.result(callback=watcher(call, call.callback), **changes)
    f.visit(found["x"])
    params = f.seal()

    def slope(x: Value, *rest: Value) -> Value:
        return filled(push_forward(lambda v: f(v, *rest), [x], [zeros_like(x) + 1])[1], likes([x]))[
            0
        ]

    x = attach_separate_roots(
        call.name, slope, on_cpu(found["x"]), params, (on_cpu(found["success"]), start)
    )
    makers = {
        "x": lambda: in_form_of(found["x"], x),
        "f_x": lambda: derived(Equivalent(call.name, f), [found["f_x"]], [x, *params])[0],
    }
    return with_fields(call.name, found, makers, params)


@solver(elementwise.bracket_root, elementwise.bracket_minimum)
def _bracket(call: Call) -> Any:
    """A bracket moves with the places that the search starts from, and not with the function."""
    names = "xm0", "xl0", "xr0", "xmin", "xmax", "factor"
    given = [getattr(call, name, None) for name in names]
    starts = [x for x in given if x is not None]
    if any(is_tracked(on_cpu(x)) for x in starts):
        return callees.twin(call.function)(call.f, **call.given_besides("f"))
    f, _, changes = _on_all_elements(call, starts)
    found = call.result(**changes)
    ends = list(map(on_cpu, found["bracket"]))
    for end in ends:
        f.visit(end)
    params = f.seal()

    def at_ends() -> Any:
        pairs = zip(found["f_bracket"], ends)
        return tuple(derived(Equivalent(call.name, f), [y], [x, *params])[0] for y, x in pairs)

    return with_fields(call.name, found, {"f_bracket": at_ends}, params, constants=["bracket"])
