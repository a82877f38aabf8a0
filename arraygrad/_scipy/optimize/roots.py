"""Root finders: of one equation, of many separate ones, and of a system."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from arraygrad._core.value import Value, stop_gradient
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._functions import as_tuple, handed, helper, staged, watcher
from arraygrad._scipy._results import with_fields
from arraygrad._scipy._solving import Call, floating, on_cpu, solver
from arraygrad._transforms.solving.callbacks import Callback
from arraygrad._transforms.solving.host import in_form_of
from arraygrad._transforms.solving.roots import attach_root, attach_separate_roots


def first_guess(given: Any) -> Value:
    """In double precision, as SciPy's solvers take it."""
    (x,) = floating(given)
    return stop_gradient(cast(x, np.promote_types(x.dtype, float)))


def separate_root(call: Call, f: Callback, x: Any, success: Any, start: Value) -> tuple[Any, Any]:
    """The root for the user, and the values that it depends on."""
    root = on_cpu(x)
    f.visit(root)
    params, verdict = f.seal(), (on_cpu(success), start)

    def residual(x: Value, *rest: Value) -> Value:
        return f(reshaped(x, start.shape), *rest)[0]

    return in_form_of(x, attach_separate_roots(call.name, residual, root, params, verdict)), params


def _with_report(call: Call, f: Callback, found: Any, start: Value) -> tuple[Any, Any]:
    root, params = separate_root(call, f, found["root"], found["converged"], start)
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
    root = separate_root(call, f, found[0], found[1], start)[0]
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
