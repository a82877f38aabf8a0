"""A user's file for mypy, which never runs. Each ``type: ignore`` is a mistake it has to find."""

from typing import assert_type

import numpy as np

import arraygrad as ag

xp = ag.namespace(np)


def functions(x: ag.Array) -> None:
    assert_type(xp.sum(x, axis=0), ag.Array)
    assert_type(xp.zeros((2, 3), dtype=xp.float32, device="cpu"), ag.Array)
    assert_type(xp.asarray([1.0], requires_grad=True), ag.Array)
    assert_type(xp.einsum("ij->i", x), ag.Array)
    assert_type(xp.polyder(xp.fabs(x), m=2), ag.Array)
    assert_type(xp.linalg.solve(x, x), ag.Array)
    assert_type(xp.linalg.eigh(x).eigenvalues, ag.Array)
    assert_type(xp.fft.rfft(x, n=4), ag.Array)
    assert_type(xp.fft.fftfreq(4), ag.Array)
    assert_type(xp.special.erf(x), ag.Array)
    assert_type(xp.random.default_rng(0).normal(size=3), ag.Array)
    assert_type(x.__array_namespace__().exp(x), ag.Array)


def mistakes(x: ag.Array) -> None:
    xp.sum(x, axes=0)  # type: ignore[call-arg]
    xp.summ(x)  # type: ignore[attr-defined]
    xp.linalg.solve(x)  # type: ignore[call-arg]
    xp.linalg.solved(x, x)  # type: ignore[attr-defined]
    xp.fft.rfft(x, n="four")  # type: ignore[arg-type]
    xp.special.erf(x, x)  # type: ignore[call-arg]
    xp.special.erff(x)  # type: ignore[attr-defined]
    xp.random.default_rng(0).normal(shape=3)  # type: ignore[call-arg]
    ag.grad(functions, has_aux="yes")  # type: ignore[arg-type]


def operators(x: ag.Array, y: ag.Array) -> None:
    assert_type(x + y - 1, ag.Array)
    assert_type(2.0 * x / y**2, ag.Array)
    assert_type(1 - x // 2 % 3, ag.Array)
    assert_type(x.T @ y.mT, ag.Array)
    assert_type(x * np.ones(3), ag.Array)
    assert_type(-x + abs(+y), ag.Array)
    assert_type(~(x < y) & (x >= 0) | (y > 0), ag.Array)
    assert_type(x == y, ag.Array)
    assert_type(x != 0, ag.Array)
    assert_type(x[0, ..., None], ag.Array)
    assert_type(x.reshape(2, -1).sum(axis=0), ag.Array)
    assert_type(x.shape, tuple[int, ...])
    assert_type(float(x) + len(x) + int(x), float)
    x += 1
    x @= y
    x[1:] *= y[:-1]
    x[x < 0] = 0.0
    for row in x:
        assert_type(row, ag.Array)
    np.asarray(x)
    assert_type(x, ag.Array)


def transforms(w: ag.Array) -> None:
    def loss(v: ag.Array) -> ag.Array:
        return xp.sum(v * v)

    value, gradient = ag.jit(ag.value_and_grad(loss))(w)
    print(value + gradient)
    loss(w).backward()
    assert w.grad is not None
    with ag.no_grad():
        w -= 0.1 * w.grad
    w.grad = None
