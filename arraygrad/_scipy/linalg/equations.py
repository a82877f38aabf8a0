"""The equations of Sylvester, Lyapunov and Riccati."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from arraygrad._array.array import wrap
from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Slopes, Value
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.fitting import cast
from arraygrad._ops.linalg import lu
from arraygrad._ops.linalg.algebra import adjoint, identity_matrix, sandwich
from arraygrad._ops.linalg.matmul import matmul
from arraygrad._scipy._solving import Call, derived, each_matrix, floating, solver
from arraygrad._scipy.linalg.dense import at_least_2d, is_square
from arraygrad._transforms.solving.attached import Derivative, Values
from arraygrad._transforms.solving.systems import Solver, System, solve


class Sylvester(System):
    """``a @ x + x @ b``, solved through the Schur forms of `a` and `b`."""

    takes_columns = False

    def __init__(self, name: str) -> None:
        self.name = name

    def apply(self, x: Value, *params: Value) -> Value:
        return matmul(params[0], x) + matmul(x, params[1])

    def run(self, b: Value, params: Values, transposed: bool, is_slope: bool) -> Value:
        try:
            return super().run(b, params, transposed, is_slope)
        except _Singular:
            if is_slope:
                raise NotDifferentiableError(
                    f"{self.name} has no derivative here: two eigenvalues in its equation cancel, "
                    "as they do for the square root of a singular matrix. Shift them apart."
                ) from None
        return linalg.solve_sylvester(*params, b)

    def factor(self, *params: Any) -> Solver:
        a, b = params[0], params[1].conj().T
        r, u = linalg.schur(a)
        s, v = (r, u) if np.array_equal(a, b) else linalg.schur(b)
        substitute = linalg.get_lapack_funcs("trsyl", (r, s))

        def solver(q: Any, transposed: bool) -> Any:
            turned = u.conj().T @ (q.conj() if transposed else q) @ v
            y, size, info = substitute(r, s, turned, *("CN" if transposed else "NC"))
            if info:
                raise _Singular
            x = u @ (y / size) @ v.conj().T
            return x.conj() if transposed else x

        return solver


class _Singular(Exception):
    pass


@solver(linalg.solve_sylvester)
def _sylvester(call: Call) -> Any:
    def one(a: Value, b: Value, q: Value) -> Any:
        if not (is_square(a) and is_square(b) and q.shape == (a.shape[0], b.shape[0]) and q.size):
            return call.let_scipy_object(a=a, b=b, q=q)
        return wrap(solve(Sylvester(call.name), q, a, b))

    return each_matrix(one, floating(call.a, call.b, call.q))


@solver(linalg.solve_continuous_lyapunov)
def _lyapunov(call: Call) -> Any:
    def one(a: Value, q: Value) -> Any:
        if not (is_square(a) and a.shape == q.shape and q.size):
            return call.let_scipy_object(a=a, q=q)
        return wrap(solve(Sylvester(call.name), q, a, adjoint(a)))

    return each_matrix(one, list(map(at_least_2d, floating(call.a, call.q))))


class _Riccati(Derivative):
    """The solution moves as that of the closed loop's Lyapunov equation in the args `names`."""

    def __init__(self, name: str, names: list[str]) -> None:
        self.name, self._names, self._is_discrete = name, names, "discrete" in name

    def _misfit_and_loop(self, x: Value, args: Values) -> list[Value]:
        given = dict(zip(self._names, args))
        a, b, q, r = args[:4]
        xe = matmul(x, given["e"]) if "e" in given else x
        if self._is_discrete:
            xa = matmul(x, a)
            r, cross = r + matmul(adjoint(b), matmul(x, b)), matmul(adjoint(b), xa)
            linear = matmul(adjoint(a), xa) - (
                matmul(adjoint(given["e"]), xe) if "e" in given else x
            )
        else:
            half, cross = matmul(adjoint(a), xe), matmul(adjoint(b), xe)
            linear = half + adjoint(half)
        cross = cross + adjoint(given["s"]) if "s" in given else cross
        gain = lu.solve(r, cross)
        return [linear - matmul(adjoint(cross), gain) + q, a - matmul(b, gain)]

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        (_, loop), (drive, _) = push_forward(
            lambda *p: self._misfit_and_loop(out[0], p), args, tangents
        )
        assert drive is not None
        if "e" in self._names:
            inverse = lu.inv(args[self._names.index("e")])
            loop, drive = matmul(loop, inverse), sandwich(adjoint(inverse), drive, inverse)
        if self._is_discrete:  # The bilinear transform makes the equation a continuous one.
            unit = identity_matrix(loop.shape[0], loop)
            inverse = lu.inv(loop + unit)
            loop, drive = (
                matmul(loop - unit, inverse),
                2 * sandwich(adjoint(inverse), drive, inverse),
            )
        dx = solve(Sylvester(self.name), -drive, adjoint(loop), loop, is_slope=True)
        return [(dx + adjoint(dx)) * 0.5]


@solver(linalg.solve_continuous_are, linalg.solve_discrete_are)
def _riccati(call: Call) -> Any:
    names = [name for name in "abqres" if getattr(call, name) is not None]

    def one(*args: Value) -> Any:
        given: dict[str, Any] = dict(zip(names, args))
        x = call.result(**given)
        return derived(_Riccati(call.name, names), [x], [cast(arg, x.dtype) for arg in args])[0]

    values = floating(*(getattr(call, name) for name in names))
    return each_matrix(one, list(map(at_least_2d, values)))
