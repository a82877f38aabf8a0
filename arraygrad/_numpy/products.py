"""Products of vectors, matrices and tensors."""

from typing import Any

from arraygrad._api._arguments import viewable
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike
from arraygrad._numpy._common import filled, flat, together


def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """The sum of products over the last axis of `a` and the last but one, or only, axis of `b`.

    >>> xp.dot(xp.ones(2), xp.ones(2))
    Array(2., dtype=float64)
    """
    if not (getattr(a, "ndim", 0) and getattr(b, "ndim", 0)):
        a, b = together(a, b)
        if not a.ndim or not b.ndim:
            return a * b
    return xp.matmul(a, b) if b.ndim <= 2 else xp.tensordot(a, b, axes=([-1], [-2]))


def vdot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The dot product of the flattened arrays, with `a` conjugated.

    >>> xp.vdot(xp.ones((2, 2)), xp.ones((2, 2)))
    Array(4., dtype=float64)
    """
    return xp.vecdot(*map(flat, together(a, b)))


def inner(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sum of products over the last axis of each array.

    >>> xp.inner(xp.ones((4, 2)), xp.ones((3, 2))).shape
    (4, 3)
    """
    a, b = together(a, b)
    return xp.tensordot(a, b, axes=([-1], [-1])) if a.ndim and b.ndim else a * b


def outer(a: ArrayLike, b: ArrayLike) -> Array:
    """The product of each element of `a` with each of `b`, as a matrix.

    >>> xp.outer(xp.ones(2), xp.ones(3)).shape
    (2, 3)
    """
    a, b = map(flat, together(a, b))
    return a[:, None] * b


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it.

    >>> xp.kron(xp.asarray([1, 2]), xp.asarray([1, 10]))
    Array([ 1, 10,  2, 20], dtype=int64)
    """
    a, b = together(a, b)
    ndim = max(a.ndim, b.ndim)
    blocks, within = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = xp.reshape(a, [length for size in blocks for length in (size, 1)])
    b = xp.reshape(b, [length for size in within for length in (1, size)])
    return xp.reshape(a * b, [m * n for m, n in zip(blocks, within)])


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Array:
    """The cross product of vectors of length 3. For two of length 2, its only component.

    >>> xp.cross(xp.asarray([1, 0, 0]), xp.asarray([0, 1, 0]))
    Array([0, 0, 1], dtype=int64)
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = (xp.unstack(x, axis=k) for x, k in zip(together(a, b), (axisa, axisb)))
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = ((*x, filled((), 0, x[0])) if len(x) == 2 else x for x in (u, v))
    if len(u) != 3 or len(v) != 3:
        raise ValueError(f"cross needs vectors of length 3, not {len(u)} and {len(v)}")
    return xp.stack([u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)], axis=axisc)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Array:
    return viewable(xp.tensordot(*together(a, b), axes=axes))


def _with_core_axes(x1: ArrayLike, x2: ArrayLike, *counts: int) -> list[Array]:
    arrays = together(x1, x2)
    if any(x.ndim < count for x, count in zip(arrays, counts)):
        raise ValueError(f"the shapes {[x.shape for x in arrays]} need at least {counts} axes")
    return arrays


def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The product of each matrix in `x1` with a vector in `x2`.

    >>> xp.matvec(xp.ones((2, 3)), xp.ones(3))
    Array([3., 3.], dtype=float64)
    """
    x1, x2 = _with_core_axes(x1, x2, 2, 1)
    return xp.matmul(x1, xp.expand_dims(x2, axis=-1))[..., 0]


def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The product of each vector in `x1`, conjugated, with a matrix in `x2`.

    >>> xp.vecmat(xp.ones(2), xp.ones((2, 3)))
    Array([2., 2., 2.], dtype=float64)
    """
    x1, x2 = _with_core_axes(x1, x2, 1, 2)
    return xp.matmul(xp.expand_dims(xp.conj(x1), axis=-2), x2)[..., 0, :]


class ProductFunctions:
    cross = staticmethod(cross)
    dot = staticmethod(dot)
    inner = staticmethod(inner)
    kron = staticmethod(kron)
    matvec = staticmethod(matvec)
    outer = staticmethod(outer)
    tensordot = staticmethod(tensordot)
    vdot = staticmethod(vdot)
    vecmat = staticmethod(vecmat)
