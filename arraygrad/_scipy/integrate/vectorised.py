"""``tanhsinh`` and ``cubature``, which call their function on many points at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from arraygrad._array.array import wrap
from arraygrad._autograd.batching import map_batch
from arraygrad._core.value import Value, device_of
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow import callees
from arraygrad._ops.fitting import expand
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import stack
from arraygrad._ops.shapes import reshaped, to_device
from arraygrad._scipy._functions import runs_now, staged, watcher
from arraygrad._scipy._results import with_fields
from arraygrad._scipy._solving import Argument, Call, derived, in_double, on_cpu, solver
from arraygrad._scipy.integrate.integrals import Integral, Quadrature
from arraygrad._scipy.integrate.nested import Limits, Nested
from arraygrad._scipy.integrate.quadrature import NO_POINTS, between, tolerance
from arraygrad._transforms.solving.attached import Equivalent, Values
from arraygrad._transforms.solving.callbacks import Callback, value_of
from arraygrad._transforms.solving.guarding import only_if
from arraygrad._transforms.solving.paths import Derived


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
    given = [in_double(call.a), in_double(call.b), *map(on_cpu, args)]
    shape = np.broadcast_shapes(*(value.shape for value in given))
    flat = [reshaped(expand(value, shape), (math.prod(shape),)) for value in given]
    a, b, *first = (take_slice(value, 0, slice(1)) for value in flat)
    f = staged(call, call.f, [between(a, b), *first])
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

    how = Quadrature(tolerance(call.atol or 1e-14), tolerance(call.rtol or 1e-11))
    integral = Integral(call.name, Derived(integrand, 1, branches=f.branches), how)
    like = [np.zeros((), on_cpu(found["integral"]).dtype)]

    def equivalent(*values: Value) -> list[Value]:
        def one(a: Value, b: Value, *rest: Value) -> list[Value]:
            return integral.value(like, a, b, NO_POINTS, *rest, *values[count:])

        if not shape:
            return one(*(reshaped(value, ()) for value in values[:count]))
        return map_batch(one, values[:count], [True] * count)

    params = [*flat, *captured]
    derivative = Equivalent(call.name, equivalent)
    makers = {"integral": lambda: derived(derivative, [found["integral"]], params)[0]}
    return with_fields(call.name, found, makers, params, constants=["error"])


@solver(integrate.cubature)
def _cubature(call: Call) -> Any:
    a, b = in_double(call.a), in_double(call.b)
    if a.ndim != 1 or a.shape != b.shape or not a.size:
        return call.let_scipy_object(a=a, b=b)
    size = a.size
    f = staged(call, call.f, [reshaped(between(a, b), (1, size))], tuple(call.args))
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

    def limit(axis: int) -> Limits:
        return lambda outer, given: [take_slice(end, 0, axis) for end in given[count:]]

    derivative = Nested(
        call.name,
        f,
        lambda outer, given: f(reshaped(stack(*outer, axis=0), (1, size)), *given[:count])[0],
        list(map(limit, range(size))),
        [(Quadrature(max(tolerance(call.atol), 1e-14), tolerance(call.rtol)), NO_POINTS)] * size,
        on_cpu(estimate),
        branches=f.branches,
    )
    args = _converged(call.name, found["status"], [*params, a, b])
    (estimate,) = derived(derivative, [estimate], args)
    device = device_of(value_of(call.a))  # SciPy answers in the namespace of the limits.
    found["estimate"] = estimate if device is CPU else wrap(to_device(value_of(estimate), device))
    found["status"] = "converged" if found["status"] else "not_converged"
    return kinds[0](**found)
