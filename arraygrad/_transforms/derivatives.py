"""Gradients, and products with Jacobians and Hessians."""

from collections.abc import Sequence
from typing import Any

from arraygrad._array.tracking import matching, unit_cotangent
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import Pullback
from arraygrad._autograd.reverse import linearize as linearize_values
from arraygrad._core.pins import Trust
from arraygrad._core.value import Slopes, Value, device_of, is_inexact
from arraygrad._ops.elementwise import conjugate, real
from arraygrad._ops.fitting import cast, zeros_like
from arraygrad._ops.layout import laid_out_like
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import (
    Argnums,
    FlatFunction,
    Function,
    Transformed,
    deliver,
    holds_array,
    own_copy,
)
from arraygrad._transforms.bridges.gate import Bridge, bridge_for, bridging
from arraygrad._transforms.flat import or_zeros
from arraygrad._transforms.holomorphic import irregular_like, require_complex, require_turned
from arraygrad._transforms.linear_maps import Deferring, LinearMap
from arraygrad._transforms.points.settling import settled, settled_pullback

_OTHER_RESULTS = "use ag.jacobian or ag.vjp"


def _gradients(cotangents: Slopes, primals: Sequence[Value]) -> list[Value]:
    pairs = zip(cotangents, primals)
    return [laid_out_like(zeros_like(p) if c is None else conjugate(c), p) for c, p in pairs]


def _linearized(flat: FlatFunction) -> tuple[Sequence[Value], Pullback]:
    outputs, pullback = linearize_values(flat, flat.primals, "grad")
    if not flat.structure.is_leaf():
        raise TypeError(
            f"grad needs a scalar (0-d) result, but the function returned {flat.structure}. Return "
            "one number; has_aux=True carries extra results."
        )
    return outputs, pullback


def _swept(flat: FlatFunction) -> tuple[Sequence[Value], Slopes]:
    outputs, pullback = _linearized(flat)
    seed = unit_cotangent(outputs[0], "grad", _OTHER_RESULTS)
    return outputs, pullback([seed], retain=False)


def _swept_holomorphic(flat: FlatFunction) -> tuple[Sequence[Value], Slopes]:
    """As `_swept`, with the conjugate of the complex derivative, which `_gradients` undoes."""
    require_complex(flat.primals, "argument")
    outputs, pullback = _linearized(flat)
    require_complex(outputs[:1], "result")
    seed = cast(unit_cotangent(real(outputs[0]), "grad", _OTHER_RESULTS), outputs[0].dtype)
    slopes = pullback([seed])
    require_turned(pullback([seed * 1j], retain=False), slopes)
    return outputs, [None if slope is None else conjugate(slope) for slope in slopes]


def _value_and_grad(
    f: Function,
    args: Any,
    kwargs: Any,
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool = False,
    with_value: bool = True,
) -> Any:
    flat = FlatFunction(f, args, kwargs, argnums, "grad", has_aux)
    with Trust():  # What is saved is used before the caller can write to it.
        outputs, cotangents = settled(flat, _swept_holomorphic if holomorphic else _swept)
    gradient = flat.like_arguments(flat.deliver(_gradients(cotangents, flat.primals)))
    if not with_value:
        return (gradient, flat.aux(outputs)) if has_aux else gradient
    value = flat.result(outputs)
    return ((value, flat.aux(outputs)) if has_aux else value), gradient


def _grad(f: Function, args: Any, kwargs: Any, *options: Any) -> Any:
    return _value_and_grad(f, args, kwargs, *options, with_value=False)  # type: ignore[misc]


def grad(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *, holomorphic: bool = False
) -> Function:
    """The function for the gradient of `f`, which returns a real 0-d array.

    Parameters
    ----------
    argnums : the position of the argument to differentiate, or several for a tuple of gradients.
    has_aux : `f` returns ``(value, aux)``, and the new function ``(gradient, aux)``.
    holomorphic : `f` is a holomorphic function of complex arrays; give its complex derivative.

    >>> ag.grad(lambda x: xp.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return Transformed(_grad, f, argnums, has_aux, holomorphic)


def value_and_grad(
    f: Function, argnums: Argnums = 0, has_aux: bool = False, *, holomorphic: bool = False
) -> Function:
    """As `grad`, for ``(value, gradient)``; with `has_aux`, ``((value, aux), gradient)``.

    >>> ag.value_and_grad(lambda x: xp.sum(x**2))(np.array([1.0, 2.0]))
    (np.float64(5.0), array([2., 4.]))
    """
    return Transformed(_value_and_grad, f, argnums, has_aux, holomorphic)


def _across(
    bridge: Bridge, transform: Function, f: Function, primals: Sequence[Any], has_aux: bool
) -> tuple[Any, ...]:
    """`vjp` or `linearize` for arrays that PyTorch or JAX follows. Each product runs `f` again."""

    def product(given: Sequence[Any], vectors: Sequence[Any]) -> Any:
        return transform(f, *given, has_aux=has_aux)[1](*vectors)

    out, *aux = bridge(lambda *given: transform(f, *given, has_aux=has_aux)[::2], primals, {})
    return out, lambda *vectors: bridge(product, (primals, vectors), {}), *aux


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """``(f(*primals), pullback)``, and then the auxiliary result if `has_aux`.

    ``pullback(cotangent)`` gives a tuple with a cotangent for each primal, any number of times.

    >>> out, pullback = ag.vjp(lambda x: 2 * x, np.ones(2))
    >>> pullback(np.array([1.0, 3.0]))
    (array([2., 6.]),)
    """
    if (bridge := bridge_for(primals, {})) is not None:
        return _across(bridge, vjp, f, primals, has_aux)
    flat = FlatFunction(f, primals, {}, range(len(primals)), "vjp", has_aux)
    outputs, pull = settled_pullback(flat)

    @bridging
    def pullback(cotangent: Any) -> tuple[Any, ...]:
        leaves = trees.leaves_like(cotangent, flat.structure, "cotangents")
        seeds = [
            conjugate(matching(leaf, out, "cotangent")) if is_inexact(out) else None
            for leaf, out in zip(leaves, outputs)
        ]
        raw = flat.raw and not holds_array(cotangent)
        return flat.like_arguments([deliver(g, raw) for g in _gradients(pull(seeds), flat.primals)])

    return flat.result(outputs), pullback, *([flat.aux(outputs)] if has_aux else [])


def _directions(flat: FlatFunction, tangents: Sequence[Any]) -> list[Value]:
    pairs = zip(flat.leaves_of(tangents, "tangents"), flat.primals)
    return [own_copy(matching(tangent, primal, "tangent")) for tangent, primal in pairs]


def _pushed(flat: FlatFunction, directions: Sequence[Value]) -> tuple[Sequence[Value], Slopes]:
    return settled(flat, lambda run: push_forward(run, run.primals, directions))


@bridging
def jvp(
    f: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """``f(*primals)`` and its derivative along `tangents`, in forward mode, without a tape.

    >>> ag.jvp(lambda x: x**2, (np.array([3.0]),), (np.array([1.0]),))
    (array([9.]), array([6.]))
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes primals and tangents as tuples: write ag.jvp(f, (x,), (v,))")
    flat = FlatFunction(f, primals, {}, range(len(primals)), "jvp", has_aux)
    flat.raw = flat.raw and not holds_array(tangents)
    outputs, slopes = _pushed(flat, _directions(flat, tangents))
    slopes = or_zeros(slopes[: flat.count], outputs)
    return flat.result(outputs), flat.result(slopes), *([flat.aux(outputs)] if has_aux else [])


def linearize(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """``(f(*primals), pushforward)``, and then the auxiliary result if `has_aux`.

    ``pushforward(*tangents)`` gives what `jvp` does, any number of times, without running `f`.

    >>> out, pushforward = ag.linearize(lambda x: x**2, np.array([3.0]))
    >>> pushforward(np.array([2.0]))
    array([12.])
    """
    if (bridge := bridge_for(primals, {})) is not None:
        return _across(bridge, linearize, f, primals, has_aux)
    flat = FlatFunction(f, primals, {}, range(len(primals)), "linearize", has_aux)
    runs: list[tuple[LinearMap, Slopes]] = []

    def record(run: FlatFunction) -> tuple[Sequence[Value], Slopes]:
        with Deferring("linearize") as level:
            tangents = [level.source(primal, device_of(primal)) for primal in run.primals]
            outputs, slopes = push_forward(run, run.primals, tangents, "linearize")
            outputs, linear = level.settled(outputs), level.linear_map(slopes[: run.count])
        runs.append((linear, linear([irregular_like(primal) for primal in run.primals])))
        return outputs, runs[-1][1]

    outputs, settled_slopes = settled(flat, record)
    linear, slopes = runs[0]
    is_special = settled_slopes is not slopes  # There the recorded steps are not the derivative.
    if is_special:
        flat.primals = list(map(own_copy, flat.primals))

    @bridging
    def pushforward(*tangents: Any) -> Any:
        directions, raw = _directions(flat, tangents), flat.raw and not holds_array(tangents)
        found = _pushed(flat, directions)[1][: flat.count] if is_special else linear(directions)
        return flat.structure.unflatten(
            [deliver(own_copy(s), raw) for s in or_zeros(found, outputs)]
        )

    return flat.result(outputs), pushforward, *([flat.aux(outputs)] if has_aux else [])


@bridging
def hvp(f: Function, x: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
    """The product of the Hessian of `f` at `x` with `v`, at a small multiple of a gradient's cost.

    `f` is called as ``f(x, *args, **kwargs)``. These are the arguments of SciPy's ``hessp``.

    >>> ag.hvp(lambda x: xp.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 1.0]))
    array([ 6., 12.])
    """
    flat = FlatFunction(grad(f), (x, *args), kwargs, 0, "hvp")
    flat.raw = flat.raw and not holds_array(v)
    outputs, slopes = _pushed(flat, _directions(flat, (v,)))
    return flat.result(or_zeros(slopes, outputs))
