"""Primitives that join arrays of one dtype along a non-negative axis."""

import itertools
from collections.abc import Sequence

import numpy as np

from arraygrad._core import large
from arraygrad._core.primitive import Function
from arraygrad._core.traits import MOVE, Form, Linearity
from arraygrad._core.value import Params, Shape, Spec, Value
from arraygrad._devices import keys
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.indexing import index
from arraygrad._ops.kinds import Linear


def piece_key(position: int, piece: Shape, params: Params) -> keys.Key:
    """Where an operand of `concat` or `stack` lies in the result."""
    axis = params["axis"]
    before = keys.whole(piece[:axis])
    if "bounds" not in params:
        return (*before, position, *keys.whole(piece[axis:]))
    part = keys.as_slice(range(*params["bounds"][position : position + 2]))
    return (*before, part, *keys.whole(piece[axis + 1 :]))


def _take_piece(position: int, args: Sequence[Value], params: Params) -> Function:
    key = piece_key(position, args[position].shape, params)
    return lambda g: index(g, key=key)


_concat: Linear = Linear(
    "concat",
    lambda *xs, axis, bounds: large.joined(xs, axis, bounds[-1]),
    portable=lambda backend, *xs, axis, bounds: backend.xp.concat(xs, axis=axis),
    infer=lambda x, *xs, axis, bounds: Spec(
        (*x.shape[:axis], bounds[-1], *x.shape[axis + 1 :]), x.dtype
    ),
    transposes=_take_piece,
    batch=lambda args, batched, *, axis, bounds: concat(*batch_all(args, batched), axis=axis + 1),
    traits=MOVE.but(linear=Linearity.ALL, form=Form.JOIN),
)


def concat(*xs: Value, axis: int) -> Value:
    return _concat(*xs, axis=axis, bounds=(0, *itertools.accumulate(x.shape[axis] for x in xs)))


stack: Linear = Linear(
    "stack",
    lambda *xs, axis: np.stack(xs, axis) if xs[0].ndim else np.array(xs),
    portable=lambda backend, *xs, axis: backend.xp.stack(xs, axis=axis),
    infer=lambda x, *xs, axis: Spec((*x.shape[:axis], len(xs) + 1, *x.shape[axis:]), x.dtype),
    transposes=_take_piece,
    batch=lambda args, batched, *, axis: stack(*batch_all(args, batched), axis=axis + 1),
    traits=MOVE.but(linear=Linearity.ALL, form=Form.JOIN),
)
