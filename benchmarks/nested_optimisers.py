"""``python -m benchmarks.nested_optimisers``: loops that converge, inside another derivative.

The problems are GradBench's `saddle` and `particle`. Ours are plain Python, and JAX's use
``lax.while_loop``, through which only forward mode passes.
"""

import functools
import statistics
import time

import jax
import numpy as np

import arraygrad as ag


def while_in_python(goes_on, step, state):
    while goes_on(state):
        state = step(state)
    return state


def descend(xp, loop, gradient_of, f, x):
    """Gradient descent whose rate doubles after ten good steps, and halves after a bad one."""
    gradient = gradient_of(f)

    def goes_on(state):
        _, _, slope, rate, _ = state
        size = xp.sqrt(xp.sum(slope * slope))
        return (size > 1e-5) & (rate * size > 1e-5)

    def step(state):
        x, value, slope, rate, streak = state
        trial = x - rate * slope
        lower = f(trial)
        is_better = lower < value
        streak = xp.where(is_better, streak + 1, 0)
        return (
            xp.where(is_better, trial, x),
            xp.where(is_better, lower, value),
            xp.where(is_better, gradient(trial), slope),
            xp.where(is_better, xp.where(streak == 10, 2 * rate, rate), rate / 2),
            streak % 10,
        )

    return loop(goes_on, step, (x, f(x), gradient(x), xp.asarray(1e-5), xp.asarray(0)))[0]


def saddle(xp, loop, gradient_of, start):
    least = functools.partial(descend, xp, loop, gradient_of)

    def height(x, y):
        return xp.sum(x * x) - xp.sum(y * y)

    return least(lambda x: height(x, least(lambda y: -height(x, y), start)), start)


def particle(xp, loop, gradient_of, start):
    def miss(control):
        charges = xp.stack(
            [xp.stack([10.0 + 0 * control[0], 10 - control[0]]), xp.asarray([10.0, 0])]
        )
        force = gradient_of(lambda x: xp.sum(xp.sum((x - charges) ** 2, axis=1) ** -0.5))

        def step(state):
            x, velocity = state
            return x + 0.1 * velocity, velocity - 0.1 * force(x)

        first = xp.asarray([0.0, 8.0]), xp.asarray([0.75, 0.0])
        x, velocity = loop(lambda state: state[0][1] + 0.1 * state[1][1] > 0, step, first)
        return (x[0] - x[1] / velocity[1] * velocity[0]) ** 2

    return descend(xp, loop, gradient_of, miss, start)


def _timed(call):
    """The result, the seconds of the first call, and the milliseconds of the median later one."""
    seconds = []
    for _ in range(12):
        start = time.perf_counter()
        result = np.asarray(call())
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], 1e3 * statistics.median(seconds[1:])


def main():
    jax.config.update("jax_enable_x64", True)
    print("| Program | `jit`, ms | `jax.jit`, ms | First call, s | JAX's first call, s |")
    print("|---|--:|--:|--:|--:|")
    for program, start in (saddle, np.ones(2)), (particle, np.zeros(1)):
        ours = ag.jit(functools.partial(program, np, while_in_python, ag.grad), strict=True)
        theirs = jax.jit(functools.partial(program, jax.numpy, jax.lax.while_loop, jax.jacfwd))
        found, expected = (_timed(functools.partial(f, start)) for f in (ours, theirs))
        np.testing.assert_allclose(found[0], expected[0], atol=1e-4)
        cells = found[2], expected[2], found[1], expected[1]
        print(f"| {program.__name__} |", *(f"{cell:.3g} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
