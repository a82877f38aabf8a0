"""The matrix product of operands with one dtype and at least two axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core import large
from arraygrad._core.primitive import Primitive, Rule
from arraygrad._core.traits import ARRAY_FUNCTION, BILINEAR
from arraygrad._core.value import Params, Spec, Value
from arraygrad._devices.base import Backend
from arraygrad._ops.batch_axes import batch_broadcasting
from arraygrad._ops.fitting import cast, total
from arraygrad._ops.guarded import has_nan
from arraygrad._ops.kinds import broadcast_shapes
from arraygrad._ops.shapes import transposed

#: For each operand, whether it is a tangent or cotangent, whose zeros discard infinity and NaN.
Guards = tuple[bool, bool]


def _discarding(xp: Any, a: Any, b: Any, guards: Guards) -> Any:
    """The product without the entries that meet nothing but zeros of a guarded operand."""
    left, right = a, b
    if guards[0]:
        unused = xp.matrix_transpose(xp.all(a == 0, axis=-2, keepdims=True))
        right = xp.where(unused, xp.zeros_like(b), b)
    if guards[1]:
        unused = xp.matrix_transpose(xp.all(b == 0, axis=-1, keepdims=True))
        left = xp.where(unused, xp.zeros_like(a), a)
    return xp.matmul(left, right)


def _numpy_matmul(a: Any, b: Any, *, guards: Guards, out: Any = None) -> Any:
    if a.shape[-1] == 1:  # An outer product, for which NumPy has no fast loop.
        if out is None and large.may_be_large(a, b):
            if (result := large.run_kernel("multiply", (a, b))) is not None:
                return result
        result = np.multiply(a, b, out=out)
    else:
        # BLAS cannot read a broadcast operand, and NumPy's own loop is far slower than a copy.
        left, right = (np.ascontiguousarray(m) if 0 in m.strides[-2:] else m for m in (a, b))
        result = np.matmul(left, right, out=out)
    if (guards[0] or guards[1]) and has_nan(result):
        result[...] = _discarding(np, a, b, guards)
        for operand, axis, guarded in zip((a, b), (-1, -2), guards):
            if guarded:  # Zeros also discard what other rows or columns do use.
                np.copyto(result, 0, where=~operand.any(axis, keepdims=True))
    return result


def _portable_matmul(backend: Backend, a: Any, b: Any, *, guards: Guards) -> Any:
    xp = backend.xp
    if backend.numpy_dtype(a.dtype).kind == "b":
        return xp.matmul(xp.astype(a, xp.float32), xp.astype(b, xp.float32)) > 0
    return _discarding(xp, a, b, guards)


def _infer(a: Value, b: Value, *, guards: Guards) -> Spec:
    batch = broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    return Spec((*batch, a.shape[-2], b.shape[-1]), a.dtype)


class _Matmul(Primitive):
    _pullbacks = (
        Rule(lambda g, y, *, guards: matmul(g, transposed(y), (True, guards[1]))),
        Rule(lambda g, x, *, guards: matmul(transposed(x), g, (guards[0], True))),
    )

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        (a, b), (da, db), guards = args, tangents, params["guards"]
        return total([
            None if da is None else matmul(da, b, (True, guards[1])),
            None if db is None else matmul(a, db, (guards[0], True)),
        ])  # fmt: skip

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        return self._pullbacks[position]

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return self(*batch_broadcasting(args, batched), **params)


_matmul = _Matmul(
    "matmul",
    _numpy_matmul,
    portable=_portable_matmul,
    infer=_infer,
    traits=ARRAY_FUNCTION.but(linear=BILINEAR),
)


def matmul(a: Value, b: Value, guards: Guards = (False, False)) -> Value:
    if a.dtype != b.dtype:  # Rules multiply complex cotangents by real matrices.
        dtype = np.promote_types(a.dtype, b.dtype)
        a, b = cast(a, dtype), cast(b, dtype)
    return _matmul(a, b, guards=guards)
