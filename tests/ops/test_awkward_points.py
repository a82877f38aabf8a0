"""The conventions for kinks, ties and discarded values, in both modes and at second order."""

import numpy as np
import pytest

import arraygrad as ag
from tests.ops.table import reals
from tests.support import assert_close

xp = ag.namespace(np)
inf, nan = np.inf, np.nan
MODES = ("forward", "reverse")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def hessians(f):
    return [ag.jacobian(ag.jacobian(f, mode=a), mode=b) for a in MODES for b in MODES]


GRADIENTS = {
    "min ties": (xp.min, [1, 1, 2], [0.5, 0.5, 0]),
    "max of infinities": (xp.max, [-inf, -inf], [0.5, 0.5]),
    "minimum ties": (lambda x: xp.minimum(x[0], x[1]), [2, 2], [0.5, 0.5]),
    "abs at 0": (lambda x: xp.sum(xp.abs(x)), [0, -0.0], [0, 0]),
    "copysign at 0": (lambda x: xp.copysign(x[0], x[1]), [0, -1], [0, 0]),
    "sort ties": (lambda x: xp.sort(x) @ np.array([1, 10, 100]), [2, 1, 2], [10, 1, 100]),
    "sort ties descending": (lambda x: xp.sort(x, descending=True)[0], [2, 1, 2], [1, 0, 0]),
    "sort past NaN": (lambda x: xp.sort(x)[0], [nan, 3, 2], [0, 0, 1]),
    "unique ties": (lambda x: xp.unique_values(x) @ np.array([1, 10]), [2, 1, 2], [5, 1, 5]),
    "unique with infinity": (lambda x: xp.sum(xp.unique_values(x)), [inf, 1, inf], [0.5, 1, 0.5]),
    "std of large constants": (xp.std, [1e300 / 3] * 7, [0] * 7),
    "std of one": (xp.std, [3], [0]),
    "std far from 0": (xp.std, [1e15 + 1, 1e15 + 2], [-0.5, 0.5]),
    "std of tiny data": (xp.std, [1e-200, 3e-200], [-0.5, 0.5]),
    "std of huge data": (xp.std, [1e200, 3e200], [-0.5, 0.5]),
    "nanstd of constants": (xp.nanstd, [0.1, 0.1, 0.1, nan], [0] * 4),
    "nanstd of tiny data": (xp.nanstd, [1e-200, 3e-200, nan], [-0.5, 0.5, 0]),
    "var far from 0": (xp.var, [2.0**53, 2.0**53 + 2], [-1, 1]),
    "prod that underflows": (xp.prod, [1e-200, 1e-200], [1e-200, 1e-200]),
    "prod that overflows": (xp.prod, [1e200, 1e200], [1e200, 1e200]),
    "prod of mixed scales": (xp.prod, [1e-200, 1e200, 1e100], [1e300, 1e-100, 1]),
    "cumulative_prod before NaN": (lambda x: xp.cumulative_prod(x)[1], [2, 3, nan], [3, 2, 0]),
    "cumulative_sum before NaN": (lambda x: xp.cumulative_sum(xp.log(x))[0], [2, -1], [0.5, 0]),
    "tril over NaN": (lambda x: xp.sum(xp.tril(xp.sqrt(x))), [[4, -1]], [[0.25, 0]]),
    "take past infinity": (lambda x: xp.take(1 / x, np.array(1)), [0, 2], [0, -0.25]),
    "clip of infinity": (lambda x: xp.sum(xp.clip(xp.log(x), -5, 5)), [0, 2], [0, 0.5]),
    "remainder": (lambda x: x[0] % x[1], [-7, 2], [1, 4]),
    "logaddexp of infinity": (lambda x: xp.logaddexp(x[0], x[1]), [inf, 1], [1, 0]),
    "atan2 at infinity": (lambda x: xp.atan2(x[0], x[1]), [1, inf], [0, 0]),
    "saturation at infinity": (lambda x: xp.tanh(x[0]) + xp.atan(x[1]), [inf, -inf], [0, 0]),
    "power of 0": (lambda x: x[0] ** x[1], [0, 2], [0, 0]),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient(name, mode):
    f, x, expected = GRADIENTS[name]
    assert_close(ag.jacobian(f, mode=mode)(np.array(x, float)), expected, rtol=1e-12, atol=0)


def test_an_overflow_that_the_result_survives_leaves_a_zero_gradient():
    gradient = ag.grad(lambda x: xp.sum(1 / (1 + xp.exp(-x))))(np.array([-800.0, 800.0]))
    assert gradient.tolist() == [0, 0]


ROW_FUNCTIONS = {
    **{
        name: lambda x, name=name: getattr(xp, name)(x, axis=-1)
        for name in [
            "sum",
            "prod",
            "mean",
            "var",
            "std",
            "max",
            "min",
            "cumulative_sum",
            "cumulative_prod",
            "sort",
        ]
    },
    **{
        name: getattr(xp, name)
        for name in [
            "abs",
            "acos",
            "acosh",
            "asin",
            "asinh",
            "atan",
            "atanh",
            "cos",
            "cosh",
            "exp",
            "expm1",
            "log",
            "log1p",
            "log2",
            "reciprocal",
            "sin",
            "sinh",
            "sqrt",
            "square",
            "tan",
            "tanh",
        ]
    },
    **{
        name: lambda x, name=name: getattr(xp, name)(x, xp.flip(x, axis=-1) * 0.7)
        for name in [
            "atan2",
            "copysign",
            "divide",
            "hypot",
            "logaddexp",
            "maximum",
            "multiply",
            "pow",
            "remainder",
            "vecdot",
        ]
    },
    "matmul": lambda x: x @ reals(3, 2),
}


@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_a_discarded_row_has_no_effect_at_first_or_second_order(name):
    """Whatever the other rows hold, the derivatives are those of the first row alone."""
    function = ROW_FUNCTIONS[name]
    good = reals(1, 3, low=0.1, high=0.9) + (name == "acosh")
    x = np.concatenate([good, [[nan, 1, 2], [inf, -inf, 0], [0, 0, 0], [-1, 1, -3]]])

    def first_row(x):
        return xp.sum(xp.sin(function(x)[0]))

    gradient, hessian = np.zeros(x.shape), np.zeros(x.shape * 2)
    gradient[:1], hessian[:1, :, :1] = ag.grad(first_row)(good), ag.hessian(first_row)(good)
    for mode in MODES:
        assert_close(ag.jacobian(first_row, mode=mode)(x), gradient)
    for second in hessians(first_row):
        assert_close(second(x), hessian)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: x[0] ** 2.0 * x[1] ** 0 + x[1] ** 3, [[2, 0], [0, 0]]),
        (lambda x: xp.sum(x ** np.array([1.0, 2.0])), [[0, 0], [0, 2]]),
        (lambda x: xp.sum(xp.cumulative_prod(x)), [[0, 1], [1, 0]]),
        (xp.var, [[0.5, -0.5], [-0.5, 0.5]]),
        (xp.std, [[0, 0], [0, 0]]),
        (lambda x: xp.sum(xp.sin(x) * xp.tanh(x[::-1])), [[0, 2], [2, 0]]),
    ],
)
def test_hessian_at_the_origin(f, expected):
    for second in hessians(f):
        assert_close(second(np.zeros(2)), expected)


@pytest.mark.parametrize("length", [2, 3, 8, 13, 100])
def test_running_products_of_any_length(length):
    x, weights = reals(length, low=0.5, high=1.5), reals(length)
    expected = np.cumsum((weights * np.cumprod(x))[::-1])[::-1] / x
    for mode in MODES:
        assert_close(ag.jacobian(lambda x: xp.cumulative_prod(x) @ weights, mode=mode)(x), expected)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.sum(np.abs(x) ** 2), [[2, 0], [0, 2]]),
        (lambda x: np.square(abs(x[0] + 3j * x[1])), [[2, 0], [0, 18]]),
        (lambda x: np.power(np.hypot(x[0], 2 * x[1]), 2), [[2, 0], [0, 8]]),
        (lambda x: np.sum(xp.hypot(x[0], np.array([0.0, 1.0])) ** 2), [[4, 0], [0, 0]]),
        (lambda x: np.std(x, ddof=1) ** 2, [[1, -1], [-1, 1]]),
        (lambda x: (norm := np.linalg.norm(x)) * norm, [[2, 0], [0, 2]]),
        (lambda x: xp.linalg.matrix_norm(x[None] * [[1], [2]]) ** 2.0, [[10, 0], [0, 10]]),
    ],
)
def test_the_square_of_a_root_is_a_polynomial_at_zero(f, expected):
    for second in hessians(f):
        assert_close(second(np.zeros(2)), expected)
    points = np.array([[0.0, 0.0], [0.3, -2.0]])
    assert_close(ag.jit(ag.vmap(ag.hessian(f)), strict=True)(points), [expected] * 2)


def test_a_root_that_was_written_to_is_no_longer_a_root():
    def f(x):
        sizes = np.abs(x)
        sizes[0] = 3 * x[1]
        sizes[1] = 0
        return np.sum(sizes**2)

    assert_close(ag.hessian(f)(np.zeros(2)), [[0, 0], [0, 18]])


def test_float32_gradients_summed_over_many_terms(maybe_jit):
    xp = ag.namespace(np)
    rows = np.full((1_000_000, 3), 0.1, np.float32)

    def f(b, rows, index):
        return xp.sum(rows * b) + xp.sum(b[index] * rows[:, 0])

    found = maybe_jit(ag.grad(f))(np.ones(3, np.float32), rows, np.zeros(len(rows), int))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [2e5, 1e5, 1e5], 1e-6)
