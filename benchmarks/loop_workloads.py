"""Recurrences, each written with its library's own scan, and timed against ``jax.lax.scan``.

``python -m benchmarks.loop_workloads [NAME ...]`` times the compiled value and gradient of each.
The column "plain" is the same program as a Python ``for`` loop under ``ag.jit``.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import arraygrad as ag
from benchmarks.workloads import Workload, logsumexp


def for_loop(step, carry, xs):
    total = 0.0
    for x in xs:
        carry, term = step(carry, x)
        total = total + term
    return total


def own_scan(step, carry, xs):
    """The sum of the results of the steps, by the loop that the library of `xs` offers."""
    if isinstance(xs, ag.Array):
        return ag.scan(step, carry, xs)[1].sum()
    if type(xs).__module__.startswith("jax"):
        import jax

        return jax.lax.scan(step, carry, xs)[1].sum()
    return for_loop(step, carry, xs)


def garch(xp, p, returns, loop=own_scan):
    def step(variance, r):
        return p[0] + p[1] * r * r + p[2] * variance, xp.log(variance) + r * r / variance

    return loop(step, p[0] * 1, returns)


def kalman(xp, dynamics, sensor, readings, loop=own_scan):
    def step(state, reading):
        mean, cov = state
        mean, cov = dynamics @ mean, dynamics @ cov @ dynamics.T + 0.1 * xp.eye(4, dtype=cov.dtype)
        spread = sensor @ cov @ sensor.T + xp.eye(2, dtype=cov.dtype)
        surprise = reading - sensor @ mean
        gain = xp.linalg.solve(spread, sensor @ cov).T
        misfit = surprise @ xp.linalg.solve(spread, surprise) + xp.linalg.slogdet(spread)[1]
        return (mean + gain @ surprise, cov - gain @ spread @ gain.T), misfit

    return loop(step, (xp.zeros_like(sensor[0]), xp.eye(4, dtype=sensor.dtype)), readings)


def quantum_control(xp, pulse, drift, drive, start, loop=own_scan):
    def step(state, strength):
        h = -0.01j * (drift + strength * drive)
        state = state + h @ (state + h @ (state + h @ state / 3) / 2)
        return state, xp.abs(state[3]) ** 2

    return loop(step, start + 0j, pulse)


def hmm(xp, logits, means, readings, loop=own_scan):
    """The forward algorithm in logarithms, for Gaussian emissions."""
    moves = logits - logsumexp(xp, logits, 1)[:, None]

    def step(belief, reading):
        belief = logsumexp(xp, belief[:, None] + moves, 0) - 0.5 * (reading - means) ** 2
        evidence = logsumexp(xp, belief, 0)
        return belief - evidence, evidence

    return loop(step, xp.zeros_like(means), readings)


def neural_ode(xp, weights, start, targets, loop=own_scan):
    """Runge-Kutta steps of a vector field with one hidden layer."""
    inner, outer, dt = weights[0], weights[1].T, 0.02

    def field(y):
        return xp.tanh(y @ inner) @ outer

    def step(y, target):
        k1 = field(y)
        k2 = field(y + dt / 2 * k1)
        k3 = field(y + dt / 2 * k2)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + field(y + dt * k3))
        return y, xp.sum((y - target) ** 2)

    return loop(step, start, targets)


def lstm(xp, weights, inputs, loop=own_scan):
    size = weights.shape[1] // 4
    from_input, from_state, bias = weights[: -size - 1], weights[-size - 1 : -1], weights[-1]

    def sigmoid(z):
        return 1 / (1 + xp.exp(-z))

    def step(state, x):
        h, c = state
        z = x @ from_input + h @ from_state + bias
        take, keep, new, show = (z[:, k * size : (k + 1) * size] for k in range(4))
        c = sigmoid(keep) * c + sigmoid(take) * xp.tanh(new)
        h = sigmoid(show) * xp.tanh(c)
        return (h, c), xp.sum(h * h)

    blank = xp.zeros((inputs.shape[1], size), dtype=weights.dtype)
    return loop(step, (blank, blank), inputs)


def split_step(xp, potential, wave, squared_frequencies, gains, loop=own_scan):
    """The nonlinear Schroedinger equation, by Fourier transforms."""
    drift = xp.exp(-0.005j * squared_frequencies)

    def step(psi, gain):
        psi = xp.fft.ifft(drift * xp.fft.fft(psi))
        density = xp.real(psi) ** 2 + xp.imag(psi) ** 2
        return psi * xp.exp(-0.01j * (potential + gain * density)), xp.sum(density * potential)

    return loop(step, wave + 0j, gains)


def _split_step_inputs(rng):
    x = np.linspace(-8, 8, 256, endpoint=False)
    frequencies = 2 * np.pi * np.fft.fftfreq(256, x[1] - x[0])
    return 0.1 * x**2, np.exp(-((x - 1) ** 2)), frequencies**2, rng.random(500)


LOOP_WORKLOADS = {
    "garch": Workload(garch, lambda r: (np.array([0.1, 0.1, 0.8]), r.normal(size=10_000))),
    "kalman": Workload(
        kalman, lambda r: (0.9 * np.eye(4), r.normal(size=(2, 4)), r.normal(size=(1000, 2)))
    ),
    "quantum_control": Workload(
        quantum_control, lambda r: (r.random(1000), *r.random((2, 4, 4)), np.eye(4)[0])
    ),
    "hmm": Workload(hmm, lambda r: (r.normal(size=(16, 16)), *map(r.standard_normal, (16, 2000)))),
    "neural_ode": Workload(
        neural_ode,
        lambda r: (0.2 * r.normal(size=(2, 8, 64)), r.normal(size=8), r.normal(size=(500, 8))),
    ),
    "lstm": Workload(lstm, lambda r: (0.1 * r.normal(size=(97, 256)), r.normal(size=(200, 8, 32)))),
    "split_step": Workload(split_step, _split_step_inputs),
}


def _timed(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, and the seconds of the first call and of the median later one."""
    seconds: list[float] = []
    while len(seconds) < 6 or sum(seconds[1:]) < 0.2:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], statistics.median(seconds[1:])


def _ours(loss: Callable[..., Any], inputs: Any, loop: Callable[..., Any]) -> Callable[[], Any]:
    xp = ag.namespace(np)
    compiled = ag.jit(ag.value_and_grad(lambda *args: loss(xp, *args, loop=loop)), strict=True)
    return lambda: compiled(*inputs)


def _jax(loss: Callable[..., Any], inputs: Any) -> Callable[[], Any]:
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled = jax.jit(jax.value_and_grad(lambda *args: loss(jax.numpy, *args)))
    placed = jax.device_put(inputs)
    return lambda: jax.block_until_ready(compiled(*placed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(LOOP_WORKLOADS))
    parser.add_argument("--no-plain", action="store_true", help="leave out the Python loops")
    options = parser.parse_args()
    if unknown := set(options.names).difference(LOOP_WORKLOADS):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    forms = {"scan": own_scan} | ({} if options.no_plain else {"plain": for_loop})
    print(f"{'first call, later calls':24}", *(f"{form:>20}" for form in ("lax.scan", *forms)))
    ratios = []
    for name in options.names or LOOP_WORKLOADS:
        loss, make_inputs = LOOP_WORKLOADS[name]
        inputs = make_inputs(np.random.default_rng(0))
        cells = [_timed(_jax(loss, inputs))]
        cells += [_timed(_ours(loss, inputs, loop)) for loop in forms.values()]
        for result, _, _ in cells[1:]:
            for found, expected in zip(result, cells[0][0]):
                np.testing.assert_allclose(found, expected, atol=1e-8 * abs(expected).max())
        ratios.append(cells[0][2] / cells[1][2])
        times = (f"{first:6.2f} s {1000 * later:8.3f} ms" for _, first, later in cells)
        print(f"{name:24}", *times, f"{ratios[-1]:6.2f}x", flush=True)
    print(f"lax.scan / ag.scan: {statistics.geometric_mean(ratios):.2f}x as a geometric mean")


if __name__ == "__main__":
    main()
