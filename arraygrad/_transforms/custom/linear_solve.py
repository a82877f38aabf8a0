"""Solving with the Jacobian of a function of values: dense, sparse, or by products."""

import importlib.util
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._core.value import Value
from arraygrad._transforms.custom.gmres import Vector, gmres
from arraygrad._transforms.flat import filled, likes
from arraygrad._transforms.sparse.jacobians import PatternTooDenseError, SparseJacobian

#: The user's: from a SciPy matrix and a vector to the solution, or to that and a status.
LinearSolver: TypeAlias = Callable[[Any, Vector], Any]

#: Up to this many real unknowns, the dense matrix is built and factorised.
DIRECT_LIMIT = 400
#: Up to this many, it is also built when all else fails.
FALLBACK_LIMIT = 4000
#: A Jacobian with more entries than this in its average row does not count as sparse.
_SPARSE_ROW = 200
#: So many products are tried before a sparse matrix is built. They do for a benign system.
_FIRST_TRY = 25
_MAX_CYCLES = 100


class JacobianSolver:
    """Solves with the Jacobian at `x` of a `function` from a real vector to one like it."""

    def __init__(
        self,
        name: str,
        function: Callable[[Value], Value],
        x: Vector,
        patterns: SparseJacobian,
        linear_solver: LinearSolver | None = None,
    ) -> None:
        self._patterns = patterns
        self._name, self._x, self._linear_solver = name, x, linear_solver
        self._function = lambda v: [function(v)]
        self._eps = float(np.finfo(x.dtype).eps)

    def _push(self, t: Value) -> list[Value]:
        return filled(push_forward(self._function, [self._x], [t], self._name)[1], likes([t]))

    @cached_property
    def _pullback(self) -> Any:
        return linearize(self._function, [self._x], self._name)[1]

    def _multiply(self, v: Vector, transposed: bool) -> Vector:
        v = v.astype(self._x.dtype)
        found = filled(self._pullback([v]), likes([v])) if transposed else self._push(v)
        return np.array(found[0], float)

    @cached_property
    def _dense(self) -> Vector:
        size = len(self._x)
        blocks = (np.eye(min(128, size - k), size, k, self._x.dtype) for k in range(0, size, 128))
        columns: Any = [map_batch(self._push, [block], [True], self._name)[0] for block in blocks]
        return np.concatenate(columns, dtype=float).T

    @cached_property
    def _sparse(self) -> Any:
        """None without SciPy, and if the Jacobian has too many entries."""
        if importlib.util.find_spec("scipy") is None:
            return None
        try:
            return self._patterns(self._function, [self._x], _SPARSE_ROW * len(self._x))
        except PatternTooDenseError:
            return None

    def matrix(self) -> Any:
        """The Jacobian itself. A large one is sparse where it can be."""
        is_small = len(self._x) <= DIRECT_LIMIT
        return self._dense if is_small or self._sparse is None else self._sparse

    @cached_property
    def _factors(self) -> Any:
        from scipy.sparse.linalg import splu

        return splu(self._sparse.astype(float).tocsc())

    def _by_products(self, b: Vector, transposed: bool, *limits: int) -> Vector:
        def multiply(v: Vector) -> Vector:
            return self._multiply(v, transposed)

        goals = self._eps**0.75 * np.linalg.norm(b, axis=0)
        return np.stack([gmres(multiply, v, g, *limits) for v, g in zip(b.T, goals)], axis=1)

    def _by_user(self, b: Vector, transposed: bool) -> Vector:
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import LinearOperator

        matrix = self._sparse
        if matrix is None and len(b) > FALLBACK_LIMIT:
            products = (
                lambda v, t=t: self._multiply(v.ravel(), t) for t in (transposed, not transposed)
            )
            matrix = LinearOperator((len(b), len(b)), *products, dtype=float)
        else:
            matrix = self._dense if matrix is None else matrix
            matrix = csc_array(matrix.T if transposed else matrix, dtype=float)
        assert self._linear_solver is not None
        results = (self._linear_solver(matrix, column.copy()) for column in b.T)
        return np.stack([np.reshape(r[0] if type(r) is tuple else r, -1) for r in results], axis=1)

    def _attempts(self, b: Vector, transposed: bool) -> Any:
        """Solutions, from the cheapest method on, each with the relative misfit it may have."""
        size, eps = len(b), self._eps
        if self._linear_solver is not None:
            yield self._by_user(b, transposed), max(1e-4, eps ** (1 / 3))
            return
        if size > DIRECT_LIMIT:
            if b.shape[1] == 1 and "_sparse" not in vars(self):
                yield self._by_products(b, transposed, 1, _FIRST_TRY), eps**0.7
            if self._sparse is not None:
                try:
                    factors = self._factors
                except RuntimeError:  # It is singular.
                    return
                yield factors.solve(b, "T" if transposed else "N"), eps ** (1 / 3)
                return
            if size > FALLBACK_LIMIT:
                yield self._by_products(b, transposed, _MAX_CYCLES), eps**0.45
                return
            if b.shape[1] == 1 and "_dense" not in vars(self):
                yield self._by_products(b, transposed, 2), eps**0.6
        try:
            yield np.linalg.solve(self._dense.T if transposed else self._dense, b), eps ** (1 / 3)
        except np.linalg.LinAlgError:
            return

    def _misfit(self, x: Vector, b: Vector, transposed: bool) -> float:
        matrix = next(
            (m for m in map(vars(self).get, ("_dense", "_sparse")) if m is not None), None
        )
        if matrix is None:
            images = np.stack([self._multiply(column, transposed) for column in x.T], axis=1)
        else:
            images = (matrix.T if transposed else matrix) @ x
        return float(np.max(np.linalg.norm(images - b, axis=0) / np.linalg.norm(b, axis=0)))

    def solve(self, b: Vector, transposed: bool) -> Vector:
        """The solution for each column of `b`."""
        scales = np.abs(b).max(axis=0).astype(float)
        used, x = np.isfinite(scales) & (scales > 0), np.ones(b.shape) * (0 * scales)
        if not used.any():
            return x
        error = np.inf
        with np.errstate(all="ignore"):
            rhs = b[:, used] / scales[used]
            for found, allowed in self._attempts(rhs, transposed):
                if (error := self._misfit(found, rhs, transposed)) <= allowed:
                    x[:, used] = found * scales[used]
                    return x
        raise RuntimeError(
            f"the linear solve for the derivative of {self._name} failed, with a relative residual "
            f"of {error:.1e}. The Jacobian of its equations is singular or badly conditioned at "
            "the solution: rescale the equations, or remove unknowns that they do not determine."
        )

    def damped_step(self, b: Vector) -> Vector:
        """Newton's step for the residual `b`, even if the Jacobian is singular where `b` is 0."""
        if len(b) > DIRECT_LIMIT or not b.any() or not np.isfinite(self._dense).all():
            return self.solve(b[:, None], False)
        rows = np.abs(self._dense).max(axis=1, keepdims=True)
        rows[rows == 0] = 1
        u, s, vh = np.linalg.svd(self._dense / rows)
        with np.errstate(all="ignore"):
            return vh.T @ (u.T @ (b / rows[:, 0]) / np.maximum(s, 1e-3 * s[0]))
