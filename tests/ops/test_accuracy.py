"""First and second derivatives of elementwise functions, far from 1, against mpmath."""

import itertools

import mpmath
import numpy as np
import pytest

import arraygrad as ag

xp = ag.namespace(np)

_SCALES = [1e-150, 1e-9, 0.3, 30.0, 1e9, 1e150]
_SIGNED = [*_SCALES, *(-x for x in _SCALES)]
_MODERATE = [1e-150, -1e-9, 0.3, -30.0, 300.0]
_UNIT = [1e-150, -1e-9, 0.3, 1 - 1e-12, -1 + 1e-15]
_COMPLEX = [1e-9 - 1e-9j, 0.3 + 2j, -3 + 1e-20j, -3 - 1e-20j, 1e-20 + 3j, -1e-20 + 3j, -30 + 0.5j]
_FAR_COMPLEX = [*_COMPLEX, 1e100 - 3e100j, -1e-100 + 2e-100j]

UNARY = {
    "exp": _MODERATE + _COMPLEX,
    "expm1": _MODERATE + _COMPLEX,
    "log": _SCALES + _FAR_COMPLEX,
    "log2": _SCALES + _FAR_COMPLEX,
    "log10": _SCALES + _FAR_COMPLEX,
    "log1p": [*_SCALES, -1 + 1e-12, *_FAR_COMPLEX],
    "sqrt": _SCALES + _FAR_COMPLEX,
    "square": _SIGNED,
    "reciprocal": [1e-90, -1e90, *_COMPLEX],
    "sin": _MODERATE + _COMPLEX,
    "cos": _MODERATE + _COMPLEX,
    "tan": [*_MODERATE, np.pi / 2, *_COMPLEX, 0.5 + 30j],
    "asin": _UNIT + _FAR_COMPLEX,
    "acos": _UNIT + _FAR_COMPLEX,
    "atan": [1e-150, -1e-9, 0.3, 1e9, -1e100, *_FAR_COMPLEX],
    "sinh": _MODERATE + _COMPLEX,
    "cosh": _MODERATE + _COMPLEX,
    "tanh": _MODERATE + _COMPLEX,
    "asinh": _SIGNED + _FAR_COMPLEX,
    "acosh": [1 + 1e-12, 3.0, 1e9, 1e150, *_FAR_COMPLEX],
    "atanh": _UNIT + _FAR_COMPLEX,
}
_RATIOS = list(itertools.product([1e-100, -0.3, 1e9, 1e100], [-2e-100, 0.4, 3e100]))
BINARY = {
    "divide": [(1e-100, 3e-100), (1e200, -1e150), (1e-200, 1e-160), (0.0, 2.0)],
    "pow": [(1e-100, 0.5), (1e100, -1.5), (1 + 1e-12, 1e9), (2.0, 1e-20), (0.5, 300.0), (3.0, 1.0)],
    "hypot": _RATIOS,
    "atan2": _RATIOS,
    "logaddexp": [(0.0, -40.0), (-700.0, -720.0), (1e15, 1e15), (300.0, -300.0), (1e-20, 0.0)],
}
_EXACT = {
    "log2": lambda x: mpmath.log(x, 2),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "divide": lambda x, y: x / y,
    "pow": mpmath.power,
    "logaddexp": lambda x, y: x + mpmath.log1p(mpmath.exp(y - x)),
}


def exact(name, point, orders):
    function = _EXACT.get(name) or getattr(mpmath, name)
    with mpmath.workdps(40):
        at = [mpmath.mpmathify(x) for x in point]
        return complex(mpmath.diff(function, at, orders, h=mpmath.mpf(2) ** -700, addprec=900))


def forward(function, position):
    def partial(*xs):
        def of_one(x):
            return function(*xs[:position], x, *xs[position + 1 :])

        return ag.jvp(of_one, (xs[position],), (xp.ones_like(xs[position]),))[1]

    return partial


def reverse(function, position):
    def partial(*xs):
        def of_one(x):
            return function(*xs[:position], x, *xs[position + 1 :])

        out, pullback = ag.vjp(of_one, xs[position])
        return xp.conj(pullback(xp.ones_like(out))[0])

    return partial


@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_derivatives_keep_their_relative_accuracy(name):
    faults = []
    for point in BINARY.get(name) or [(x,) for x in UNARY[name]]:
        operands = range(len(point))
        for positions in [*zip(operands), *itertools.product(operands, repeat=2)]:
            expected = exact(name, point, [positions.count(k) for k in operands])
            if not np.isfinite(expected):
                continue
            for modes in itertools.product([forward, reverse], repeat=len(positions)):
                function = getattr(xp, name)
                for mode, position in zip(modes, positions):
                    function = mode(function, position)
                with np.errstate(all="ignore"):
                    found = function(*map(xp.asarray, point)).item()
                if not abs(found - expected) <= 1e-11 * abs(expected) + 1e-300:
                    faults.append((point, positions, [m.__name__ for m in modes], found, expected))
    assert not faults, "\n".join(map(str, faults))
