"""Indexing, shapes, writes and nested derivatives."""

import numpy as np

import arraygrad as ag
from tests.ops.hard.case import (
    case,
    const,
    probe,
    weights,
)

# Indexing and shapes


@case([1.0, 2.0, 3.0], [1011, 0, 100])
def gather_repeated(xp, x):
    # An entry read several times collects every contribution.
    return xp.sum(x[const(xp, [0, 0, 2, 0])] * const(xp, [1.0, 10.0, 100.0, 1000.0]))


@case([[1.0, 2.0, 3.0]], [[1, 0, 2]])
def take_along_axis_broadcast(xp, x):
    # One row is broadcast against three rows of indices.
    return xp.sum(xp.take_along_axis(x, const(xp, [[2], [0], [2]]), axis=1))


@case(weights(2, 3), weights(2, 3, 2).sum(axis=-1))
def repeat_negative_axis(xp, x):
    # Adjacent copies are summed.
    return probe(xp, xp.repeat(x, 2, axis=-1))


@case(weights(2, 3), weights(2, 2, 3).sum(axis=1))
def tile_short_repetitions(xp, x):
    # A short repetition tuple applies to the trailing axes.
    return probe(xp, xp.tile(x, (2,)))


@case([1.0, 2.0], [1, 1])
def empty_broadcast(xp, x):
    # Broadcasting against an empty axis contributes 0.
    return xp.sum(x[:, None] + xp.zeros((2, 0), dtype=x.dtype)) + xp.sum(x)


@case(weights(2, 3), np.zeros((2, 3)))
def empty_matmul(xp, x):
    # The adjoint contracts over an axis of length 0.
    return xp.sum(x @ xp.zeros((3, 0), dtype=x.dtype))


@case([1.0, 2.0, 6.0], lambda x: 1 / 3 + 2 * (x - 3) / 3, dtype=np.float32)
def float32_mean_var(xp, x):
    # Dividing by the sample size must not widen the gradient.
    return xp.mean(x) + xp.var(x)


@case([1.0, 2.0], [0.5, 3], dtype=np.float32)
def float32_times_float64(xp, x):
    # The gradient has the dtype of x even when the result is wider.
    return xp.sum(x * const(xp, [0.5, 3.0]))


@case([1.0, -2.0], np.full(2, 1.0001**3000))
def long_chain(xp, x):
    # The chain is deeper than Python's default recursion limit.
    for _ in range(3000):
        x = x * 1.0001
    return xp.sum(x)


# Mutation and views


@case(weights(2, 2), weights(3, 3)[1:, :2])
def assign_block(xp, x):
    # A constant array becomes variable once x is written into it.
    out = xp.zeros((3, 3), dtype=x.dtype)
    out[1:, :2] = x
    return probe(xp, out)


@case([1.0, 2.0, 3.0], [0, 10, 1])
def assign_repeated_index(xp, x):
    # The last write to an index wins; the overwritten value has no effect.
    out = xp.zeros(2, dtype=x.dtype)
    out[const(xp, [0, 1, 0])] = x
    return xp.sum(out * const(xp, [1.0, 10.0]))


@case([3.0, 5.0], [0, 0.25])
def assign_over_infinity(xp, x):
    # An overwritten x/0 has no effect.
    d = const(xp, [0.0, 4.0])
    y = x / d
    y[d == 0] = 0.0
    return xp.sum(y)


@case([0.5, 1.0], [0, np.e])
def mutate_saved_output(xp, x):
    # The slope of exp uses the values from before the write.
    y = xp.exp(x)
    y[0] = 7.0
    return xp.sum(y)


@case([2.0, 3.0], [4, 7])
def mutate_argument(xp, x):
    # The square saw x before x was changed.
    before = xp.sum(x * x)
    x[0] = 10.0
    return before + xp.sum(x)


@case([1.0, 2.0, 3.0], [1, 0, 0])
def mutate_index_after_use(xp, x):
    # The gather used the index as it was at the time.
    index = const(xp, [0])
    y = x[index]
    index[0] = 2
    return xp.sum(y)


@case([[1.0, 2.0], [3.0, 4.0]], [[6, 2], [6, 2]])
def view_writes_to_base(xp, x):
    # Scaling a slice in place scales the array it came from.
    base = 2 * x
    column = base[:, 0]
    column *= 3
    return xp.sum(base)


@case([1.0, 2.0], [4, 6])
def inplace_add_alias(xp, x):
    # += changes the object, so a second name for it sees the change.
    a = 2 * x
    b = a
    a += x * x
    return xp.sum(b)


# Nested derivatives


@case([1.5], [1])
def nested_closure(xp, x):
    # The inner derivative of x + y in y is 1, whatever the outer level is doing to x.
    return xp.sum(x * ag.grad(lambda y: xp.sum(x + y))(xp.ones(1, dtype=x.dtype)))


@case([0.0, 2.0, 3.0], [5, 3, 2])
def hessian_prod_zero(xp, x):
    # The partials of xyz sum to yz + xz + xy.
    return xp.sum(ag.grad(lambda y: xp.prod(y))(x))


@case([0.0, 0.0, 3.0], [3, 3, 0])
def hessian_prod_two_zeros(xp, x):
    # With two zeros the gradient vanishes but the Hessian does not.
    return xp.sum(ag.grad(lambda y: xp.prod(y))(x))


@case([0.0, 0.0], [2, 2])
def hessian_at_zero_cotangent(xp, x):
    # The cotangent that reaches exp is 0 here, but its derivative is not.
    return xp.sum(ag.grad(lambda y: xp.sum((xp.exp(y) - 1) ** 2))(x))


@case(np.eye(4), np.trace(weights(4, 4)) * np.eye(4) - weights(4, 4).T)
def hessian_det_identity(xp, x):
    # det(I + E) = 1 + tr E + ((tr E)**2 - tr E**2)/2 + ...
    return probe(xp, ag.grad(lambda a: xp.linalg.det(a))(x))
