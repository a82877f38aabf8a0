import functools

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian
from tests.transforms import compositions
from tests.transforms.compositions import check_first_order, check_second_order

xp = ag.namespace(np)
X = np.array([0.3, -0.8, 1.2, 0.5, 0.9])


def leapfrog(x, checkpoints):
    def step(state, kick):
        before, u = state["pair"]
        new = xp.zeros_like(u)
        new[1:] = 0.5 * xp.sin(u[:-1]) * x[1:] - 0.3 * before[1:]
        new[0] += kick["size"] * xp.cos(state["time"])
        return {"pair": (u, new), "time": state["time"] + 0.1}, (new[2], None, xp.sum(u))

    init = {"pair": (xp.zeros(5), x), "time": 0.0}
    kicks = {"size": xp.concat([x, x[:2] ** 2])}
    state, (probe, _, sums) = ag.scan(step, init, kicks, checkpoints=checkpoints)
    return xp.sum(state["pair"][1] ** 2) + xp.sum(probe * sums) * state["time"]


def leapfrog_loop(x):
    before, u, time, total = np.zeros(5), x, 0.0, 0.0
    for kick in [*x, *x[:2] ** 2]:
        new = np.r_[kick * np.cos(time), 0.5 * np.sin(u[:-1]) * x[1:] - 0.3 * before[1:]]
        total += new[2] * u.sum()
        before, u, time = u, new, time + 0.1
    return np.sum(u**2) + total * time


@pytest.mark.parametrize("checkpoints", [None, 2])
@pytest.mark.parametrize("name", compositions.FIRST_ORDER)
def test_nests_with_every_transform(name, checkpoints):
    check_first_order(name, lambda x: leapfrog(x, checkpoints), leapfrog_loop, X)


@pytest.mark.parametrize("checkpoints", [None, 2])
@pytest.mark.parametrize("name", compositions.SECOND_ORDER)
def test_second_derivatives(name, checkpoints):
    def f(x):
        u, ys = ag.scan(lambda u, t: (xp.sin(u * x) + t, u[0]), x, x[:4], checkpoints=checkpoints)
        return xp.sum(u**2) + xp.sum(ys**2)

    check_second_order(name, f, lambda x: f(xp.asarray(x)), X)


def python_loop(step, carry, xs=None, *, length=None):
    carry = xp.asarray(carry, copy=True) if type(carry) is ag.Array else carry
    ys = []
    for t in range(length or len(xs)):
        carry, y = step(carry, None if xs is None else xs[t])
        ys.append(None if y is None else xp.asarray(y, copy=True))
    return carry, None if ys[0] is None else xp.stack(ys)


def in_place(x, scan):
    def step(u, t):
        u[1:-1] += 0.1 * t * (u[2:] - u[:-2]) * u[1:-1]
        u[0] = u[3] * u[4]
        return u, u

    u, history = scan(step, x, xp.linspace(0.0, 1.0, 9))
    return xp.sum(xp.sin(history)) + u[0]


def writes_to_an_outer_array(x, scan):
    traces = xp.zeros(8)

    def step(u, t):
        traces[t] = u[0] * u[1] + traces[t - 1]
        return xp.cos(u) * x, None

    return xp.sum(scan(step, x, xp.arange(8))[0]) + xp.sum(traces**2)


def counts_in_python(x, scan):
    count = 0

    def step(u, _):
        nonlocal count
        count += 1
        return xp.sin(u) * x[count % 5] + 0.1 * count, None

    return xp.sum(scan(step, x, length=7)[0])


def carry_grows(x, scan):
    u, _ = scan(lambda u, t: (xp.concat([xp.sin(u), u[-1:] * t]), None), x, x)
    return xp.sum(u**2)


def carry_settles(x, scan):
    total, ys = scan(lambda total, t: (total * t + x, xp.sum(total * t)), 1, x)
    return xp.sum(total) + xp.sum(ys**2)


def appends_to_a_list(x, scan):
    seen = []

    def step(u, _):
        seen.append(xp.sum(u**2))
        return xp.sin(u) * x, None

    scan(step, x, length=6)
    return seen[2] * seen[5]


def scans_inside(x, scan):
    def outer(u, t):
        inner = ag.checkpoint(lambda v, _: (xp.sin(v * t) + x, None))
        return scan(inner, u, length=4)[0], u[0]

    u, ys = scan(outer, x, x)
    return xp.sum(u) * xp.sum(ys)


def constants_evolve(x, scan):
    def step(state, t):
        u, forcing = state
        forcing = xp.cos(forcing + t)
        return (xp.sin(u) + forcing * u, forcing), None

    return xp.sum(scan(step, (x, xp.ones(5)), xp.arange(9.0))[0][0])


@pytest.mark.parametrize("checkpoints", [None, 1, 3])
@pytest.mark.parametrize("name", ["grad", "jit(grad)"])
@pytest.mark.parametrize(
    "program",
    [
        in_place,
        writes_to_an_outer_array,
        counts_in_python,
        carry_grows,
        carry_settles,
        appends_to_a_list,
        scans_inside,
        constants_evolve,
    ],
)
def test_a_step_means_what_it_does_in_a_loop(program, name, checkpoints):
    scan = functools.partial(ag.scan, checkpoints=checkpoints)
    check_first_order(
        name, lambda x: program(x, scan), lambda x: program(xp.asarray(x), python_loop), X
    )


@pytest.mark.parametrize("checkpoints", [None, 2])
def test_every_back_end(xp, maybe_jit, checkpoints):
    def loss(x):
        def step(u, t):
            u[1:] += t * xp.sin(u[:-1]) * x[1:]
            return u, u[4]

        u, ys = ag.scan(step, x, x, checkpoints=checkpoints)
        return xp.sum(u) + xp.sum(ys**2)

    found = maybe_jit(ag.grad(loss))(xp.asarray(X))
    assert found.device == xp.asarray(X).device
    assert_close(found, numerical_jacobian(lambda x: loss(xp.asarray(x)), X), 1e-6)


@pytest.mark.parametrize("checkpoints", [None, 4])
def test_the_graph_does_not_grow_with_the_length(checkpoints):
    calls = []

    def lines(length):
        def step(u, _):
            calls.append(length)
            return u + 0.01 * xp.sin(u), None

        f = ag.grad(lambda x: xp.sum(ag.scan(step, x, length=length, checkpoints=checkpoints)[0]))
        return len(str(ag.explain(f, X)).splitlines())

    assert lines(10) == lines(100_000)
    assert calls.count(100_000) <= 2


@pytest.mark.parametrize("checkpoints", [None, 2])
def test_draws_are_fresh_and_seen_again_by_the_backward_pass(maybe_jit, checkpoints):
    rng = xp.random.default_rng(0)

    def loss(x):
        def step(u, _):
            noise = rng.normal(size=5)
            return u * noise, noise

        u, noises = ag.scan(step, x, length=6, checkpoints=checkpoints)
        return xp.sum(u), noises

    gradient = maybe_jit(ag.grad(loss, has_aux=True))
    (first, noises), (second, _) = gradient(X), gradient(X)
    assert_close(first, np.prod(noises, axis=0))
    assert len(np.unique(noises)) == 30 and not np.any(first == second)


def test_examples_of_vmap_get_their_own_draws():
    rng = xp.random.default_rng(0)

    def walk(u):
        return ag.scan(lambda u, _: (u, rng.normal(size=2) + u), u, length=4)[1]

    for f in ag.vmap(walk), ag.jit(ag.vmap(walk)), ag.vmap(ag.jit(walk)):
        assert len(np.unique(f(np.zeros(3)))) == 24


def test_numpy_draws_are_not_frozen_by_rolling():
    rng = np.random.default_rng(0)
    f = ag.jit(lambda x: ag.scan(lambda u, _: (u, u + rng.normal()), x, length=5)[1])
    with pytest.warns(ag.JitFallbackWarning):
        assert_close(f(0.0), np.random.default_rng(0).normal(size=5))


def test_a_step_may_branch_on_values():
    def step(u, x):
        return (u * x if x > 0 else u), float(x > 0)

    assert_close(ag.scan(step, 1.0, X)[1], X > 0)
    assert_close(ag.grad(lambda x: ag.scan(step, 1.0, x, checkpoints=2)[0])(X)[1:3], [0, 0.135])


def test_the_callers_arrays_stay_and_raw_stays_raw(maybe_jit):
    def step(u, x):
        x *= 2
        u += x
        return u, u

    init, xs = np.zeros(2), np.ones((3, 2))
    u, ys = maybe_jit(lambda init, xs: ag.scan(step, init, xs))(init, xs)
    assert type(u) is type(ys) is np.ndarray
    assert_close(ys[:, 0], [2, 4, 6])
    assert not init.any() and (xs == 1).all()


def test_float32_stays_float32(maybe_jit):
    def f(x):
        return ag.scan(lambda c, _: ((c[0] * c[1], c[1] + 0.5), c[0]), (x, 1.0), length=4)

    (u, _), ys = maybe_jit(f)(np.ones(2, np.float32))
    assert u.dtype == ys.dtype == np.float32
    assert_close(u, [7.5, 7.5])


def test_no_steps(maybe_jit):
    u, ys = maybe_jit(lambda x: ag.scan(lambda u, t: (u + 1, u * t), x, xp.zeros(0)))(X)
    assert_close(u, X)
    assert ys.shape == (0, 5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ag.scan(lambda c, x: (c, x), 0.0), ValueError, "xs or length"),
        (lambda: ag.scan(lambda c, x: (c, x), 0.0, X, length=4), ValueError, r"\[5, 4\]"),
        (lambda: ag.scan(lambda c, x: (c, x), 0.0, (X, 1.0)), TypeError, "float"),
        (lambda: ag.scan(lambda c, x: c, X, X), TypeError, r"\(carry, y\)"),
        (lambda: ag.scan(lambda c, x: (c, x), 0.0, X, checkpoints=0), ValueError, "checkpoints"),
        (lambda: ag.scan(lambda c, x: (c[1:], c), X, length=2), ValueError, "one shape"),
        (lambda: ag.scan(lambda c, x: ((c,), c), X, length=2), ValueError, "one nesting"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
