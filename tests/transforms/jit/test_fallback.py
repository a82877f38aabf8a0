"""Functions that jit cannot compile run eagerly, with one warning, or raise under strict."""

import time
import warnings

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

nx = ag.namespace(np)

DEPENDS_ON_VALUES = {
    "unique": lambda x: nx.unique_values(x),
    "text": lambda x: x * len(f"{x[0]:.1f}"),
    "clock": lambda x: x * (time.time() > 0),
}


def clipped(x):
    """It cannot be compiled."""
    return x if f"{x[0]:.0f}" != "nan" else x * 0


@pytest.mark.parametrize("case", DEPENDS_ON_VALUES)
def test_one_warning_names_the_line(case):
    f = DEPENDS_ON_VALUES[case]
    compiled = ag.jit(f)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in ([1.0, -2.0], [-3.0, 4.0], [2.0, 2.0, 5.0]):
            result = compiled(np.array(x))
            assert type(result) is not ag.Array
            assert_close(result, f(np.array(x)))
    (warning,) = caught
    assert warning.category is ag.JitFallbackWarning
    assert (warning.filename, warning.lineno) == (__file__, f.__code__.co_firstlineno)
    with pytest.raises(ag.JitFallbackError, match=f"fallback.py:{f.__code__.co_firstlineno}"):
        ag.jit(f, strict=True)(np.ones(2))


def test_writes_before_the_obstacle_happen_once(xp):
    total = xp.zeros(1)

    @ag.jit
    def f(x):
        x += 1.0
        total[0] += 1.0
        return clipped(x) * 2

    x = xp.zeros(1)
    with pytest.warns(ag.JitFallbackWarning):
        assert_close([f(x), x, total], [[2], [1], [1]])


def test_gradients_pass_through_a_fallback(xp):
    def f(x):
        while xp.sum(x) < 10:
            x = clipped(x) * 2
        return xp.sum(x)

    for gradient in (ag.jit(ag.grad(f)), ag.grad(ag.jit(f))):
        with pytest.warns(ag.JitFallbackWarning):
            assert_close([gradient(xp.ones(1)), gradient(xp.ones(1) * 3)], [[16], [4]])


@pytest.mark.parametrize("instead", ["return", "raise"])
def test_a_caught_refusal_still_falls_back(instead):
    @ag.jit
    def f(x):
        try:
            return x * x[0] * (time.time() > 0)
        except Exception as error:
            if instead == "raise":
                raise ValueError("bad input") from error
            return x

    with pytest.warns(ag.JitFallbackWarning):
        assert_close(f(np.array([3.0])), [9.0])


def test_a_check_for_the_type_of_an_argument():
    def f(x, a):
        assert isinstance(x, np.ndarray)
        return x * a

    assert_close(ag.jit(f, strict=True)(np.ones(1), 2.0), [2.0])


def test_branches_on_shapes_and_constants_compile(xp):
    limits = xp.asarray([1.0, 2.0])

    def f(x, flag):
        if flag and x.shape[0] > 1 and xp.all(limits > 0):
            return x[xp.arange(2) > 0]
        return -x

    compiled = ag.jit(f, strict=True)
    assert_close(compiled(xp.ones(2), True), [1.0])
    limits[0] = -1.0
    assert_close(compiled(xp.ones(2), True), [-1.0, -1.0])


def test_masked_writes_compile(xp):
    def f(x):
        y = x * 1.0
        y[y < 0] = 0.0
        return y

    assert_close(ag.jit(f, strict=True)(xp.asarray([-1.0, 2.0])), [0.0, 2.0])


@pytest.mark.parametrize("error", [ValueError, TypeError, KeyboardInterrupt])
def test_the_function_s_own_errors_pass_through(error):
    broken = True

    @ag.jit
    def f(x):
        x += 1
        if broken:
            raise error("mine")
        return x * 2

    x = np.zeros(1)
    with pytest.raises(error, match="mine"):
        f(x)
    broken, x[0] = False, 0.0
    assert_close([f(x), x], [[2.0], [1.0]])


def test_a_value_that_changes_at_every_call_ends_in_a_warning():
    f = ag.jit(lambda x: x * count)
    with pytest.warns(ag.JitFallbackWarning, match="pass it as an argument"):
        for count in range(40):
            assert f(1.0) == count


def test_an_inner_strict_function_is_strict_inside_a_lenient_one():
    inner = ag.jit(clipped, strict=True)
    with pytest.warns(ag.JitFallbackWarning), pytest.raises(ag.JitFallbackError):
        ag.jit(lambda x: inner(x))(np.ones(1))


def test_a_returned_pullback_works():
    f = ag.jit(lambda x: ag.vjp(nx.sin, x))
    with pytest.warns(ag.JitFallbackWarning, match="closure"):
        assert_close(f(np.zeros(1))[1](np.ones(1)), [[1.0]])


def test_jit_needs_a_function():
    with pytest.raises(TypeError, match="takes a function"):
        ag.jit(np.ones(2))
