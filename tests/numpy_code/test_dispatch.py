"""What happens where NumPy code leaves the functions and options that arraygrad has."""

import decimal
import math

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

X = np.array([0.5, -1.0, 2.0])


def store_element(x):
    raw = np.zeros(3)
    raw[0] = x[0]
    return raw


def store_slice(x):
    raw = np.zeros(3)
    raw[:] = x
    return raw


def add_in_place(x):
    raw = np.zeros(3)
    raw += x
    return raw


def written_by(function):
    return lambda x: function(raw := np.zeros(3), x) or raw


@pytest.mark.parametrize(
    "f",
    [
        store_element,
        store_slice,
        add_in_place,
        lambda x: np.array([x[0], x[1]]),
        written_by(lambda raw, x: np.add.at(raw, [0, 0, 1], x)),
        written_by(np.copyto),
        lambda x: np.sum(x, out=np.zeros(())),
        lambda x: math.sin(x[0]),
        lambda x: sum(k * math.sin(v) for (k,), v in np.ndenumerate(x)),
        lambda x: x.tolist()[1] * x[0].item() * float(x[2]),
    ],
)
def test_numpys_arrays_and_pythons_numbers_hold_tracked_values(f, maybe_jit):
    def loss(x):
        return np.sum(np.square(f(x)))

    gradient = maybe_jit(ag.grad(loss))
    for x in X, 2 * X:
        assert_close(gradient(x), numerical_jacobian(loss, x), 1e-6)
    leaf = ag.namespace(np).asarray(X, requires_grad=True)
    with pytest.raises((ag.GradientLostError, ValueError)):
        np.asarray(f(leaf))
    ag.follow(loss)(leaf).backward()
    assert_close(leaf.grad, numerical_jacobian(loss, X), 1e-6)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: np.linalg.qr(x[:, None], "raw"), r"numpy\.linalg\.qr with mode='raw'"),
        (lambda x: np.polymul(x - x[0], x), r"numpy\.polymul with a leading coefficient of 0"),
        (lambda x: x.view(np.int64), "dtype=int64"),
    ],
)
def test_a_refusal_names_the_cause_even_if_it_is_swallowed(f, message):
    def swallowing(x):
        try:
            f(x)
        except Exception:
            return np.sum(x)

    with pytest.raises(ag.GradientLostError, match=message) as caught:
        ag.grad(swallowing)(X)
    assert "stop_gradient" in str(caught.value)


@pytest.mark.parametrize("number", [float, complex, np.float64, decimal.Decimal])
@pytest.mark.parametrize("text", [str, lambda x: f"{x:.17g}", lambda x: repr(float(x))])
def test_a_number_does_not_pass_through_text(number, text):
    with pytest.raises(ag.GradientLostError, match="text"):
        ag.grad(lambda x: x * float(abs(number(text(x)))))(2.0)
    assert ag.grad(lambda x: x * len(text(x)) * float(abs(number("2.5"))))(2.5) == 7.5


def test_numpy_itself_runs_the_rest_on_constants(xp):
    x = xp.asarray(X)
    reflectors, scales = np.linalg.qr(x[:, None], "raw")
    assert (type(scales), scales.device) == (ag.Array, x.device)
    assert_close(reflectors, np.linalg.qr(X[:, None], "raw")[0])
    assert_close(np.gcd(xp.asarray([12, 9]), 6), [6, 3])


def test_constants_can_be_written_into_numpy_arrays():
    raw, x = np.ones(3), ag.namespace(np).asarray(X)
    raw += x
    np.add.at(raw, [0, 0, 1], x)
    assert type(raw) is np.ndarray
    assert_close(raw, [1.0, 2.0, 3.0])


def test_a_view_that_numpy_made_of_a_constant_is_still_a_view():
    z = ag.namespace(np).asarray([1 + 2j])
    z.view(float)[1] = 5.0
    assert_close(z, [1 + 5j])


def test_jit_runs_eagerly_where_values_decide_a_shape():
    f = ag.jit(lambda x: np.histogram(x, "sqrt")[1])
    with pytest.warns(ag.JitFallbackWarning, match="the number of bins"):
        assert_close(f(X), [-1, 0.5, 2])
    assert_close(f(2 * X), [-2, 1, 4])


def test_jit_keeps_writing_to_a_captured_numpy_array():
    total = np.zeros(3)
    f = ag.jit(lambda x: np.add(total, x, out=total))
    f(X)
    f(X)
    assert_close(total, 2 * X)


def test_functions_without_floating_results_take_tracked_values():
    def f(x):
        assert (np.shape(x), np.ndim(x), np.size(x), np.result_type(x)) == ((3,), 1, 3, float)
        assert np.allclose(x, X) and np.array_equal(x, X) and not np.iscomplexobj(x)
        assert (math.floor(x[0]), math.ceil(x[0]), round(x[2]), 2.0 in x) == (0, 1, 2, True)
        assert "%.2f %d" % (x[0], x[2]) == "0.50 2"  # noqa: UP031
        return np.sum(x * np.digitize(x, [0.0, 1.0])) + x[np.lexsort((x,))[0]]

    assert_close(ag.grad(f)(X), [1, 1, 2])


def test_shapes_are_known_under_jit_and_vmap():
    f = ag.jit(ag.vmap(lambda x: x * np.size(x) + np.ndim(x)), strict=True)
    assert_close(f(np.ones((2, 3))), np.full((2, 3), 4.0))


@pytest.mark.parametrize(
    "create",
    [
        lambda x: np.zeros(3, like=x),
        lambda x: np.zeros_like(x),
        lambda x: np.ones(3, like=x) - 1,
        lambda x: np.eye(3, like=x)[0] - np.array([1, 0, 0], like=x),
        lambda x: np.full(3, 0.0, like=x),
        lambda x: 0.0 * np.arange(3, like=x),
    ],
)
def test_arrays_made_like_an_array_take_tracked_values(create, maybe_jit):
    def f(x):
        y = create(x)
        y[1:] += x[:2] ** 2
        return y.sum()

    gradient = maybe_jit(ag.value_and_grad(f))
    for _ in range(2):
        value, slope = gradient(X)
        assert_close(value, 1.25)
        assert_close(slope, [1, -2, 0])


def test_elements_that_where_leaves_out_neither_warn_nor_spoil_the_gradient():
    with np.errstate(all="raise"):
        slope = ag.grad(lambda x: np.log(x, out=3 * x, where=x > 0).sum())(X)
    assert_close(slope, [2, 3, 0.5])


def test_dtype_and_casting_of_a_ufunc_count():
    x = ag.namespace(np).asarray(X)
    assert np.add(x, 1, dtype=np.float32).dtype == np.float32
    with pytest.raises(TypeError, match="cast"):
        np.add(x, 1, dtype=np.float32, casting="safe")
    with pytest.raises(TypeError, match="cast"):
        np.add(x, 1, out=np.zeros_like(x, dtype=int))


def test_another_librarys_array_has_its_turn():
    class Other:
        def __array_ufunc__(self, *args, **kwargs):
            return "ufunc"

        def __array_function__(self, *args, **kwargs):
            return "function"

    x = ag.namespace(np).asarray(X)
    assert (np.add(x, Other()), np.dot(x, Other())) == ("ufunc", "function")


def test_setting_the_shape_says_what_to_write():
    x = ag.namespace(np).zeros(6)
    with pytest.raises(AttributeError, match=r"x = x\.reshape\(\(2, 3\)\)"):
        x.shape = 2, 3
    assert x.shape == (6,)
