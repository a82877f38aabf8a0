"""Primitives that read and write at basic indices.

A write takes ``inplace``: the caller's promise that nothing else refers to the target, so that
its memory may be reused. The value written has the target's dtype and broadcasts to the region.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.cotangents import Handover, Patch
from arraygrad._core.large import LARGE, add_cotangent
from arraygrad._core.primitive import Function, like_first
from arraygrad._core.traits import ARRAY_FUNCTION, REINDEXING, Form, LinearIn, Memory
from arraygrad._core.value import Spec, Value
from arraygrad._devices import keys
from arraygrad._devices.base import Backend
from arraygrad._devices.keys import Key
from arraygrad._ops.batch_axes import align_batch, batch_size
from arraygrad._ops.fitting import expand
from arraygrad._ops.kinds import Linear
from arraygrad._ops.shapes import copy

WRITE = ARRAY_FUNCTION.but(linear=LinearIn({0, 1}), memory=Memory.WRITES)


def writable(x: Any, inplace: bool) -> Any:
    return x if inplace and type(x) is np.ndarray else copy.numpy(x)


def zero_of(like: Value) -> Value:
    return np.zeros((), like.dtype)


def with_batch_axis(target: Value, batched: bool, size: int, inplace: bool) -> tuple[Value, bool]:
    return (target, inplace) if batched else (expand(target, (size, *target.shape)), False)


index: Linear = Linear(
    "index",
    lambda x, *, key: x[key],
    portable=lambda backend, x, *, key: backend.read_slice(x, key),
    infer=lambda x, *, key: Spec(keys.result_shape(key), x.dtype),
    transposes=[lambda g, *, key: Patch(lambda sum: _add_to_slice(sum, g, key))],
    batch=lambda args, batched, *, key: index(*args, key=(*keys.whole(args[0].shape[:1]), *key)),
    traits=REINDEXING,
)


def _add_to_slice(sum: Value, g: Value, key: Key) -> Value:
    if type(sum) is np.ndarray is type(g) and g.size >= LARGE:
        add_cotangent(sum[key], g)
        return sum
    return accumulate(sum, g, key=key, inplace=True)


def take_slice(x: Value, axis: int, part: int | slice) -> Value:
    """``x[..., part, ...]`` along a non-negative axis."""
    return index(x, key=keys.along(x.shape, axis, part))


def flipped(x: Value, axis: int) -> Value:
    return take_slice(x, axis, slice(None, None, -1))


def _copy_of_slice(g: Value, *, key: Key) -> Value:
    part = index(g, key=key)
    is_scalar = isinstance(part, np.generic)
    return part if is_scalar else copy(part)


def _numpy_assign(x: Any, value: Any, *, key: Key, inplace: bool = False) -> Any:
    x = writable(x, inplace)
    x[key] = value
    return x


def _numpy_accumulate(x: Any, value: Any, *, key: Key, inplace: bool = False) -> Any:
    x = writable(x, inplace)
    x[key] += value
    return x


def _slice_write(name: str, numpy: Function, method: str, target_rule: Function) -> Linear:
    def portable(backend: Backend, x: Any, value: Any, *, key: Key, inplace: bool = False) -> Any:
        value = backend.xp.broadcast_to(value, keys.result_shape(key))
        return getattr(backend, method)(x if inplace else backend.copy(x), key, value)

    def batch(
        args: Sequence[Value], batched: Sequence[bool], *, key: Key, inplace: bool = False
    ) -> Value:
        size = batch_size(args, batched)
        x, inplace = with_batch_axis(args[0], batched[0], size, inplace)
        value = align_batch(args[1], len(keys.result_shape(key))) if batched[1] else args[1]
        return primitive(x, value, key=(*keys.whole((size,)), *key), inplace=inplace)

    rules = [target_rule, _copy_of_slice]
    primitive = Linear(
        name,
        numpy,
        portable=portable,
        infer=like_first,
        transposes=rules,
        batch=batch,
        traits=WRITE.but(form=Form.UPDATE, moves_data=name == "assign"),
    )
    return primitive


assign: Linear = _slice_write(
    "assign",
    _numpy_assign,
    "write_slice",
    lambda g, *, key: Handover(lambda own: assign(own, zero_of(own), key=key, inplace=True)),
)
accumulate: Linear = _slice_write(
    "accumulate", _numpy_accumulate, "add_to_slice", lambda g: Handover()
)
