"""Every way to nest transforms around a scalar function of a vector, against finite differences."""

import numpy as np

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

xp = ag.namespace(np)


def _jit(f):
    return ag.jit(f, strict=True)


def _imperative(f):
    def gradient(x):
        leaf = xp.asarray(x, requires_grad=True)
        f(leaf).backward()
        return leaf.grad

    return gradient


def _first_row(g):
    return lambda x: g(np.stack([x, 0.9 * x]))[0]


def _summed(f):
    return lambda x: xp.sum(f(x))


def _forward(f):
    return ag.jacobian(f, mode="forward")


REVERSE = {
    "grad": ag.grad,
    "imperative": _imperative,
    "imperative(jit)": lambda f: _imperative(_jit(f)),
    "jacobian": lambda f: ag.jacobian(f, mode="reverse"),
    "jit(grad)": lambda f: _jit(ag.grad(f)),
    "grad(jit)": lambda f: ag.grad(_jit(f)),
    "vmap(grad)": lambda f: _first_row(ag.vmap(ag.grad(f))),
    "grad(vmap)": lambda f: _first_row(ag.grad(_summed(ag.vmap(f)))),
    "jit(vmap(grad))": lambda f: _first_row(_jit(ag.vmap(ag.grad(f)))),
    "jit(grad(vmap))": lambda f: _first_row(_jit(ag.grad(_summed(ag.vmap(f))))),
    "vmap(jit(grad))": lambda f: _first_row(ag.vmap(_jit(ag.grad(f)))),
    "grad(vmap(jit))": lambda f: _first_row(ag.grad(_summed(ag.vmap(_jit(f))))),
    "grad(checkpoint)": lambda f: ag.grad(ag.checkpoint(f)),
    "jit(grad(checkpoint))": lambda f: _jit(ag.grad(ag.checkpoint(f))),
}
FORWARD = {
    "forward": _forward,
    "jit(forward)": lambda f: _jit(_forward(f)),
    "forward(jit)": lambda f: _forward(_jit(f)),
    "forward(vmap)": lambda f: _forward(lambda x: ag.vmap(f)(xp.stack([x, x]))[1]),
}
FIRST_ORDER = REVERSE | FORWARD
SECOND_ORDER = {
    "hessian": ag.hessian,
    "jit(hessian)": lambda f: _jit(ag.hessian(f)),
    "hessian(jit)": lambda f: ag.hessian(_jit(f)),
    "reverse(grad)": lambda f: ag.jacobian(ag.grad(f), mode="reverse"),
    "reverse(jit(grad))": lambda f: ag.jacobian(_jit(ag.grad(f)), mode="reverse"),
    "reverse(forward)": lambda f: ag.jacobian(_forward(f), mode="reverse"),
    "forward(forward)": lambda f: _forward(_forward(f)),
}


def check_first_order(name, f, reference, x):
    """`reference` is `f` in plain NumPy. The second call finds what the first one compiled."""
    gradient = FIRST_ORDER[name](f)
    for point in x, 1.1 * x:
        assert_close(gradient(point.copy()), numerical_jacobian(reference, point), 1e-6, 1e-7)


def check_second_order(name, f, reference, x):
    expected = numerical_jacobian(lambda x: numerical_jacobian(reference, x, 1e-4), x, 1e-4)
    assert_close(SECOND_ORDER[name](f)(x), expected, 1e-4, 1e-5)
