"""Giving a gradient the chunks or the sharding of its primal."""

import numpy as np

from arraygrad._core.primitive import like_first
from arraygrad._core.traits import LINEAR_MAP
from arraygrad._core.value import Value
from arraygrad._devices.lengths import ChunkedShape, ShardedShape
from arraygrad._ops.kinds import Linear, identity
from arraygrad._ops.shapes import copy, reshape

# Unlike a reshape that changes nothing, the compiler keeps this.
_shard: Linear = Linear(
    "shard",
    lambda x, *, shape: np.array(x),
    portable=lambda backend, x, *, shape: backend.copy(x),
    infer=like_first,
    transposes=[identity],
    batch=lambda args, batched, *, shape: copy(*args),
    traits=LINEAR_MAP,
)


def laid_out_like(x: Value, primal: Value) -> Value:
    kind = type(primal.shape)
    if kind is ShardedShape:
        return _shard(x, shape=primal.shape)
    return reshape(x, shape=primal.shape) if kind is ChunkedShape else x
