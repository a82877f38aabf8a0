"""The free phase of each complex eigenvector or singular vector.

LAPACK fixes it by making one component, the pivot, real. Rules follow that, so that they are the
derivatives of the vectors that are returned.
"""

from typing import Any

import numpy as np

from arraygrad._core.value import Value, stop_gradient
from arraygrad._devices.base import Backend
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import conj, imag, where
from arraygrad._ops.fitting import cast
from arraygrad._ops.guarded import scale
from arraygrad._ops.linalg.algebra import any_in_column, column_sums, epsilon
from arraygrad._ops.linalg.ties import divide_unless, report
from arraygrad._ops.logic import bitwise_invert
from arraygrad._ops.shapes import constant

_ARBITRARY = (
    "a derivative depends on the phase of a complex eigenvector or singular vector whose first "
    "component vanishes, which is arbitrary. Use quantities that ignore the phase, "
    "such as abs(v) or the projector on v."
)


def first_pivots(v: Value) -> Value:
    """The reciprocal of each column's first component, and zeros for the others.

    A tiny pivot is left out: dividing by it would swamp results that ignore the phase in rounding.
    """
    first = constant(np.arange(v.shape[-2])[:, None] == 0, v)
    usable = first & (elementwise.abs(v) > epsilon(v) ** (1 / 3))
    return divide_unless(~usable, cast(usable, v.dtype), v)


def largest_pivots(v: Value) -> Value:
    """As `first_pivots`, where the largest component is the real one."""
    size = elementwise.abs(elementwise.real(v))
    pivot = size == reductions.max(size, axes=(v.ndim - 2,), keepdims=True)
    share = cast(pivot, v.dtype)
    return share / column_sums(share) / where(pivot, v, 1.0)


def phase_drift(t: Value, pivots: Value) -> Value:
    """For each column, ``i`` times the angle by which the tangent `t` turns its pivot."""
    return 1j * imag(column_sums(scale(t, pivots)))


def phase_pull(g: Value, v: Value) -> Value:
    """For each column, ``i`` times the gradient in its angle."""
    return 1j * imag(column_sums(scale(g, conj(v))))


def pull_through_first_pivots(g: Value, pull: Value, v: Value, size: Value) -> Value:
    """The gradient `g` of `v`, given the `phase_pull` of gradients whose entries reach `size`."""
    pivots = first_pivots(v)
    turns = elementwise.abs(stop_gradient(pull)) > size * epsilon(v) ** 0.5
    depends = bitwise_invert(any_in_column(pivots != 0)) & turns
    return report(g - scale(pull, conj(pivots)), depends, message=_ARBITRARY)


def first_row_phases(backend: Backend, v: Any) -> Any:
    """The factors that make the first row of `v` real, for libraries that do not."""
    xp = backend.xp
    first = v[..., :1, :]
    is_real = xp.abs(xp.imag(first)) <= 100 * xp.finfo(v.dtype).eps
    first = xp.where(is_real, xp.ones_like(first), first)
    return xp.conj(first) / xp.astype(xp.abs(first), v.dtype)
