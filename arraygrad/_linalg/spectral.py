"""Functions of Hermitian matrices.

The eigenvectors are held constant, since they are not differentiable at repeated eigenvalues.
Derivatives flow instead through the Taylor series in ``a - stop_gradient(a)``, which is zero and
whose coefficients are divided differences of the function (Daleckii and Krein). So the function is
ordinary traced code, and may itself depend on tracked values.
"""

# mypy: no-implicit-reexport
from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.operands import promoted
from arraygrad._core.primitive import like_first
from arraygrad._core.value import Value, layers, stop_gradient
from arraygrad._errors import NotDifferentiableError
from arraygrad._graph.tracing import Traced
from arraygrad._linalg._arguments import square_matrices
from arraygrad._linalg.divided_differences import divided_differences
from arraygrad._ops import reductions
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import General
from arraygrad._ops.linalg.algebra import (
    adjoint,
    as_column,
    as_row,
    hermitian_from_lower,
    postmultiply,
    sandwich,
)
from arraygrad._ops.linalg.eigen import eigh
from arraygrad._ops.shapes import copy, move_axis, reshaped

#: Tables up to this size are cheap enough to include for derivatives that may never be taken.
_SPARE_ENTRIES = 32**3


def _remainder_rule(t: Value, x: Value, *, order: int) -> Value:
    if not order:
        raise NotDifferentiableError(
            "matrix_function was traced before derivatives of this order were asked of it. Apply "
            "ag.jit outside the derivatives, as in ag.jit(ag.hessian(f)), and call it outside "
            "ag.scan."
        )
    return _remainder(x + t, order=order - 1)


#: Stands for the omitted terms: zero, with zero derivatives up to `order` and a refusal beyond.
_remainder: General = General(
    "taylor_remainder",
    lambda x, *, order: np.zeros_like(x),
    portable=lambda backend, x, *, order: backend.xp.zeros_like(x),
    infer=like_first,
    jvp=_remainder_rule,
    vjp=_remainder_rule,
)


def _series_order(a: Value) -> int:
    """How often `a` may be differentiated. A traced graph hides the transforms around it."""
    tracers = list(layers(a))
    order = sum(tracer.level.differentiates for tracer in tracers)
    if not tracers or not isinstance(tracers[-1], Traced):
        return order
    order += not order or tracers[-1].level.tracks_inputs
    return order + (order == 1 and a.size * a.shape[-1] <= _SPARE_ENTRIES)


def _on_values(f: Callable[[Array], ArrayLike]) -> Callable[[Value], Value]:
    def function(x: Value) -> Value:
        result, _ = promoted(f(wrap(copy(x))), x)
        if result.shape != x.shape:
            raise ValueError(
                f"matrix_function needs an elementwise function, but f turned shape {x.shape} "
                f"into {result.shape}"
            )
        return result

    return function


def _series(function: Any, w: Value, values: Value, step: Value, order: int) -> Value:
    """The terms of degree 1 to `order` in `step`, in the basis of the eigenvectors."""
    *batch, size = w.shape
    depth = len(batch)
    # The function sees nodes along a new first axis, so its own arrays broadcast as they did.
    nodes, values = (as_column(move_axis(x, depth, 0)) for x in (w, values))
    paths, result = reshaped(step, (*batch, size, 1, size)), _remainder(step, order=order)
    for degree, table in zip(range(order), divided_differences(function, nodes, values)):
        if degree:
            onward = as_column(paths) * reshaped(step, (*batch, 1, 1, size, size))
            paths = reshaped(onward, (*batch, size, size**degree, size))
        table = reshaped(move_axis(table, 0, depth), paths.shape)
        result = result + reductions.sum(scale(paths, table), axes=(depth + 1,), keepdims=False)
    return result


def matrix_function(a: ArrayLike, f: Callable[[Array], ArrayLike]) -> Array:
    """``V @ diag(f(w)) @ V^H`` for each Hermitian matrix with eigenvalues `w` and vectors `V`.

    Unlike that expression over `eigh`, it has the right derivatives at repeated and nearly repeated
    eigenvalues. `f` is an elementwise function of real Arrays that works in forward mode; it may
    return complex values and use tracked ones. As in `eigh`, only the lower triangle is read.
    Derivatives of order k take memory for ``n ** (k + 1)`` numbers.

    >>> xp.linalg.matrix_function(xp.asarray([[4.0, 0.0], [0.0, 9.0]]), xp.sqrt)
    Array([[2., 0.],
           [0., 3.]], dtype=float64)
    """
    matrix, function = square_matrices(a), _on_values(f)
    fixed = stop_gradient(matrix)
    w, v = eigh(fixed)
    values = function(w)
    scaled = v * as_row(values)
    order = _series_order(matrix) if matrix.size else 0
    if order:
        step = sandwich(adjoint(v), hermitian_from_lower(matrix - fixed), v)
        with np.errstate(all="ignore"):  # Slopes may be infinite where values are not.
            series = _series(function, w, values, step, order)
        return wrap(postmultiply(scaled, adjoint(v)) + sandwich(v, series, adjoint(v)))
    return wrap(postmultiply(scaled, adjoint(v)))


class SpectralFunctions:
    matrix_function = staticmethod(matrix_function)
