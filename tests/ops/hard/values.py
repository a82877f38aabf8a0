"""Discarded values, kinks, products and extreme scales."""

import numpy as np

from tests.ops.hard.case import (
    case,
    const,
    inf,
    nan,
    pair,
)

# Discarded values


@case([4.0, 0.0, -1.0], [0.25, 0, 0])
def where_sqrt(xp, x):
    # The unselected sqrt has an infinite slope at 0 and a NaN slope at -1.
    return xp.sum(xp.where(x > 0.5, xp.sqrt(x), xp.zeros_like(x)))


@case([0.5, 0.0], [np.log(0.5) + 1, 0])
def where_entropy(xp, x):
    # x log x is NaN at 0, but that entry is not selected.
    return xp.sum(xp.where(x > 0.01, x * xp.log(x), xp.zeros_like(x)))


@case([0.0, 2.0], [0, np.cos(2) / 2 - np.sin(2) / 4])
def where_sinc(xp, x):
    # A series replaces 0/0 near the origin.
    return xp.sum(xp.where(xp.abs(x) < 0.01, 1 - x * x / 6, xp.sin(x) / x))


@case([[0.0, 3.0], [0.0, 4.0]], [[0, 4 / 25], [0, -3 / 25]])
def where_atan2_origin(xp, x):
    # The angle of the origin is masked out.
    a, b = x[0, :], x[1, :]
    return xp.sum(xp.where(a * a + b * b > 1, xp.atan2(a, b), xp.zeros_like(a)))


@case([0.5, -1.0], [4, 7])
def where_missing_row_matmul(xp, x):
    # The discarded NaN reaches x through a contraction, not an elementwise product.
    y = const(xp, [[1.0, 2.0], [nan, 1.0], [3.0, 5.0]]) @ x
    return xp.sum(xp.where(xp.isnan(y), xp.zeros_like(y), y))


def _coulomb(x):
    d = x[:, None] - x[None]
    r = np.linalg.norm(d, axis=-1) + np.eye(len(x))
    return -2 * np.sum(d / r[..., None] ** 3, axis=1)


@case([[0.0, 0.1], [1.0, 0.5], [-0.5, 2.0]], _coulomb)
def where_pair_potential(xp, x):
    # Sum of 1/r over distinct pairs; the diagonal has r = 0.
    d = x[:, None, :] - x[None, :, :]
    r = xp.sqrt(xp.sum(d * d, axis=-1))
    return xp.sum(xp.where(const(xp, np.eye(3, dtype=bool)), xp.zeros_like(r), 1 / r))


@case([3.0, 5.0], [0, 0.25])
def mask_drops_infinity(xp, x):
    # An entry that indexing drops has no influence, even if it is x/0.
    d = const(xp, [0.0, 4.0])
    return xp.sum((x / d)[d != 0])


@case([0.0, 0.0], [0, 0])
def maximum_floors_sqrt(xp, x):
    # Below the floor the function is constant.
    return xp.maximum(xp.sqrt(xp.sum(x * x)), const(xp, 0.1))


# Kinks and ties


@case([0.0, 0.0, 0.0], [0, 0, 0])
def norm_at_zero(xp, x):
    # The smallest subgradient of a norm at the origin is 0.
    return xp.linalg.vector_norm(x)


@case([[0.0, 0.0], [3.0, 4.0]], lambda x: 2 * x)
def norm_squared_at_zero(xp, x):
    # The squared norm is a polynomial.
    return xp.sum(xp.linalg.vector_norm(x, axis=1) ** 2)


@case([[0.0, 3.0], [0.0, 4.0]], [[0, 0.6], [0, 0.8]])
def complex_abs_at_zero(xp, x):
    # The complex modulus is a norm.
    return xp.sum(xp.abs(pair(xp, x)))


@case([0.0, 0.0], [0, 0])
def hypot_at_origin(xp, x):
    # hypot is a norm.
    return xp.hypot(x[0], x[1])


@case([0.1, 0.1, 0.1], [0, 0, 0])
def std_constant_rounded_mean(xp, x):
    # The data are constant although their floating-point mean is not exactly 0.1.
    return xp.std(x)


@case([5.0, 1.0, 5.0, 5.0], [1 / 3, 0, 1 / 3, 1 / 3])
def max_ties(xp, x):
    # Three equal maxima take a third each.
    return xp.max(x)


@case([-1.0, 0.0, 0.5, 1.0], [0, 0.5, 1, 0.5])
def clip_on_bound(xp, x):
    # clip is minimum(maximum(x, lo), hi), so a value on a bound ties with it.
    return xp.sum(xp.clip(x, 0.0, 1.0))


@case([-3.0, 0.2, 4.0, 5.0, -1.0, 1.0], [0, 1, 0, 0, 1, 2])
def clip_variable_bounds(xp, x):
    # Each bound receives the gradient of the entries it replaces.
    return xp.sum(xp.clip(x[:4], x[4], x[5]))


# Powers and products


@case([0.0], [3])
def pow_polynomial_at_zero(xp, x):
    # x**0 is constant, so 2 + 3x + 5x**2 has slope 3 at 0.
    return xp.sum(const(xp, [2.0, 3.0, 5.0]) * x ** const(xp, [0.0, 1.0, 2.0]))


@case([1.5, 2.0], [0, 9 * np.log(3)])
def pow_exponent_zero_base(xp, x):
    # 0**p is 0 for every p > 0.
    return xp.sum(const(xp, [0.0, 3.0]) ** x)


@case([[2.0, 3.0, 5.0], [2.0, 0.0, 7.0], [0.0, 4.0, 0.0]], [[15, 10, 6], [0, 14, 0], [0, 0, 0]])
def prod_zeros(xp, x):
    # Each partial is the product of the others; the rows hold no, one and two zeros.
    return xp.sum(xp.prod(x, axis=1))


@case([3.0, 0.0, 5.0, 0.0, 2.0], [1, 18, 0, 0, 0])
def cumulative_prod_zeros(xp, x):
    # The first zero has a nonzero partial; later entries have none.
    return xp.sum(xp.cumulative_prod(x))


# Range and tails


@case([15.0, -25.0], lambda x: np.cosh(x) ** -2)
def tanh_tail(xp, x):
    # 1 - tanh**2 cancels; sech**2 does not.
    return xp.sum(xp.tanh(x))


@case([1e200, -1e180], lambda x: 1 / np.abs(x))
def asinh_huge(xp, x):
    # The slope is 1/|x| although x*x overflows.
    return xp.sum(xp.asinh(x))


@case([1e200], lambda x: 1 / x)
def acosh_huge(xp, x):
    # The slope is 1/x although x*x overflows.
    return xp.sum(xp.acosh(x))


@case([3e-200, 4e-200], [4e200 / 25, -3e200 / 25])
def atan2_tiny(xp, x):
    # The squared radius underflows; the gradient has size 1/radius.
    return xp.atan2(x[0], x[1])


@case([[3e200, 3e-200], [4e200, 4e-200]], [[0.6, 0.6], [0.8, 0.8]])
def hypot_extreme(xp, x):
    # The gradient is a unit vector at every scale.
    return xp.sum(xp.hypot(x[0, :], x[1, :]))


@case([3e-200, 4e-200], [0.6, 0.8])
def complex_abs_tiny(xp, x):
    # z/|z| must not be formed from |z|**2.
    return xp.abs(pair(xp, x))


@case([3e-200, 2e-200], [0.5e200, -0.75e200])
def divide_tiny(xp, x):
    # -(a/b)/b is representable although b*b is not.
    return x[0] / x[1]


@case([-1e17, -1e17], [0.5, 0.5])
def logaddexp_equal_huge(xp, x):
    # The partials sum to 1 even when log 2 is lost in the rounded result.
    return xp.logaddexp(x[0], x[1])


@case([0.3, -0.7, 1.1], [0, 0, 1])
def logaddexp_impossible_paths(xp, x):
    # Two paths of probability 0 are merged before they meet a possible one.
    score = x + const(xp, [-inf, -inf, 0.0])
    return xp.logaddexp(xp.logaddexp(score[0], score[1]), score[2])
