"""Fit a small neural network to handwritten digits with SciPy's L-BFGS and a compiled gradient.

The data are scikit-learn's copy of the test set of "Optical Recognition of Handwritten Digits"
(E. Alpaydin and C. Kaynak, UCI Machine Learning Repository): 1,797 images of 8 by 8 pixels.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import arraygrad as ag

xp = ag.namespace(np)

PIXELS, HIDDEN, CLASSES = 64, 32, 10
SHAPES = [(PIXELS, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)]
DECAY = 1e-4


def unpack(theta: Any) -> list[Any]:
    """The weights and biases, as views of the one vector that SciPy optimises."""
    arrays, start = [], 0
    for shape in SHAPES:
        size = int(np.prod(shape))
        arrays.append(xp.reshape(theta[start : start + size], shape))
        start += size
    return arrays


def scores(theta: Any, images: Any) -> Any:
    w1, b1, w2, b2 = unpack(theta)
    return xp.tanh(images @ w1 + b1) @ w2 + b2


def loss(theta: Any, images: Any, one_hot: Any) -> Any:
    """Cross-entropy with weight decay, in ordinary array code."""
    z = scores(theta, images)
    z -= xp.max(z, axis=1, keepdims=True)
    log_probability = z - xp.log(xp.sum(xp.exp(z), axis=1, keepdims=True))
    return -xp.mean(xp.sum(one_hot * log_probability, axis=1)) + DECAY * xp.sum(theta**2)


def milliseconds(function: Callable[..., Any], *args: Any, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main(iterations: int) -> None:
    images, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(
        images / 16, labels, test_size=0.25, random_state=0, stratify=labels
    )
    data = train, np.eye(CLASSES)[train_labels]
    theta = np.random.default_rng(0).normal(0, 0.1, sum(map(np.prod, SHAPES)))
    print(f"Fitting {theta.size:,} parameters to {len(train):,} images")

    eager = ag.value_and_grad(loss)
    compiled = ag.jit(eager, strict=True)
    first_call = milliseconds(compiled, theta, *data, repeats=1)
    steps = itertools.count(1)

    def report(intermediate_result: OptimizeResult) -> None:
        if (step := next(steps)) == 1 or step % 20 == 0:
            print(f"  iteration {step:4d}   loss {intermediate_result.fun:.4f}")

    options = {"maxiter": iterations}
    fit = minimize(compiled, theta, data, "L-BFGS-B", jac=True, callback=report, options=options)
    correct = np.asarray(xp.argmax(scores(fit.x, test), axis=1)) == test_labels
    print(f"Held-out accuracy: {correct.mean():.1%} of {len(test)} images")

    slow, fast = (milliseconds(f, fit.x, *data, repeats=iterations) for f in (eager, compiled))
    print(f"Value and gradient: eager {slow:.2f} ms, compiled {fast:.2f} ms ({slow / fast:.1f}x)")
    print(f"First compiled call: {first_call:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fit a small network to handwritten digits.")
    parser.add_argument("--iterations", type=int, default=200)
    main(parser.parse_args().iterations)
