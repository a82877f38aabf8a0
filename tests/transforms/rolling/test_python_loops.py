"""Plain Python loops compile as loops, and give what they give eagerly."""

import dataclasses
import math
import types

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

pytestmark = pytest.mark.interpreter
N = 40
DATA = np.random.default_rng(0).normal(size=(N, 3))
X = np.array([0.3, -0.6, 0.9])


def scalar_steps(x):
    t, s = 0.0, x[0]
    for k in range(2, 3 * N, 3):
        t += 0.1
        s = math.sin(s) * x[1] + t / k
    return s * t


def rows_and_counters(x):
    total, seen = 0, 0
    for k, (row, weight) in enumerate(zip(DATA, DATA[:, 0].tolist()), 1):
        total += np.tanh(row @ x) * weight / k
        seen += 2
    return total * [1.0, 2.0][seen - 2 * N + 1] + row[0] * x[0]


def writes_rows(x):
    path = np.zeros((N, 3))
    path[0] = x
    for k in range(1, N):
        path[k] = np.cos(path[k - 1]) * x
    for k in reversed(range(N - 1)):
        path[k, 1:] += 0.5 * path[k + 1, :-1]
    return path


def collects(x):
    states, times = [x], [0.0]
    for _ in range(N):
        states.append(np.sin(states[-1]) + x)
        times.append(times[-1] + 0.5)
    return np.stack(states, axis=1) @ np.array(times) + states[3] * len(states) + sum(states)


def collects_pairs(x):
    found = [(np.sin(row @ x), row[0] * x[1]) for row in DATA]
    return np.array(found) * found[-2][1]


def snapshots(x):
    u, kept = x, []
    for k in range(N):
        u = np.sin(u) + x
        if k % 7 == 0:
            kept.append(u.copy())
    return np.concatenate(kept)


def swaps_buffers(x):
    before, now, after = np.zeros(5), np.zeros(5), np.zeros(5)
    first = now
    for _ in range(N + 1):
        after[1:-1] = 0.4 * (now[2:] + now[:-2]) - 0.3 * before[1:-1] + x
        before, now, after = now, after, before
    return now + 2 * first


def hands_on_arrays(x):
    old = u = x * 1
    for _ in range(N):
        u[0] = 0.5
        old, u = u, np.sin(u + 0.1 * old)
    return u * old


def branches(x):
    s = x[0]
    for k, row in enumerate(DATA):
        if k % 3 == 0:
            continue
        if not np.isfinite(s):
            raise ValueError("it diverged")
        if (d := row @ x) > 0.2:
            s = s + np.sqrt(d)
        elif d < -0.2:
            s = s * 0.9
    return s


def breaks(x):
    s, is_done = 0.0, False
    for row in DATA:
        s = s + (row @ x) ** 2
        if s > 9:
            is_done = True
            break
    else:
        s = -s
    return s * (2 if is_done else 3)


def converges(x):
    r = a = 2 + np.sum(x**2)
    while abs(r * r - a) > 1e-13 * a:
        r = (r + a / r) / 2
    return r


def until_a_time(x):
    t, u, history = 0.0, x, []
    while t < 10:
        u, t = u - 0.1 * np.sin(u), t + 0.1
        history.append(u)
    return np.array(history)


def relaxes(x):
    u, v = np.zeros(5), np.zeros(5)
    while True:
        v[1:-1] = 0.2 * (u[2:] + u[:-2]) + x
        u, v = v, u
        if np.max(abs(u - v)) < 1e-13:
            return u


def factorises(x):
    a = np.exp(-np.abs(DATA[:, :1] * x[0] - DATA[:, 0] * x[0])) + np.eye(N)
    for i in range(N):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[j, :j]
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return np.tril(a)


def sums_triangles(x):
    y = np.zeros(N)
    for i in range(N):
        s = 0.0
        for j in range(max(i - 5, 0), i):
            s += DATA[j, 0] * x[j % 3]
        y[i] = s
    return y


@dataclasses.dataclass
class State:
    position: np.ndarray
    speed: np.ndarray


def keeps_state_in_objects(x):
    solver, table = types.SimpleNamespace(state=State(x, x * 0), steps=0), {"energy": 0.0}
    pair, scale = [x[0], x[1]], x[2]

    def advance():
        nonlocal scale
        q, p = solver.state.position, solver.state.speed
        solver.state, scale = State(q + 0.1 * p, p - 0.1 * np.sin(q)), 0.9 * scale
        solver.steps += 1

    for _ in range(N):
        with np.errstate(all="ignore"):
            advance()
        pair[0], pair[1] = pair[1], np.cos(pair[0])
        table["energy"] += sum([v**2 * scale for v in solver.state.speed])
    return table["energy"] + solver.steps * pair[0]


def writes_through_views(x):
    u = np.zeros(5)
    inner, left = u[1:-1], u[:-2]
    for _ in range(N):
        inner += 0.1 * np.cos(left) * x
    return u


ROLLED = [
    scalar_steps, rows_and_counters, writes_rows, collects, collects_pairs, snapshots,
    swaps_buffers, hands_on_arrays, branches, breaks, converges, until_a_time, relaxes, factorises,
    sums_triangles, keeps_state_in_objects, writes_through_views,
]  # fmt: skip


def indexes_a_list(x):
    rates, s = [[0.1 * k] for k in range(N)], x
    for k in range(N):
        s = np.sin(s) + rates[k][0]
    return s


def grows(x):
    for _ in range(N):
        x = np.append(x, np.sin(x[-2]))
    return x


def keeps_a_row_and_writes_to_it(x):
    table = DATA * x
    last = table[0]
    for k in range(N):
        last = table[k]
    last[0] = 5.0
    return table


def appends_one_buffer(x):
    u, seen = x * 1, []
    for _ in range(N):
        u += 0.1
        seen.append(u)
    return np.stack(seen) ** 2


def shares_its_iterator(x):
    rows, s = enumerate(DATA), x[0]
    for _, row in rows:
        s = s + row @ x
        if _ == 20:
            break
    return s * next(rows)[1]


UNROLLED = [
    indexes_a_list, grows, keeps_a_row_and_writes_to_it, appends_one_buffer, shares_its_iterator,
]  # fmt: skip


@pytest.mark.parametrize("f", ROLLED + UNROLLED)
def test_results_and_gradients(f):
    def loss(x):
        result = f(x)
        return np.sum(np.sin(result)), result

    compiled = ag.jit(ag.grad(loss, has_aux=True), strict=True)
    for x in X, X * 0.3:
        steps = [loss(x + h)[0] - loss(x - h)[0] for h in 1e-6 * np.eye(3)]
        gradient, result = compiled(x)
        assert_close(result, f(x))
        assert_close(gradient, np.array(steps) / 2e-6, rtol=1e-5, atol=1e-6)
    reasons = ag.explain(f, X).reasons
    assert bool(reasons) == (f in UNROLLED), reasons
    assert all("test_python_loops.py:" in reason for reason in reasons)


def test_tracing_does_not_depend_on_the_number_of_steps():
    def f(x, count):
        seen = []
        for k in range(count):
            x = 0.5 * np.sin(x) + 1 / (k + 1)
            seen.append(x)
        return np.sum(np.array(seen))

    short, long = (str(ag.explain(ag.grad(f), 0.3, count)) for count in (1000, 1_000_000))
    assert len(short.splitlines()) == len(long.splitlines())


def test_one_version_serves_any_number_of_iterations():
    traces = []
    compiled = ag.jit(ag.grad(lambda x: traces.append(None) or converges(x)), strict=True)
    for x in 10.0 ** np.arange(6)[:, None] * X:
        assert_close(compiled(x), x / np.sqrt(2 + x @ x))
    assert len(traces) == 1


def test_errors_in_any_step_are_raised():
    def walk(x, positions):
        for k in positions:
            x[k] += 1.0

    x, positions, compiled = np.zeros(3), np.arange(N) % 3, ag.jit(walk, strict=True)
    compiled(x, positions)
    assert_close(x, np.bincount(positions))
    positions[-2] = 3
    with pytest.raises(IndexError):
        compiled(x, positions)
    compiled = ag.jit(branches, strict=True)
    compiled(X)
    with pytest.raises(ValueError, match="diverged"):
        compiled(X * np.inf)


def test_state_outside_the_function_is_read_and_left_as_in_python():
    model = types.SimpleNamespace(u=np.ones(3), rate=0.1, calls=0, log=[])

    def f(x):
        for _ in range(N):
            model.calls += 1
            model.u = model.u + model.rate * x
            model.log.append(model.u[0])
        return model.u

    compiled = ag.jit(f, strict=True)
    assert_close(compiled(X), 1 + 0.1 * N * X)
    assert model.calls == N == len(model.log)
    model.rate = 0.2
    assert_close(compiled(X), 1 + 0.3 * N * X)
    assert_close(model.log[-1], model.u[0])
