"""Krylov solvers. A derivative is one more solve, by the same method and to the same tolerance."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import linalg

from arraygrad._core.value import Value, stop_gradient
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import reshaped
from arraygrad._scipy._functions import watcher
from arraygrad._scipy._operators import Operator
from arraygrad._scipy._results import estimates
from arraygrad._scipy._solving import Call, derived, floating, on_cpu, solver
from arraygrad._scipy.sparse.operators import aid, for_scipy, operator_of
from arraygrad._transforms.solving.attached import Equivalent, attach, pulled
from arraygrad._transforms.solving.host import in_form_of
from arraygrad._transforms.solving.systems import Solution, Solver, System, solve


def _transposed(operator: Any) -> Any:
    """A preconditioner that has no transposed product may well be symmetric."""
    operator = linalg.aslinearoperator(operator)

    def multiply(x: Any) -> Any:
        try:
            return np.conj(operator.rmatvec(np.conj(x)))
        except NotImplementedError:
            return np.conj(operator.matvec(np.conj(x)))

    return linalg.LinearOperator(
        operator.shape[::-1], multiply, operator.matvec, dtype=operator.dtype
    )


def _unconverged(name: str, which: str) -> NotDifferentiableError:
    return NotDifferentiableError(
        f"{name} did not converge for {which}, so there is no derivative. Allow more iterations, "
        "pass a preconditioner, or use a direct solver."
    )


def _iterated(name: str, method: Any, a: Any, b: Any, attempts: list[dict[str, Any]]) -> Any:
    """The solution for each column of `b`, with the first options that let `method` finish."""
    x, eps = np.zeros_like(b), np.finfo(b.dtype).eps
    for k, size in enumerate(np.linalg.norm(b, axis=0)):
        for options in attempts if size else ():
            found, info = method(a, b[:, k] / size, **options)
            if not info or np.linalg.norm(a @ found - b[:, k] / size) <= eps**0.5:
                x[:, k] = found * size
                break
        else:
            if size:
                raise _unconverged(name, "the system that gives its derivative")
    return x


class _Krylov(System):
    """Its parameters: the matrix's, the preconditioner's, the shift, and the first solve's data."""

    keeps_factors = False

    def __init__(self, call: Call, method: Any, matrix: Operator, aid: Operator) -> None:
        self.name, self._method, self._matrix, self._aid = call.name, method, matrix, aid
        names = {"restart", "maxiter", "inner_m", "outer_k", "m", "k", "truncate"}
        self._options = {k: v for k, v in call.given_besides().items() if k in names}

    def apply(self, x: Value, *params: Value) -> Value:
        return cast(self._matrix.apply(x, *params[: self._matrix.count]), x.dtype) - params[-5] * x

    def factor(self, *params: Any) -> Solver:
        count, (shift, rtol, info, x, b) = self._matrix.count, params[-5:]
        a = linalg.aslinearoperator(self._matrix.on_host(*params[:count]))
        if shift:
            a = a - shift[()] * linalg.LinearOperator(a.shape, np.array, np.array, dtype=a.dtype)
        eps, m = np.finfo(x.dtype).eps, self._aid.on_host(*params[count:-5])
        if info and not np.linalg.norm(a @ x - b) <= eps**0.5 * np.linalg.norm(b):
            raise _unconverged(self.name, "the given right side")
        options = {**self._options, "rtol": max(float(rtol), eps) if rtol else eps**0.6}

        def solver(rhs: Any, transposed: bool) -> Any:
            attempts = [options]
            if m is not None:
                attempts.insert(0, {**options, "M": _transposed(m) if transposed else m})
            return _iterated(self.name, self._method, a.T if transposed else a, rhs, attempts)

        return solver


@solver(
    linalg.bicg, linalg.bicgstab, linalg.cg, linalg.cgs, linalg.gcrotmk, linalg.gmres,
    linalg.lgmres, linalg.minres, linalg.qmr, linalg.tfqmr,
)  # fmt: skip
def _krylov(call: Call) -> Any:
    (b,) = floating(call.b)
    matrix, values = operator_of(call, call.A, b.dtype)
    names = ["M"] if hasattr(call, "M") else ["M1", "M2"]
    aids = {name: aid(call, getattr(call, name), b.dtype) for name in names}
    x, info = call.result(
        A=for_scipy(matrix, values),
        b=b,
        callback=watcher(call, call.callback),
        **dict[str, Any]((name, for_scipy(*pair)) for name, pair in aids.items()),
    )
    helper, helping = aids.get("M") or aid(call, None, b.dtype)
    root, b = reshaped(on_cpu(x), (b.size, 1)), cast(reshaped(b, (b.size, 1)), x.dtype)
    shift = cast(on_cpu(getattr(call, "shift", 0.0)), x.dtype)
    first = map(stop_gradient, (on_cpu(call.rtol), on_cpu(info), root, b))
    system = _Krylov(call, call.function, matrix, helper)
    args = [b, *values, *map(stop_gradient, helping), shift, *first]
    (root,) = attach(Solution(system), [root], args)
    return in_form_of(x, reshaped(root, x.shape)), info


class _Normal(System):
    """The normal equations, of the first kind or the second. The damping follows the matrix."""

    keeps_factors = False

    def __init__(self, name: str, matrix: Operator) -> None:
        self.name, self._matrix, self.is_wide = name, matrix, matrix.shape[0] < matrix.shape[1]

    def adjoint(self, y: Value, *params: Value) -> Value:
        values, still = (
            params[: self._matrix.count],
            np.zeros((self._matrix.shape[1], y.shape[1]), y.dtype),
        )
        found = pulled(lambda x: [self._matrix.apply(x, *values)], [still], [conjugate(y)], [0])[0]
        return conjugate(found)

    def apply(self, x: Value, *params: Value) -> Value:
        values, damping = params[: self._matrix.count], params[-3]
        if self.is_wide:
            return self._matrix.apply(self.adjoint(x, *params), *values) + damping * damping * x
        return self.adjoint(self._matrix.apply(x, *values), *params) + damping * damping * x

    def factor(self, *params: Any) -> Solver:
        a, (damping, rtol, stop) = (
            linalg.aslinearoperator(self._matrix.on_host(*params[:-3])),
            params[-3:],
        )
        if stop in (3, 6, 7):
            raise _unconverged(self.name, "the given right side")
        gram = a @ a.H if self.is_wide else a.H @ a
        normal = gram + abs(damping) ** 2 * linalg.LinearOperator(
            gram.shape, np.array, np.array, dtype=a.dtype
        )
        options = [{"rtol": float(np.clip(rtol, 1e-14, 1e-6)), "maxiter": 100 * gram.shape[0]}]
        return lambda b, transposed: _iterated(
            self.name, linalg.cg, normal.T if transposed else normal, b, options
        )


@solver(linalg.lsmr, linalg.lsqr)
def _least_squares(call: Call) -> Any:
    if call.x0 is not None:
        call.refuse("with x0, on which its solution may depend", "Subtract A @ x0 from b instead.")
    (b,) = floating(call.b)
    matrix, values = operator_of(call, call.A, b.dtype)
    x, stop, *rest = call.result(A=for_scipy(matrix, values), b=b)
    system = _Normal(call.name, matrix)

    def equivalent(b: Value, *params: Value) -> list[Value]:
        if system.is_wide:
            return [system.adjoint(solve(system, b, *params), *params)]
        return [solve(system, system.adjoint(b, *params), *params)]

    b, damping = (cast(v, x.dtype) for v in (reshaped(b, (b.size, 1)), on_cpu(call.damp)))
    args = [b, *values, damping, stop_gradient(on_cpu(call.atol)), on_cpu(stop)]
    (x,) = derived(Equivalent(call.name, equivalent), [x], args)
    return x, stop, *estimates(call.name, rest, args)
