"""``python -m benchmarks.overheads``: what following Python, checks and rolled loops cost.

Each row times two forms of one program in turns, and compares their medians.
"""

import statistics
import subprocess
import sys
import time

import numpy as np

import arraygrad as ag

_RANDOM = np.random.default_rng(0)
_FIRST_GRADIENT = """
import time, numpy as np, arraygrad as ag
f = lambda x: np.sum(np.sin(x) * x)
start = time.perf_counter()
ag.grad(f)(np.ones(3))
print(1e3 * (time.perf_counter() - start))
"""


def _medians(*calls, seconds=1.0):
    """In milliseconds. Quick calls are timed a hundred at a time."""

    def timed(call, repeats):
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return 1e3 * (time.perf_counter() - start) / repeats

    repeats = 100 if [timed(call, 1) for call in calls * 2][-1] < 0.1 else 1
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        times.append([timed(call, repeats) for call in calls])
    return list(map(statistics.median, zip(*times)))


def writes(transform):
    def filled(make):
        def loss(x):
            y = make(x)
            for k in range(1, len(x)):
                y[k] = np.sin(y[k - 1]) + x[k]
            return np.sum(y**2)

        gradient, x = transform(ag.grad(loss)), _RANDOM.random((200, 50))
        return lambda: gradient(x)

    return filled(lambda x: np.zeros(x.shape, like=x)), filled(lambda x: np.zeros(x.shape))


def pure_python():
    def count_words():
        counts = {}
        for k in range(20_000):
            word = f"w{k * k % 101}"
            counts[word] = counts.get(word, 0) + len(word)
        return sum(sorted(counts.values())[:5])

    gradient = ag.grad(lambda x: x * count_words())
    return count_words, lambda: gradient(1.0)


def checks():
    def loss(w, x, y):
        return np.mean((np.tanh(x * w[0] + w[1]) - y) ** 2)

    def checked(w, x, y):
        if np.any(np.isnan(x)) or np.any(y < 0):
            raise ValueError("bad data")
        if not np.all(np.isfinite(w)):
            raise ValueError("bad weights")
        return loss(w, x, y)

    inputs = _RANDOM.random(2), *_RANDOM.random((2, 1_000_000))
    plain, careful = (ag.jit(ag.value_and_grad(f), strict=True) for f in (loss, checked))
    return lambda: plain(*inputs), lambda: careful(*inputs)


def million_steps():
    import jax

    jax.config.update("jax_enable_x64", True)

    def looped(p):
        s = 0.1
        for _ in range(1_000_000):
            s = np.sin(s) * p[0] + p[1]
        return s

    def scanned(p):
        return jax.lax.scan(lambda s, _: (jax.numpy.sin(s) * p[0] + p[1], None), 0.1, length=10**6)[
            0
        ]

    p, ours, theirs = np.array([0.9, 0.2]), ag.jit(ag.grad(looped)), jax.jit(jax.grad(scanned))
    start = time.perf_counter()
    found = ours(p)
    print(f"A million steps take {time.perf_counter() - start:.2f} s in the first call.\n")
    np.testing.assert_allclose(found, theirs(p))
    return lambda: theirs(p).block_until_ready(), lambda: ours(p)


def main():
    command = [sys.executable, "-c", _FIRST_GRADIENT]
    first = statistics.median(float(subprocess.check_output(command)) for _ in range(5))
    print(f"The first gradient of a small function takes {first:.0f} ms.")
    rows = {
        "Writes into `np.zeros`, against `like=x`, eager": writes(lambda f: f),
        "The same, compiled": writes(ag.jit),
        "Pure Python inside `grad`, against outside": pure_python(),
        "A compiled loss with three checks, against none": checks(),
        "A million scalar steps in a `for` loop, against `lax.scan`": million_steps(),
    }
    print("| Program | Baseline, ms | Program, ms | Ratio |\n|---|--:|--:|--:|")
    for name, calls in rows.items():
        base, found = _medians(*calls)
        print(f"| {name} | {base:.3g} | {found:.3g} | {found / base:.2f} |")


if __name__ == "__main__":
    main()
