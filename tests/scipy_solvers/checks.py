"""Checks of a program in plain SciPy against that program itself, run without any transform."""

import numpy as np
from scipy import sparse

import arraygrad as ag


def _parts(result):
    if isinstance(result, list | tuple):
        return [part for item in result for part in _parts(item)]
    if result is None:
        return []
    array = np.ravel(np.asarray(result.toarray() if sparse.issparse(result) else result))
    return [array.real, array.imag] if array.dtype.kind == "c" else [array]


def _near(found, expected, tolerance):
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


class Program:
    """`function` near `x`. Its results may be nested, complex and sparse."""

    def __init__(self, function, x, step=1e-3, tolerance=2e-6):
        self.function, self.x, self.step, self.tolerance = function, x, step, tolerance
        rng = np.random.default_rng(1)
        self.direction = rng.normal(size=x.shape) * np.where(x == 0, 1, x)
        self.other = x + 1e-3 * self.direction
        self.value = self.vector(x)
        self.weights = rng.normal(size=self.value.size)
        self.slope = self.differenced(self.vector, step)

    def vector(self, x):
        return np.concatenate(_parts(self.function(x)))

    def scalar(self, x):
        return self.weights @ np.sin(self.vector(x) - self.value + 0.5)

    def differenced(self, f, step):
        """Of the sixth order, since solvers leave too much noise for a short step."""
        rises = [
            f(self.x + h) - f(self.x - h)
            for h in np.multiply.outer([1, 2, 3], step * self.direction)
        ]
        return (45 * rises[0] - 9 * rises[1] + rises[2]) / (60 * step)

    def forward(self):
        value, slope = ag.jvp(self.vector, (self.x,), (self.direction,))
        _near(value, self.value, 1e-9)
        _near(slope, self.slope, self.tolerance)

    def reverse(self):
        value, pullback = ag.vjp(self.vector, self.x)
        _near(value, self.value, 1e-9)
        found = np.sum(pullback(self.weights)[0] * self.direction)
        allowed = self.tolerance * np.abs(self.weights) @ np.abs(self.slope)
        assert abs(found - self.weights @ self.slope) <= allowed

    def second(self):
        gradient = ag.grad(self.scalar)
        expected = self.differenced(gradient, self.step / 10)
        _near(ag.jvp(gradient, (self.x,), (self.direction,))[1], expected, 20 * self.tolerance)
        found = ag.grad(lambda x: np.sum(gradient(x) * self.direction))(self.x)
        _near(found, expected, 20 * self.tolerance)

    def _agrees_with_eager(self, transformed):
        both = ag.value_and_grad(self.scalar)
        points = np.stack([self.x, self.other])
        for point, value, gradient in zip(points, *transformed(both, points)):
            expected = both(point)
            assert abs(value - expected[0]) <= self.tolerance * np.abs(self.weights).sum()
            _near(gradient, expected[1], self.tolerance)

    def vmap(self):
        self._agrees_with_eager(lambda f, points: ag.vmap(f)(points))

    def jit(self):
        self._agrees_with_eager(lambda f, points: zip(*map(ag.jit(f, strict=True), points)))
