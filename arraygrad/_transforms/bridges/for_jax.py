"""A routine as a primitive of JAX, whose derivatives and batches are that primitive again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from arraygrad._array.operands import array_operand
from arraygrad._devices.numpy_backend import CPU
from arraygrad._devices.registry import backend_named
from arraygrad._ops.shapes import to_device
from arraygrad._transforms.boundary import Function
from arraygrad._transforms.bridges.hosting import Beside, Site, returned
from arraygrad._transforms.bridges.routines import Call, Derivative, Routine, mapped, recorded
from arraygrad._transforms.flat import picked, replaced
from arraygrad._transforms.staging import stage

_BACKEND = backend_named("jax")


def _like(array: Any) -> Any:
    return jax.ShapeDtypeStruct(tuple(array.shape), jax.dtypes.canonicalize_dtype(array.dtype))


def _floating(arrays: Sequence[Any]) -> list[int]:
    return [k for k, array in enumerate(arrays) if jnp.issubdtype(array.dtype, jnp.inexact)]


def _are_concrete(arrays: Sequence[Any]) -> bool:
    return not any(map(_BACKEND.is_staged, arrays))


def _returned(results: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    home = _BACKEND.device_of(arrays[0]) if arrays else _BACKEND.default_device()
    return [returned(result, home) for result in results]


@dataclass(frozen=True, eq=False, repr=False)
class _Step:
    routine: Routine
    site: Site
    #: The shapes and dtypes of the results, or what finds them from the arguments.
    like: Sequence[Any] | Callable[[Sequence[Any]], Sequence[Any]] | None
    #: If it is that derivative's pushforward, whose transpose it then knows.
    derivative: Derivative | None = None
    #: That transpose for the very run that was recorded.
    pullback: Routine | None = None

    def __repr__(self) -> str:
        return "arraygrad"

    def results_like(self, arrays: Sequence[Any]) -> Any:
        return self.like(arrays) if callable(self.like) else self.like

    def run(self, *arrays: Any) -> list[Any]:
        arrays = tuple(map(jnp.asarray, arrays))
        return _returned(self.site.run(self.routine, arrays), arrays)


def _lowered(*arrays: Any, step: _Step) -> list[Any]:
    if not isinstance(step.site, Beside):
        return step.run(*arrays)
    site = step.site.at(_BACKEND.default_device())

    def on_host(*given: Any) -> list[Any]:
        # JAX's own operations could wait for the computation that is calling back.
        values = map(array_operand, site.run(step.routine, list(map(np.asarray, given))))
        return [
            np.array(to_device(v, CPU), s.dtype) for v, s in zip(values, step.results_like(given))
        ]

    return jax.pure_callback(on_host, list(step.results_like(arrays)), *arrays)


def _batched(arrays: Sequence[Any], axes: Sequence[Any], *, step: _Step) -> tuple[Any, Any]:
    size = next(array.shape[axis] for array, axis in zip(arrays, axes) if axis is not None)
    like = [jax.ShapeDtypeStruct((size, *s.shape), s.dtype) for s in step.results_like(arrays)]
    return _applied(_Step(mapped(step.routine, axes), step.site, like), arrays), [0] * len(like)


def _transposed(cotangents: Sequence[Any], *arrays: Any, step: _Step) -> list[Any]:
    linear = [k for k, array in enumerate(arrays) if ad.is_undefined_primal(array)]
    like = [_like(array.aval if k in linear else array) for k, array in enumerate(arrays)]
    # JAX's complex cotangents are the conjugates of ours.
    seeds = [
        jnp.conj(ad.instantiate_zeros(g))
        for g in picked(cotangents, _floating(step.results_like(arrays)))
    ]
    if (derivative := step.derivative) is not None and linear[0] >= derivative.fixed:
        spots: Sequence[int] = range(derivative.fixed, len(arrays))
        routine, fixed = (
            (step.pullback, ()) if step.pullback else (derivative.pull, arrays[: derivative.fixed])
        )
    else:  # The transpose of any linear function is its pullback at zero.
        spots, routine = linear, Derivative(step.routine, len(arrays), linear, 0).pull
        fixed = (
            *replaced(arrays, linear, [jnp.zeros(s.shape, s.dtype) for s in picked(like, linear)]),
        )
    found = dict(
        zip(spots, _applied(_Step(routine, step.site, picked(like, spots)), [*fixed, *seeds]))
    )
    return [jnp.conj(found[k]) if k in linear else None for k in range(len(arrays))]


_primitive = Primitive("arraygrad")
_primitive.multiple_results = True
_primitive.def_impl(lambda *arrays, step: step.run(*arrays))
_primitive.def_abstract_eval(
    lambda *arrays, step: [jax.core.ShapedArray(s.shape, s.dtype) for s in step.like]
)
mlir.register_lowering(_primitive, mlir.lower_fun(_lowered, multiple_results=True))
batching.primitive_batchers[_primitive] = _batched
ad.primitive_transposes[_primitive] = _transposed


def _evaluated(step: _Step, *arrays: Any) -> list[Any]:
    # On JAX's own arrays a function is traced like any other, with all that it closes over.
    is_inlined = step.like is None
    if is_inlined or _are_concrete(arrays):
        return step.run(*arrays)
    if callable(step.like):
        step = _Step(step.routine, step.site, step.like(arrays))
    return list(_primitive.bind(*arrays, step=step))


def _by_gradient(
    step: _Step, derivative: Derivative, arrays: Sequence[Any], tangents: Sequence[Any]
) -> tuple[list[Any], list[Any]] | None:
    """For a real number, as a likelihood is, one call back gives the value and the gradient."""
    if not callable(step.like):
        return None
    like = step.like(arrays)
    if [(s.shape, s.dtype.kind) for s in picked(like, _floating(like))] != [((), "f")]:
        return None
    more = [*like, *map(_like, picked(arrays, derivative.wanted))]
    found = _applied(_Step(derivative.with_gradient, step.site, more), arrays)
    slope = sum(jnp.sum(jnp.real(jnp.conj(g) * t)) for g, t in zip(found[len(like) :], tangents))
    return found[: len(like)], [jnp.asarray(slope, like[_floating(like)[0]].dtype)]


def _pushed(
    step: _Step, arrays: Sequence[Any], tangents: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    """The results, and the tangents of the floating ones."""
    wanted = [k for k in _floating(arrays) if type(tangents[k]) is not SymbolicZero]
    tangents, pullback = picked(tangents, wanted), None
    if _are_concrete(arrays):
        arrays = list(map(jnp.asarray, arrays))
        found, pullback = step.site.run(
            lambda *a: recorded(step.routine, a, wanted), arrays, wanted
        )
        results = _returned(found, arrays)
    elif both := _by_gradient(
        step, Derivative(step.routine, len(arrays), wanted, 0), arrays, tangents
    ):
        return both
    else:
        results = _applied(step, arrays)
    earlier = jax.lax.stop_gradient(picked(results, _floating(results)))
    derivative = Derivative(step.routine, len(arrays), wanted, len(earlier))
    pushing = _Step(derivative.push, step.site, list(map(_like, earlier)), derivative, pullback)
    return results, _applied(pushing, [*arrays, *earlier, *tangents])


def _applied(step: _Step, arrays: Sequence[Any]) -> list[Any]:
    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        results, slopes = _pushed(step, primals, tangents)
        still = [np.zeros(result.shape, jax.dtypes.float0) for result in results]
        return results, replaced(still, _floating(results), slopes)

    function = jax.custom_jvp(lambda *given: _evaluated(step, *given))
    function.defjvp(rule, symbolic_zeros=True)
    return function(*arrays)


def _shapes_of(call: Call, site: Beside, given: Any, arrays: Sequence[Any]) -> list[Any]:
    """What `call` returns for such `arrays`, whose contents JAX does not have yet."""
    if given is not None:
        return list(map(_like, call.expect(given)))
    site, source = site.at(_BACKEND.default_device()), np.random.default_rng(0)
    examples = [np.asarray(source.uniform(0.5, 1.0, a.shape), a.dtype) for a in arrays]

    def find(*raws: Any) -> Sequence[Any]:
        values = list(map(array_operand, raws))
        staged = stage(lambda *v: list(map(array_operand, call(*v))), values, call.roots)
        if staged is None:
            return call(*raws)
        staged.undo()
        return staged.graph.outputs[: staged.count]

    try:
        with np.errstate(all="ignore"):
            return list(map(_like, site.run(find, examples)))
    except Exception as error:
        error.add_note(
            "JAX needs the shapes of the results before it has the arguments, so the function was "
            "tried on made-up ones. To spare it that, pass like= to ag.to_jax."
        )
        raise


def _is_native(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array)


def call_at(site: Beside, f: Function, args: Any, kwargs: Any, like: Any) -> Any:
    call = Call(f, args, kwargs, _is_native, layer=True)
    arrays = call.take_arrays()
    shapes = functools.cache(functools.partial(_shapes_of, call, site, like))
    step = _Step(call, site, lambda given: shapes(tuple(map(_like, given))))
    return call.result(_applied(step, arrays))


def call_in_graph(f: Function, args: Any, kwargs: Any) -> Any:
    call = Call(f, args, kwargs, _is_native, layer=False)
    return call.result(_applied(_Step(call, Site(), None), call.take_arrays()))
