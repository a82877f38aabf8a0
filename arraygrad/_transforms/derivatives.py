"""Gradients, and products with Jacobians and Hessians."""

from collections.abc import Sequence
from typing import Any

from arraygrad._array.tracking import matching, unit_cotangent
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._core.pins import Trust
from arraygrad._core.value import Value, is_inexact
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import zeros_like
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
from arraygrad._transforms.points.settling import settled, settled_pullback


def _gradients(cotangents: Sequence[Value | None], primals: Sequence[Value]) -> list[Value]:
    pairs = zip(cotangents, primals)
    return [laid_out_like(zeros_like(p) if c is None else conjugate(c), p) for c, p in pairs]


def _swept(flat: FlatFunction) -> tuple[Sequence[Value], Sequence[Value | None]]:
    outputs, pullback = linearize(flat, flat.primals, "grad")
    if not flat.structure.is_leaf():
        raise TypeError(
            f"grad needs a scalar (0-d) result, but the function returned {flat.structure}. Return "
            "one number; has_aux=True carries extra results."
        )
    seed = unit_cotangent(outputs[0], "grad", "use ag.jacobian or ag.vjp")
    return outputs, pullback([seed], retain=False)


def _value_and_grad(
    f: Function, args: Any, kwargs: Any, argnums: Argnums, has_aux: bool, with_value: bool = True
) -> Any:
    flat = FlatFunction(f, args, kwargs, argnums, "grad", has_aux)
    with Trust():  # What is saved is used before the caller can write to it.
        outputs, cotangents = settled(flat, _swept)
    gradient = flat.like_arguments(flat.deliver(_gradients(cotangents, flat.primals)))
    if not with_value:
        return (gradient, flat.aux(outputs)) if has_aux else gradient
    value = flat.result(outputs)
    return ((value, flat.aux(outputs)) if has_aux else value), gradient


def _grad(f: Function, args: Any, kwargs: Any, argnums: Argnums, has_aux: bool) -> Any:
    return _value_and_grad(f, args, kwargs, argnums, has_aux, with_value=False)


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function for the gradient of `f`, which returns a real 0-d array.

    Parameters
    ----------
    argnums : the position of the argument to differentiate, or several for a tuple of gradients.
    has_aux : `f` returns ``(value, aux)``, and the new function ``(gradient, aux)``.

    >>> ag.grad(lambda x: xp.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return Transformed(_grad, f, argnums, has_aux)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, for ``(value, gradient)``; with `has_aux`, ``((value, aux), gradient)``.

    >>> ag.value_and_grad(lambda x: xp.sum(x**2))(np.array([1.0, 2.0]))
    (np.float64(5.0), array([2., 4.]))
    """
    return Transformed(_value_and_grad, f, argnums, has_aux)


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """``(f(*primals), pullback)``, and then the auxiliary result if `has_aux`.

    ``pullback(cotangent)`` gives a tuple with a cotangent for each primal, any number of times.

    >>> out, pullback = ag.vjp(lambda x: 2 * x, np.ones(2))
    >>> pullback(np.array([1.0, 3.0]))
    (array([2., 6.]),)
    """
    flat = FlatFunction(f, primals, {}, range(len(primals)), "vjp", has_aux)
    outputs, pull = settled_pullback(flat)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        leaves = trees.leaves_like(cotangent, flat.structure, "cotangents")
        seeds = [
            conjugate(matching(leaf, out, "cotangent")) if is_inexact(out) else None
            for leaf, out in zip(leaves, outputs)
        ]
        raw = flat.raw and not holds_array(cotangent)
        return flat.like_arguments([deliver(g, raw) for g in _gradients(pull(seeds), flat.primals)])

    return flat.result(outputs), pullback, *([flat.aux(outputs)] if has_aux else [])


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
    leaves = trees.leaves_like(tuple(tangents), trees.flatten(tuple(primals))[1], "tangents")
    directions = [own_copy(matching(t, p, "tangent")) for t, p in zip(leaves, flat.primals)]
    outputs, found = settled(flat, lambda run: push_forward(run, run.primals, directions))
    slopes = [zeros_like(o) if s is None else s for s, o in zip(found[: flat.count], outputs)]
    return flat.result(outputs), flat.result(slopes), *([flat.aux(outputs)] if has_aux else [])


def hvp(f: Function, x: Any, v: Any) -> Any:
    """The product of the Hessian of `f` at `x` with `v`, at a small multiple of a gradient's cost.

    >>> ag.hvp(lambda x: xp.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 1.0]))
    array([ 6., 12.])
    """
    return jvp(grad(f), (x,), (v,))[1]
