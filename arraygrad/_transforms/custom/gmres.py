"""Restarted GMRES on NumPy's vectors, for those who have no SciPy."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Vector: TypeAlias = np.ndarray[Any, Any]


_BASIS_BYTES = 128 * 2**20
_MAX_BASIS = 300


def _cycle(
    multiply: Callable[[Vector], Vector], residual: Vector, width: int, goal: float
) -> Vector:
    """The correction from one Krylov space of at most `width` dimensions."""
    basis = np.empty((min(width, 16), len(residual)))
    triangle = np.zeros((width, width))
    rotations: list[tuple[float, float]] = []
    projected = [float(np.linalg.norm(residual))]
    vector, length = residual, projected[0]
    for k in range(width):
        if k == len(basis):  # Most systems need few vectors, so it grows as it goes.
            basis = np.concatenate([basis, np.empty((min(k, width - k), len(residual)))])
        basis[k] = vector / length
        vector = multiply(basis[k])
        column = np.zeros(k + 1)
        for _ in range(2):  # The second pass restores the orthogonality that rounding costs.
            overlaps = basis[: k + 1] @ vector
            vector -= overlaps @ basis[: k + 1]
            column += overlaps
        length = float(np.linalg.norm(vector))
        entries = column.tolist()
        for i, (cos, sin) in enumerate(rotations):
            a, b = entries[i : i + 2]
            entries[i : i + 2] = cos * a + sin * b, cos * b - sin * a
        radius = float(np.hypot(entries[k], length))
        if not 0 < radius < np.inf:
            break
        cos, sin = entries[k] / radius, length / radius
        rotations.append((cos, sin))
        triangle[: k + 1, k] = *entries[:k], radius
        projected[k:] = cos * projected[k], -sin * projected[k]
        if abs(projected[-1]) <= goal:
            break
    used = len(rotations)
    return np.linalg.solve(triangle[:used, :used], projected[:used]) @ basis[:used]


def gmres(
    multiply: Callable[[Vector], Vector],
    rhs: Vector,
    goal: float,
    cycles: int,
    width: int = _MAX_BASIS,
) -> Vector:
    """Restarted GMRES, until the residual reaches `goal` or stops falling."""
    width = min(max(_BASIS_BYTES // rhs.nbytes, 20), width)
    solution, residual = np.zeros_like(rhs), rhs
    for _ in range(cycles):
        before = np.linalg.norm(residual)
        solution += _cycle(multiply, residual, width, goal)
        residual = rhs - multiply(solution)
        if not goal < np.linalg.norm(residual) < 0.98 * before:
            break
    return solution
