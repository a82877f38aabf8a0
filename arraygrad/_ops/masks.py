"""Selecting from lazy and traced arrays, whose contents cannot be looked at.

A mask is a vector along `axis`. The length of what is selected is unknown, so these have no
shape inference. A trace rewrites them in `arraygrad._graph.padding`.
"""

from typing import Any

import numpy as np

from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import ARRAY_FUNCTION, LINEAR_MAP, Form
from arraygrad._core.value import Value
from arraygrad._devices.lengths import ChunkedShape
from arraygrad._ops.kinds import Linear
from arraygrad._ops.shapes import reshape


def _numpy_decompress(x: Any, mask: Any, *, axis: int) -> Any:
    result = np.zeros((*x.shape[:axis], mask.size, *x.shape[axis + 1 :]), x.dtype)
    result[(*(slice(None),) * axis, mask)] = x
    return result


compress: Linear = Linear(
    "compress",
    lambda x, mask, *, axis: x.compress(mask, axis),
    infer=NotImplemented,
    transposes=[lambda g, y, *, axis: decompress(g, y, axis=axis)],
    batch=lambda args, batched, *, axis: compress(*args, axis=axis + 1),
    traits=LINEAR_MAP.but(form=Form.SELECTION),
)
#: Puts the entries back where `compress` took them from, with zeros between.
decompress: Linear = Linear(
    "decompress",
    _numpy_decompress,
    infer=NotImplemented,
    transposes=[lambda g, y, *, axis: compress(g, y, axis=axis)],
    batch=lambda args, batched, *, axis: decompress(*args, axis=axis + 1),
    traits=LINEAR_MAP.but(form=Form.SELECTION),
)


#: The sorted distinct values of a vector, each NaN counting as one.
distinct = Primitive(
    "distinct",
    lambda x: np.unique(x, equal_nan=False),
    infer=NotImplemented,
    traits=ARRAY_FUNCTION.but(form=Form.SELECTION),
)


def merged_axes(x: Value, mask: Value, axis: int) -> tuple[Value, Value]:
    """`x` with the axes under `mask` merged into one, and `mask` as a vector chunked like that."""
    if mask.ndim > 1:
        x = reshape(x, shape=(*x.shape[:axis], mask.size, *x.shape[axis + mask.ndim :]))
    shape = x.shape[axis : axis + 1]
    if type(x.shape) is ChunkedShape:
        shape = ChunkedShape.of(shape, x.shape.chunks[axis : axis + 1])
    return x, reshape(mask, shape=shape)
