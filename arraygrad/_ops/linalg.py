"""Primitives of linear algebra. Operands are stacks of matrices with equal leading axes."""

import numpy as np

from arraygrad._core.primitive import like_first
from arraygrad._core.value import Spec, Value, is_complex, real_dtype
from arraygrad._ops import reductions
from arraygrad._ops.elementwise import imag
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import General, total
from arraygrad._ops.matmul import matmul
from arraygrad._ops.shapes import reshaped, transposed

inv: General = General(
    "inv",
    np.linalg.inv,
    portable=lambda backend, a: backend.xp.linalg.inv(a),
    infer=like_first,
    jvp=lambda t, out: -matmul(matmul(out, t), out),
    vjp=lambda g, out: -matmul(matmul(transposed(out), g), transposed(out)),
)


def _solve_jvp(t: tuple[Value, Value], x: Value, out: Value) -> Value:
    return solve(x, total([None if t[0] is None else -matmul(t[0], out), t[1]]))


def _solve_vjp(g: Value, x: Value, out: Value, *, wanted: tuple[bool, ...]) -> tuple[Value, Value]:
    rhs = solve(transposed(x), g)
    return matmul(-rhs, transposed(out), (True, False)) if wanted[0] else None, rhs


solve: General = General(
    "solve",
    np.linalg.solve,
    portable=lambda backend, a, b: backend.xp.linalg.solve(a, b),
    infer=lambda a, b: Spec(b.shape, b.dtype),
    jvp=_solve_jvp,
    vjp=_solve_vjp,
)


def _slogdet_jvp(t: Value, x: Value, out: tuple[Value, Value]) -> tuple[Value, Value]:
    last_two = (x.ndim - 2, x.ndim - 1)
    trace = reductions.sum(scale(t, transposed(inv(x))), axes=last_two, keepdims=False)
    return 1j * imag(trace) * out[0] if is_complex(x) else None, trace


def _slogdet_vjp(g: tuple[Value, Value], x: Value, out: tuple[Value, Value]) -> Value:
    turns = g[0] is not None and is_complex(x)
    weight = total([1j * imag(g[0] * out[0]) if turns else None, g[1]])
    if weight is None:
        return None
    return scale(reshaped(weight, (*weight.shape, 1, 1)), transposed(inv(x)))


slogdet = General(
    "slogdet",
    lambda a: tuple(np.linalg.slogdet(a)),
    portable=lambda backend, a: backend.xp.linalg.slogdet(a),
    infer=lambda a: (Spec(a.shape[:-2], a.dtype), Spec(a.shape[:-2], real_dtype(a.dtype))),
    jvp=_slogdet_jvp,
    vjp=_slogdet_vjp,
    multiple=True,
)
