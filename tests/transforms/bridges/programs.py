"""Plain NumPy programs for the other libraries to call, and rules that only we would apply."""

import math

import numpy as np

import arraygrad as ag

X = np.array([0.3, 1.2, 2.1])


def simulate(p, steps=3):
    state = np.zeros(2)
    state[0] = p[0]
    for _ in range(steps):
        state += 0.1 * np.array([state[1] * p[1], -math.sin(state[0]) * p[2]])
    return state


def energy(p):
    return np.sum(simulate(p) ** 2)


def rounded_straight_through():
    rounded = ag.custom_jvp(lambda v: np.round(v))
    rounded.defjvp(lambda primals, tangents: (rounded(*primals), tangents[0]))
    return rounded


def with_tripled_cotangent():
    identity = ag.custom_vjp(lambda v: v * 1)
    identity.defvjp(lambda v: (v * 1, None), lambda _, g: (3 * g,))
    return identity


def _half_stopped(v):
    return v * ag.stop_gradient(v)


def _root(v):
    return ag.implicit(lambda x, p: x**2 - p, lambda p: np.sqrt(np.asarray(p)))(v)


#: Functions of arrays of any library, each with the gradient of its sum at X.
STEPS = {
    "jit": (ag.jit(lambda v: v * v * X), 2 * X * X),
    "vmap": (ag.vmap(lambda v: v * v), 2 * X),
    "grad": (ag.grad(lambda v: (v**3).sum()), 6 * X),
    "checkpoint": (ag.checkpoint(_half_stopped), X),
    "stop_gradient": (ag.jit(_half_stopped), X),
    "bare stop_gradient": (_half_stopped, X),
    "custom_jvp": (rounded_straight_through(), np.ones(3)),
    "custom_jvp in jit": (ag.jit(rounded_straight_through()), np.ones(3)),
    "custom_vjp": (with_tripled_cotangent(), np.full(3, 3.0)),
    "implicit": (_root, 0.5 / np.sqrt(X)),
    "scan": (lambda v: ag.scan(lambda c, x: (c + _half_stopped(x), c), 0.0, v)[0], X),
    "jvp": (lambda v: ag.jvp(lambda u: u**3, (v,), (v,))[1], 9 * X**2),
    "vjp": (lambda v: ag.vjp(lambda u: u**3, v)[1](v)[0], 9 * X**2),
    "linearize": (lambda v: ag.linearize(lambda u: u**3, v)[1](v), 9 * X**2),
}
