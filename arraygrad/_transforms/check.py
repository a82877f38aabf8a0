"""Checking derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._core.value import Level, Value, computed, is_inexact
from arraygrad._ops.shapes import constant
from arraygrad._transforms.boundary import FlatFunction, Function
from arraygrad._transforms.flat import or_zeros

_Flat: TypeAlias = Callable[..., Sequence[Value]]
_Host: TypeAlias = np.ndarray[Any, Any]


def _host(values: Sequence[Value]) -> _Host:
    arrays = [computed(value, "check_grads").ravel() for value in values]
    return np.concatenate([np.zeros(0), *arrays])


def _random_like(value: Value, rng: np.random.Generator) -> Value:
    # Bounded away from zero, so that no element goes unchecked.
    draw = rng.uniform(0.5, 1.0, value.shape) * rng.choice([-1, 1], value.shape)
    if value.dtype.kind == "c":
        draw = draw * np.exp(1j * rng.uniform(0, np.pi, value.shape))
    return constant(np.asarray(draw, value.dtype), like=value)


def _differences(
    f: _Flat, primals: Sequence[Value], directions: Sequence[Value], eps: float
) -> tuple[_Host, _Host]:
    """The directional derivative and its error, each element from the step that suits it best."""

    def central(step: float) -> tuple[_Host, _Host]:
        ahead, behind = (
            _host(f(*(p + d * h for p, d in zip(primals, directions)))) for h in (step, -step)
        )
        return (ahead - behind) / (2 * step), eps * (abs(ahead) + abs(behind)) / step

    size = np.abs(_host(primals))
    largest = float(np.max(size, initial=0.0, where=np.isfinite(size))) or 1.0
    best = error = None
    for shrink in (1.0, 1e-2, 1e-4):
        step = eps**0.2 * largest * shrink
        if step < 8 * eps * largest:
            break
        (wide, _), (middle, _), (narrow, noise) = (central(step / k) for k in (1, 2, 4))
        estimate = (4 * narrow - middle) / 3
        spread = (
            abs(estimate - (4 * middle - wide) / 3) + noise + abs(estimate) * eps * largest / step
        )
        spread = np.where(np.isnan(spread), np.inf, spread)
        if best is None or error is None:
            best, error = estimate, spread
        else:
            best, error = np.where(spread < error, estimate, best), np.minimum(spread, error)
    assert best is not None and error is not None
    return best, error


def _compare(name: str, found: _Host, expected: _Host, tolerance: _Host) -> None:
    wrong = ~(abs(found - expected) <= tolerance) | ~np.isfinite(tolerance)
    if wrong.any():
        k = int(np.argmax(wrong))
        raise AssertionError(
            f"{name} gives {found[k]}, but finite differences give {expected[k]} (to within "
            f"{tolerance[k]:.1e}), along a random direction"
        )


def _check(
    f: _Flat, primals: Sequence[Value], order: int, modes: Sequence[str], below: str, seed: int
) -> None:
    rng = np.random.default_rng(seed)
    directions = [_random_like(primal, rng) for primal in primals]
    outputs = f(*primals)
    weights = [_random_like(out, rng) for out in outputs]
    eps = max(float(np.finfo(value.dtype).eps) for value in (*primals, *outputs))
    with np.errstate(all="ignore"):
        expected, error = _differences(f, primals, directions, eps)
    scale = np.max(abs(expected), initial=0.0)
    tolerance = 10 * error + eps**0.45 * (abs(expected) + 1e-2 * scale)

    def forward(*values: Value) -> list[Value]:
        results, slopes = push_forward(f, values, directions, "check_grads")
        return or_zeros(slopes, results)

    def reverse(*values: Value) -> list[Value]:
        return or_zeros(linearize(f, values, "check_grads")[1](weights), values)

    if "forward" in modes:
        _compare(f"forward mode{below}", _host(forward(*primals)), expected, tolerance)
    if "reverse" in modes:
        found = (_host(reverse(*primals)) @ _host(directions)).real
        bound = np.linalg.norm(_host(weights) * tolerance)
        _compare(
            f"reverse mode{below}", *np.atleast_1d(found, (_host(weights) @ expected).real, bound)
        )
    for mode in modes if order > 1 else ():
        derivative = forward if mode == "forward" else reverse
        _check(derivative, primals, order - 1, modes, f" over {mode} mode{below}", seed + 1)


def check_grads(
    f: Function, args: Sequence[Any], order: int = 1, modes: Sequence[str] = ("forward", "reverse")
) -> None:
    """Raise AssertionError if a derivative of `f` at `args` disagrees with finite differences.

    It checks every combination of `modes` up to `order`, along fixed random directions. `f` must
    be smooth near `args`, and the check is far sharper in float64 than in float32.

    >>> ag.check_grads(lambda x: xp.sin(x) * x, (np.array([0.5, 1.5]),), order=2)
    """
    if not isinstance(args, tuple | list):
        raise TypeError("check_grads takes the arguments as a tuple: write ag.check_grads(f, (x,))")
    if order < 1 or not modes or not set(modes) <= {"forward", "reverse"}:
        raise ValueError("check_grads needs order >= 1, and modes among 'forward' and 'reverse'")
    flat = FlatFunction(f, args, {}, range(len(args)), "check_grads")

    def inexact_results(*values: Value) -> list[Value]:
        return list(filter(is_inexact, flat(*values)))

    with Level("check_grads"):  # Finite differences run under a transform too, as hooks demand.
        _check(inexact_results, flat.primals, order, modes, "", 0)
