"""Smooth functions whose code meets a tie, against the same functions written without one."""

import itertools
import math

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

xp = ag.namespace(np)
RAMP = 2.0 * np.arange(6)
SHEAR = np.outer([0.0, 1.0, 0.0], [0.0, 0.0, 1.0])


def resampled(shift):
    at = np.arange(1.0, 4.0) + shift
    below, above = np.floor(at).astype(int), np.ceil(at).astype(int)
    return np.sum(RAMP[below] + (at - below) * (RAMP[above] - RAMP[below]))


def resampled_by_hand(shift):
    at = 2 + float(shift)
    below, above = math.floor(at), math.ceil(at)
    return RAMP[below] + (at - below) * (RAMP[above] - RAMP[below])


def checked_root(x):
    if x < 0:
        raise ValueError("negative")
    return np.cos(np.sqrt(x))


def stretches(s):
    f = np.eye(3) + s * SHEAR
    return np.sum(np.linalg.eigvalsh(f.T @ f) ** 1.5)


#: A function, a point, and its first two derivatives there. None where there is no second.
CASES = {
    "signed log": (lambda x: np.sign(x) * np.log1p(np.abs(x)), 0.0, 1, None),
    "copied sign": (lambda x: np.copysign(np.tanh(np.abs(x)), x), 0.0, 1, 0),
    "softplus": (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), 0.0, 0.5, 0.25),
    "softplus by where": (lambda x: x * (x > 0) + np.log1p(np.exp(-abs(x))), 0.0, 0.5, 0.25),
    "scaled square": (lambda x: (abs(x) / 2) ** 2, 0.0, 0, 0.5),
    "resampling": (resampled, 0.0, 6, 0),
    "resampling by hand": (resampled_by_hand, 0.0, 2, 0),
    "short cut": (lambda c: np.exp(3 * c) if c != 0 else 1.0, 0.0, 3, 9),
    "truth": (lambda c: np.exp(3 * c) if c else 1.0, 0.0, 3, 9),
    "python float": (lambda c: 1.0 if float(c) == 1 else float(c) ** 3, 1.0, 3, 6),
    "removable": (lambda x: np.expm1(x) / x if x != 0 else 1.0, 0.0, 1 / 2, 1 / 3),
    "cancelling": (lambda x: (np.exp(x) - 1) / x if x != 0 else 1.0, 0.0, 1 / 2, 1 / 3),
    "box-cox": (lambda k: 1.0 if abs(k) < 1e-8 else np.expm1(k) / k, 0.0, 1 / 2, 1 / 3),
    "second-order tie": (lambda x: 1.0 if x * x == 0 else np.exp(x), 0.0, 1, 1),
    "mask": (lambda c: np.sum((c * RAMP)[c * RAMP != 0]), 0.0, 30, 0),
    "edge of the domain": (lambda x: np.cos(np.sqrt(x)), 0.0, -1 / 2, 1 / 12),
    "checked edge": (checked_root, 0.0, -1 / 2, 1 / 12),
    "squared root": (lambda x: np.sqrt(x * x) ** 2, 0.0, 0, 2),
    "squared angle": (lambda t: np.arccos(np.cos(t)) ** 2, 0.0, 0, 2),
    "parallel resistors": (lambda r: 1 / (1 / r + 1 / 2), 0.0, 1, -1),
    "far from zero": (lambda x: np.sin(x - 1e6) if x != 1e6 else 0.0, 1e6, 1, 0),
    "tiny scale": (lambda x: np.expm1(1e7 * x) / 1e7 if x != 0 else 0.0, 0.0, 1, 1e7),
    "stretches": (stretches, 0.0, 0, 4.5),
    "svd": (lambda s: np.sum(np.linalg.svdvals(np.eye(3) + s * SHEAR) ** 3), 0.0, 0, 4.5),
}  # fmt: skip

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning", "error::arraygrad.linalg.DegenerateSpectrumWarning"
)


def forward(f):
    return lambda x: ag.jvp(f, (x,), (1.0,))[1]


def pulled(f):
    return lambda x: ag.vjp(f, x)[1](1.0)[0]


@pytest.mark.parametrize("derivative", [ag.grad, forward, pulled, ag.jacobian])
@pytest.mark.parametrize("name", CASES)
def test_first_derivative(name, derivative):
    f, x, expected, _ = CASES[name]
    assert_close(derivative(f)(x), expected, 1e-7, 1e-8)


@pytest.mark.parametrize("second", [ag.hessian, lambda f: ag.grad(ag.grad(f))], ids=["fr", "rr"])
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[3] is not None])
def test_second_derivative(name, second):
    f, x, _, expected = CASES[name]
    assert_close(second(f)(x), expected, 1e-5, 1e-6)


SOME = ["signed log", "softplus by where", "resampling", "short cut", "python float", "stretches"]
WAYS = {
    "jit outside": lambda f, d: ag.jit(d(f)),
    "jit inside": lambda f, d: d(ag.jit(f)),
    "checkpoint": lambda f, d: d(ag.checkpoint(f)),
    "vmap outside": lambda f, d: lambda x: ag.vmap(d(f))(np.array([x + 0.25, x]))[1],
    "vmap inside": lambda f, d: d(lambda x: ag.vmap(f)(x + np.array([0.25, 0]))[1]),
    "compiled vmap": lambda f, d: ag.jit(lambda x: ag.vmap(d(f))(x + np.zeros(2))[1]),
    "scan": lambda f, d: d(scanned(f)),
    "compiled scan": lambda f, d: ag.jit(d(scanned(f))),
    "inside a compiled scan": lambda f, d: ag.jit(scanned(d(f))),
    "scan inside jit": lambda f, d: d(ag.jit(scanned(f))),
    "compiled loops": lambda f, d: ag.jit(d(scanned(scanned(f)))),
    "inside compiled loops": lambda f, d: ag.jit(scanned(scanned(d(f)))),
    "inside mapped loops": lambda f, d: ag.jit(
        lambda x: ag.vmap(scanned(d(f)))(x + np.zeros(2))[1]
    ),
}


def scanned(f):
    return lambda x: ag.scan(lambda s, w: (s + w * f(x), None), 0 * x, np.full(3, 1 / 3))[0]


@pytest.mark.parametrize(
    ("name", "way"),
    [
        *itertools.product(SOME, list(WAYS)[:6]),
        *itertools.product(["signed log"], list(WAYS)[6:]),
        ("softplus by where", "compiled scan"),
        ("stretches", "compiled scan"),
    ],
)
def test_under_other_transforms(name, way):
    f, x, *expected = CASES[name]
    order = 2 if name in ("stretches", "softplus by where") else 1
    derivative = WAYS[way](f, ag.grad if order == 1 else ag.hessian)
    derivative(x + 0.125)
    assert_close(derivative(x), expected[order - 1], 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_other_dtypes(dtype):
    def f(z):
        return np.sum(np.real(np.where(z == 0, 0, np.sin(z)) * np.arange(3, dtype=dtype)))

    found = ag.grad(f)(np.array([1, 0, 0], dtype))
    assert found.dtype == dtype
    assert_close(found, [0, 1, 2], 1e-4)


def test_other_back_ends(xp):
    gradient = ag.grad(lambda x: xp.sum(xp.sign(x) * xp.log1p(xp.abs(x))))
    assert_close(np.asarray(gradient(xp.asarray([0.0, 1.0]))), [1, 0.5], 1e-8)


def test_a_structural_zero_keeps_its_branch_beside_one_that_moves():
    def f(c):
        total = sum(c[k] * (k + 1) for k in range(3) if c[k] != 0)
        return total + sum(1 / (a - b) for a in c for b in c if a - b != 0)

    assert_close(ag.grad(f)(np.array([1.0, 0.0, 2.0])), [1, 2, 3], 1e-8)


def test_a_rotation_by_no_angle():
    def turned(w, v=np.array([1.0, 2.0, 3.0])):  # noqa: B008
        angle = np.linalg.norm(w)
        if angle < 1e-12:
            return v
        k = w / angle
        return (
            v * np.cos(angle) + np.cross(k, v) * np.sin(angle) + k * (k @ v) * (1 - np.cos(angle))
        )

    expected = np.cross(np.eye(3), [1, 2, 3]).T
    assert_close(ag.jacobian(turned)(np.zeros(3)), expected, 1e-7, 1e-7)


def test_a_loop_that_starts_at_its_solution():
    def root(p, x=2.0):
        while abs(x * x - p) > 1e-12:
            x = x - (x * x - p) / (2 * x)
        return x

    assert_close(ag.grad(root)(4.0), 0.25, 1e-7)


KINKS = {
    "relu": (lambda x: np.sum(np.where(x > 0, x, 0)), [0.0, 1.0], [0, 1]),
    "closed relu": (lambda x: np.sum(np.where(x >= 0, x, 0)), [0.0, -1.0], [1, 0]),
    "step": (lambda x: np.sum(np.sign(x) + np.floor(x) + x), [0.0, 1.0], [1, 1]),
    "length": (lambda x: np.sqrt(np.sum(x * x)), [0.0, 0.0], [0, 0]),
    "root": (lambda x: np.sum(np.sqrt(x)), [0.0, 4.0], [np.inf, 0.25]),
    "median": (lambda x: sorted(x)[1], [1.0, 1.0, 1.0], [0, 1, 0]),
    "largest": (lambda x: max(x), [5.0, 1.0, 5.0], [1, 0, 0]),
    "hole": (lambda x: np.sum(np.where(x == 0, 7, x)), [0.0, 1.0], [0, 1]),
    "entropy": (lambda p: np.sum(np.where(p > 0, p * np.log(p), 0)), [1.0, 0.0], [1, 0]),
}


@pytest.mark.parametrize("name", KINKS)
def test_a_true_kink_keeps_its_convention_exactly(name, maybe_jit):
    f, x, expected = KINKS[name]
    assert maybe_jit(ag.grad(f))(np.array(x)).tolist() == expected


def test_a_kink_in_one_example_leaves_the_others_right():
    def f(x, a):
        return np.sign(x) * np.log1p(abs(x)) + a * np.where(x > 0, x, 0)

    assert_close(ag.vmap(ag.grad(f))(np.zeros(2), np.array([0.0, 5.0])), [1, 0], 1e-8)


@pytest.mark.parametrize("derivative", [ag.grad, lambda f: ag.jacobian(f, mode="forward")])
def test_a_kink_in_one_input_leaves_the_others_right(derivative):
    def f(x):
        return np.sign(x[0]) * np.log1p(abs(x[0])) + np.where(x[1] > 0, x[1], 0) + abs(x[2])

    assert_close(derivative(f)(np.zeros(3)), [1, 0, 0], 1e-8)


def test_a_tie_elsewhere_leaves_shared_maxima_shared():
    gradient = ag.grad(lambda x: np.max(x[1:]) + np.where(x[0] > 0, x[0], 0))
    assert gradient(np.zeros(5)).tolist() == [0, 0.25, 0.25, 0.25, 0.25]


def test_an_earlier_call_does_not_excuse_a_tie(maybe_jit):
    gradient = maybe_jit(ag.grad(lambda c, t: np.sum(np.where(c * t != 0, c * t, 0))))
    for _ in range(6):
        assert_close(gradient(np.array([1.0, 2.0]), np.array([0.0, 3.0])), [0, 3])
    assert_close(gradient(np.array([0.0, 2.0]), np.array([4.0, 3.0])), [4, 3], 1e-8)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_constant_zero_beats_an_infinite_slope(mode, maybe_jit):
    t = np.array([0.0, 1.0, 4.0])
    for f, x, expected in [
        (lambda d: np.sqrt(d * t), 1.0, [0, 0.5, 1]),
        (lambda s: (t / s) ** 0.5, 1.0, [0, -0.5, -1]),
        (lambda d: np.sqrt(np.outer(t, np.ones(20)) @ np.full(20, 0.05 * d)), 1.0, [0, 0.5, 1]),
        (lambda k: 1 / (1 + np.exp(k * np.array([0.0, 800.0, -800.0]))), 1.0, [0, 0, 0]),
    ]:
        assert_close(maybe_jit(ag.jacobian(f, mode=mode))(x), expected)


def test_an_infinite_bound_adds_nothing_to_a_hessian(maybe_jit):
    def mass(s, top):
        return np.log(xp.special.ndtr((top - 0.5) / s) - xp.special.ndtr(-0.5 / s))

    assert_close(maybe_jit(ag.hessian(mass))(1.0, np.inf), ag.hessian(mass)(1.0, 40.0))


@pytest.mark.parametrize("x", [1e-12, 1e-20])
def test_the_logistic_curvature_near_zero(x, maybe_jit):
    assert_close(maybe_jit(ag.grad(ag.grad(xp.special.expit)))(x), -x / 8, 1e-9, 0)


@pytest.mark.parametrize(("dt", "end"), [(0.1, 1.3), (0.25, 1.0), (0.5, 1.0), (2**-6, 1.0)])
def test_the_end_of_a_loop_whose_last_step_is_whole_has_a_slope(dt, end, maybe_jit):
    def decay(x):
        t, y = 0.0, x[0]
        while t < x[1]:
            step = min(dt, x[1] - t)
            y -= step * y
            t += step
        return y

    x = np.array([0.7, end])
    expected = [(decay(x + h) - decay(x - h)) / 2e-7 for h in 1e-7 * np.eye(2)]
    assert_close(maybe_jit(ag.grad(decay))(x), expected, 1e-4, 0)
    assert_close(ag.grad(maybe_jit(decay))(x), expected, 1e-4, 0)
    ag.grad(decay)(x + 0.003)  # Its last step ties too, and harmlessly.
    assert_close(ag.grad(decay)(x), expected, 1e-4, 0)
