"""Solving a linear system that is given as a function of values."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._autograd.batching import map_batch
from arraygrad._core.value import Value, real_dtype, to_host
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import to_device
from arraygrad._transforms.flat import Flat, Like, likes

Vector: TypeAlias = np.ndarray[Any, Any]

#: Up to this many real unknowns, the matrix is built and factorised.
DIRECT_LIMIT = 400
#: Up to this many, it is also built when iteration fails.
FALLBACK_LIMIT = 4000
_BASIS_BYTES = 128 * 2**20
_MAX_BASIS = 300
_MAX_CYCLES = 100


def real_size(like: Any) -> int:
    return int(np.prod(like.shape)) * (1 + (like.dtype.kind == "c"))


def packed(values: Sequence[Value], rows: tuple[int, ...] = ()) -> Vector:
    """Values as one real vector on the host; with `rows`, as a stack of such vectors."""
    hosts = [np.ascontiguousarray(to_host(value, "ag.implicit")) for value in values]
    parts = [host.view(real_dtype(host.dtype)).reshape(*rows, -1) for host in hosts if host.size]
    return np.concatenate([np.zeros((*rows, 0)), *parts], axis=-1)


def unpacked(vector: Vector, like: Sequence[Like]) -> list[Value]:
    bounds = list(itertools.accumulate(map(real_size, like)))[:-1]
    values = []
    for part, spec in zip(np.split(vector, bounds, axis=-1), like):
        host = np.array(part, real_dtype(spec.dtype), order="C").view(spec.dtype)
        host = host.reshape((*vector.shape[:-1], *spec.shape))
        values.append(cast(to_device(host, spec.device), spec.dtype))
    return values


def _directly(apply: Flat, rhs: Vector, like: Sequence[Like]) -> Vector:
    size = len(rhs)
    columns = np.empty((size, size))
    for start in range(0, size, 128):
        basis = np.eye(min(128, size - start), size, start)
        images = map_batch(apply, unpacked(basis, like), [True] * len(like), "ag.implicit")
        columns[start : start + 128] = packed(images, (len(basis),))
    try:
        return np.linalg.solve(columns.T, rhs)
    except np.linalg.LinAlgError:
        return np.full(size, np.nan)


def _gmres_cycle(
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


def _iteratively(
    multiply: Callable[[Vector], Vector], rhs: Vector, goal: float, cycles: int
) -> Vector:
    """Restarted GMRES, until the residual reaches `goal` or stops falling."""
    width = min(max(_BASIS_BYTES // rhs.nbytes, 20), _MAX_BASIS)
    solution, residual = np.zeros_like(rhs), rhs
    for _ in range(cycles):
        before = np.linalg.norm(residual)
        solution += _gmres_cycle(multiply, residual, width, goal)
        residual = rhs - multiply(solution)
        if not goal < np.linalg.norm(residual) < 0.98 * before:
            break
    return solution


def solve(apply: Flat, b: Sequence[Value], like: Sequence[Like], name: str) -> list[Value]:
    """The values like `like` that the linear function `apply` maps to `b`."""
    rhs = packed(b)
    scale = float(np.max(np.abs(rhs), initial=0.0))
    if not scale:
        return unpacked(rhs, like)
    eps = max(float(np.finfo(spec.dtype).eps) for spec in (*like, *likes(b)))

    def multiply(vector: Vector) -> Vector:
        return packed(apply(*unpacked(vector, like)))

    def misfit(solution: Vector) -> float:
        return float(np.linalg.norm(multiply(solution) - rhs) / np.linalg.norm(rhs))

    with np.errstate(all="ignore"):
        rhs /= scale
        can_build = len(rhs) <= FALLBACK_LIMIT
        error = np.inf
        if len(rhs) > DIRECT_LIMIT:
            goal = eps**0.75 * float(np.linalg.norm(rhs))
            solution = _iteratively(multiply, rhs, goal, 2 if can_build else _MAX_CYCLES)
            error = misfit(solution)
        if can_build and not error <= eps**0.6:
            solution = _directly(apply, rhs, like)
            error = misfit(solution)
    if not error <= eps ** (1 / 3 if can_build else 0.45):
        raise RuntimeError(
            f"the linear solve for the derivative of {name} failed, with a relative residual of "
            f"{error:.1e}. The residual's Jacobian in the solution is singular or badly "
            "conditioned there: rescale or precondition the equations, or use ag.custom_vjp."
        )
    return unpacked(solution * scale, like)
