"""``scipy.optimize.elementwise``: a root, a minimum or a bracket for each element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import elementwise

from arraygrad._array.array import wrap
from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Value, is_tracked, stop_gradient
from arraygrad._follow import callees
from arraygrad._ops.fitting import cast, expand, zeros_like
from arraygrad._scipy._functions import handed, staged, watcher
from arraygrad._scipy._results import with_fields
from arraygrad._scipy._solving import Call, derived, floating, on_cpu, solver
from arraygrad._scipy.optimize.roots import separate_root
from arraygrad._transforms.flat import filled, likes
from arraygrad._transforms.solving.attached import Equivalent
from arraygrad._transforms.solving.callbacks import Callback
from arraygrad._transforms.solving.host import in_form_of
from arraygrad._transforms.solving.roots import attach_separate_roots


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
    root, params = separate_root(call, f, found["x"], found["success"], start)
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
