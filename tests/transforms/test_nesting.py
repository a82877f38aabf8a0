"""Every pair of transforms, nested both ways round."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

xp = ag.namespace(np)
X = np.array([0.3, -0.7, 1.1])
V = np.array([0.5, 2.0, -1.0])


def base(xp, x):
    y = xp.sin(x) * x
    y[0] = y[0] * x[2]
    y[1:] += xp.exp(0.3 * x[:-1] * x[1:])
    return y


def scalar(f):
    return lambda x: xp.sum(f(x) * V)


def with_backward(f):
    def gradient(x):
        w = xp.asarray(x, requires_grad=True)
        scalar(f)(w).backward()
        return w.grad

    return gradient


def with_gradients(f):
    def gradient(x):
        w = xp.asarray(x, requires_grad=True)
        return ag.gradients(scalar(f)(w), w)

    return gradient


def jacobian_of(f, x):
    """Fourth-order differences, which stay accurate when nested."""
    return (4 * numerical_jacobian(f, x, 5e-3) - numerical_jacobian(f, x, 1e-2)) / 3


def pulled(f):
    return lambda x: V @ jacobian_of(f, x)


def pushed(f):
    return lambda x: jacobian_of(f, x) @ V


# Each maps a function of R^3 to another: with arraygrad, and with NumPy alone.
TRANSFORMS = {
    "grad": (lambda f: ag.grad(scalar(f)), pulled),
    "value_and_grad": (
        lambda f: lambda x: sum(ag.value_and_grad(scalar(f))(x)),
        lambda f: lambda x: V @ f(x) + pulled(f)(x),
    ),
    "vjp": (lambda f: lambda x: ag.vjp(f, x)[1](V)[0], pulled),
    "jvp": (lambda f: lambda x: ag.jvp(f, (x,), (V,))[1], pushed),
    "jacobian_forward": (lambda f: lambda x: ag.jacobian(f, mode="forward")(x) @ V, pushed),
    "jacobian_reverse": (lambda f: lambda x: ag.jacobian(f, mode="reverse")(x) @ V, pushed),
    "hessian": (lambda f: lambda x: ag.hessian(scalar(f))(x) @ V, lambda f: pushed(pulled(f))),
    "hvp": (lambda f: lambda x: ag.hvp(scalar(f), x, V), lambda f: pushed(pulled(f))),
    "vmap": (
        lambda f: lambda x: xp.sum(ag.vmap(f)(xp.stack([x, 0.5 * x])), axis=0),
        lambda f: lambda x: f(x) + f(0.5 * x),
    ),
    "jit": (lambda f: ag.jit(f, strict=True), lambda f: f),
    "backward": (with_backward, pulled),
    "gradients": (with_gradients, pulled),
}
# As in PyTorch, the imperative tape does not record its own backward pass.
PAIRS = [
    p for p in itertools.product(TRANSFORMS, repeat=2) if not set(p) <= {"backward", "gradients"}
]


@pytest.mark.parametrize(("outer", "inner"), PAIRS)
def test_pair(outer, inner):
    ours = TRANSFORMS[outer][0](TRANSFORMS[inner][0](lambda x: base(xp, x)))
    reference = TRANSFORMS[outer][1](TRANSFORMS[inner][1](lambda x: base(np, x)))
    assert_close(ours(X), reference(X), 1e-4, 1e-5)


@pytest.mark.parametrize("name", ["grad", "jvp", "vmap", "jit", "backward"])
def test_stop_gradient_inside_and_around(name):
    transform, reference = TRANSFORMS[name]
    stopped = transform(lambda x: ag.stop_gradient(base(xp, x)))
    if name in ("vmap", "jit"):
        assert_close(ag.jacobian(stopped)(X), np.zeros((3, 3)))
    inner = transform(lambda x: base(xp, x))
    found = ag.grad(lambda x: xp.sum(x * ag.stop_gradient(inner(x))))(X)
    assert_close(found, reference(lambda x: base(np, x))(X), 1e-6)


def test_inner_derivative_ignores_the_outer_variable():
    assert ag.grad(lambda x: x * ag.grad(lambda y: x + y)(1.0))(1.5) == 1.0
    assert (
        ag.jvp(lambda x: x * ag.jvp(lambda y: x * y, (1.0,), (1.0,))[1], (3.0,), (1.0,))[1] == 6.0
    )


def test_threads_do_not_disturb_each_other():
    compiled = ag.jit(ag.grad(lambda x: xp.sum(x**3)), strict=True)

    def work(k):
        x = np.full(3, float(k))
        with ag.no_grad() if k % 2 else np.errstate():
            return ag.hvp(lambda x: xp.sum(x**3), x, np.ones(3)), compiled(x)

    with ThreadPoolExecutor(4) as pool:
        for k, (product, gradient) in enumerate(pool.map(work, range(200))):
            assert_close(product, np.full(3, 6.0 * k))
            assert_close(gradient, np.full(3, 3.0 * k * k))


def test_function_may_hand_work_to_other_threads():
    def f(x):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda k: xp.sum(ag.grad(lambda y: xp.sum(y**k))(x)), [2, 3]))

    assert_close(ag.grad(f)(X), 2 + 6 * X)


def test_vmap_parts_examples_that_take_other_branches_or_shapes():
    def f(x):
        if x[0] > 1:
            return np.sum(np.unique(x) ** 2)
        while x[0] < 4:
            x = x + 1.5
        return x[np.lexsort((x,))[0]] * np.sum(x[x > 4])

    rows = np.array([[2.0, 3.0, 1.0], [0.5, 0.2, 0.7], [3.0, 3.0, 1.0], [-2.0, 0.1, 0.2]])
    assert_close(ag.vmap(f)(rows), list(map(f, rows)))
    assert_close(ag.vmap(ag.grad(f))(rows), list(map(ag.grad(f), rows)))
