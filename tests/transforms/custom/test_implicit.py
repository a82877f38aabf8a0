import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize

import arraygrad as ag
from tests.support import assert_close
from tests.transforms import compositions
from tests.transforms.compositions import check_first_order, check_second_order

xp = ag.namespace(np)
X = np.array([0.7, 1.4, 2.1])
COUPLING = np.array([[2.0, 0.3, 0.0], [-0.4, 1.5, 0.2], [0.1, 0.6, 3.0]])


def residual(x, p):
    return COUPLING @ x + x**3 - p**2


def newton(p):
    p, x = np.asarray(p), np.ones(3)
    while np.abs(r := residual(x, p)).max() > 1e-14:
        x = x - np.linalg.solve(COUPLING + np.diag(3 * x**2), r)
    return x


def loss(p):
    return xp.sum(xp.sin(ag.implicit(residual, newton)(p)) * p)


def reference(p):
    return np.sum(np.sin(newton(p)) * p)


@pytest.mark.parametrize("name", compositions.FIRST_ORDER)
def test_nests_with_every_transform(name):
    check_first_order(name, loss, reference, X)


@pytest.mark.parametrize("name", compositions.SECOND_ORDER)
def test_second_derivatives(name):
    check_second_order(name, loss, reference, X)


def test_third_derivative_of_a_scalar_root():
    root = ag.implicit(
        lambda x, p: x**3 - p, lambda p: scipy.optimize.brentq(lambda x: x**3 - p, 0, 9)
    )
    assert root(8.0) == pytest.approx(2)
    assert ag.grad(ag.grad(ag.grad(root)))(8.0) == pytest.approx(10 / 27 * 8 ** (-8 / 3))


def test_nested_and_complex_values():
    def equations(x, p):
        return x["z"] ** 2 - p[0], x["r"] * p[1] - xp.abs(x["z"][0])

    def solver(p):
        return {"z": xp.sqrt(p[0]), "r": xp.abs(xp.sqrt(p[0][0])) / p[1]}

    ag.check_grads(lambda a, b: ag.implicit(equations, solver)((a, b)), (X + 1j, 2.0), order=2)


@pytest.mark.parametrize("name", ["grad", "imperative", "jit(grad)", "forward", "vmap(grad)"])
def test_what_the_residual_closes_over_gets_its_derivative(name):
    def f(x):
        total = 0.0
        for k in 1, 2:
            a = k * x
            root = ag.implicit(lambda y, p: a * y**2 - p, lambda p: xp.sqrt(p / a))  # noqa: B023
            total = total + xp.sum(root(X))
        return total

    check_first_order(name, f, lambda x: np.sum(np.sqrt(X / x) + np.sqrt(X / (2 * x))), X)


def test_a_residual_may_branch_on_values():
    root = ag.implicit(lambda x, p: x**2 - p if p > 0 else x, lambda p: xp.sqrt(p))
    assert ag.grad(root)(4.0) == pytest.approx(0.25)


def test_every_back_end(xp, maybe_jit):
    root = ag.implicit(lambda x, p: x**2 - p, lambda p: np.sqrt(np.asarray(p)))
    p = xp.asarray(X, dtype=xp.float32)
    found = maybe_jit(ag.grad(lambda p: xp.sum(root(p))))(p)
    assert (found.dtype, found.device) == (p.dtype, p.device)
    assert_close(found, 0.5 / np.sqrt(X), 1e-5)


def diffusion(size, reaction):
    def equations(u, source):
        padded = xp.concat([xp.zeros(1), u, xp.zeros(1)])
        return (2 + reaction) * u - padded[2:] - padded[:-2] - source

    bands = np.repeat([[-1.0], [2 + reaction], [-1.0]], size, axis=1)
    return equations, lambda source: scipy.linalg.solve_banded((1, 1), bands, np.asarray(source))


def test_a_large_system_is_solved_without_its_matrix():
    equations, solver = diffusion(20_000, 0.5)
    source = np.sin(np.arange(20_000.0))
    tracemalloc.start()
    found = ag.grad(lambda s: xp.sum(ag.implicit(equations, solver)(s) ** 2))(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * source.nbytes
    assert_close(found, solver(2 * solver(source)))


def test_a_badly_conditioned_system():
    equations, solver = diffusion(900, 0.0)
    source = np.linspace(0, 1, 900)
    found = ag.jvp(ag.implicit(equations, solver), (source,), (source**2,))[1]
    assert_close(found, solver(source**2))
    with pytest.raises(RuntimeError, match="residual of <lambda> is not small"):
        ag.implicit(equations, lambda s: 0.9 * solver(s))(source)


def test_a_solver_that_has_not_converged_is_refused(maybe_jit):
    sloppy = lambda p: 1.01 * xp.sqrt(p)  # noqa: E731
    with pytest.raises(RuntimeError, match="not small"):
        maybe_jit(ag.grad(ag.implicit(lambda x, p: 1e-9 * (x**2 - p), sloppy)))(4.0)
    assert ag.implicit(lambda x, p: x**2 - p, sloppy, tol=0.1)(4.0) == pytest.approx(2.02)


@pytest.mark.parametrize("size", [2, 5000])
def test_a_singular_system_is_refused(size):
    root = ag.implicit(lambda x, p: x**3 - p, lambda p: p ** (1 / 3))
    with pytest.raises(RuntimeError, match="linear solve"):
        ag.grad(lambda p: xp.sum(root(p)))(np.r_[0.0, np.ones(size - 1)])


def test_the_residual_needs_one_equation_for_each_unknown():
    with pytest.raises(ValueError, match="3 unknowns, but its residual has 1"):
        ag.implicit(lambda x, p: xp.sum(x - p), lambda p: p)(X)


def test_jit_notices_a_change_in_what_the_residual_closes_over():
    power = 2
    gradient = ag.jit(ag.grad(ag.implicit(lambda x, p: x**power - p, lambda p: 1.0)), strict=True)
    assert gradient(1.0) == pytest.approx(1 / 2)
    power = 3
    assert gradient(1.0) == pytest.approx(1 / 3)
