"""A user's functions. The stored pickles name them, so they keep their names and their meaning."""

import numpy as np

import arraygrad as ag

xp = ag.namespace(np)


def loss(x):
    return xp.sum(xp.sin(x) * x)


def with_aux(x):
    return loss(x), 2 * x


def residual(root, p):
    return root**2 - p


def solver(p):
    return np.sqrt(np.asarray(p))


@ag.jit
def compiled(x):
    return loss(x) + 1


# These two rules are not the true derivatives, so that it shows if one is lost.
@ag.custom_jvp
def with_forward_rule(x):
    return loss(x)


@with_forward_rule.defjvp
def _forward_rule(primals, tangents):
    return loss(*primals), 3 * xp.sum(tangents[0])


@ag.custom_vjp
def with_reverse_rule(x):
    return loss(x)


with_reverse_rule.defvjp(lambda x: (loss(x), x), lambda x, g: (5 * g * x,))
