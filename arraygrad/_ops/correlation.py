"""Sliding sums of products, without a copy of each window."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive, Rule
from arraygrad._core.traits import ARRAY_FUNCTION, BILINEAR
from arraygrad._core.value import Buffer, Params, Shape, Spec, Value, device_of, unbox
from arraygrad._devices import keys
from arraygrad._ops import reductions
from arraygrad._ops.batch_axes import batch_broadcasting
from arraygrad._ops.fitting import cast, full, total
from arraygrad._ops.guarded import has_nan, times
from arraygrad._ops.indexing import index, take_slice
from arraygrad._ops.joining import concat, stack
from arraygrad._ops.kinds import broadcast_shapes
from arraygrad._ops.linalg.matmul import Guards
from arraygrad._ops.shapes import reshaped

#: Up to here, one slice for each place in a window makes the best kernel.
FUSED_SLICES = 64
#: Up to here, a pass over the array for each weight beats einsum's short inner loops.
_FEW_WEIGHTS = 32


def region(x: Value, starts: Sequence[int], shape: Sequence[int]) -> Value:
    """A box in the last axes of `x`. What lies outside `x` is zero."""
    for axis, start, length in zip(range(x.ndim - len(shape), x.ndim), starts, shape):
        if start or length != x.shape[axis]:
            before = min(max(-start, 0), length)
            x = take_slice(x, axis, slice(max(start, 0), max(start + length, 0)))
            front, back = (
                [full((*x.shape[:axis], n, *x.shape[axis + 1 :]), 0, x.dtype, device_of(x))]
                if n
                else []
                for n in (before, length - before - x.shape[axis])
            )
            x = concat(*front, x, *back, axis=axis) if front or back else x
    return x


def _part(x: Value, *parts: slice) -> Value:
    ranges = (range(n)[part] for n, part in zip(x.shape[x.ndim - len(parts) :], parts))
    return index(x, key=(*keys.whole(x.shape[: x.ndim - len(parts)]), *map(keys.as_slice, ranges)))


def reversed_axes(x: Value, count: int) -> Value:
    """`x` flipped along its last `count` axes."""
    return _part(x, *[slice(None, None, -1)] * count)


def _covered(x: Value, w: Value, before: Shape, shape: Shape) -> Value:
    """All of `x` that the windows cover, so that the first starts at its corner."""
    sizes = w.shape[w.ndim - len(shape) :]
    return region(x, [-b for b in before], [n + k - 1 for n, k in zip(shape, sizes)])


def _infer(x: Value, w: Value, *, before: Shape, shape: Shape, guards: Guards) -> Spec:
    leading = broadcast_shapes([a.shape[: len(a.shape) - len(shape)] for a in (x, w)])
    return Spec((*leading, *shape), x.dtype)


def _by_slices(x: Value, w: Value, *, before: Shape, shape: Shape, guards: Guards) -> Value:
    """A step for each weight, or for each result where those are fewer."""

    def box(array: Value, corner: Shape, sizes: Shape) -> Value:
        return _part(array, *(slice(c, c + n) for c, n in zip(corner, sizes)))

    sizes, x = w.shape[w.ndim - len(shape) :], _covered(x, w, before, shape)
    if math.prod(sizes) <= math.prod(shape):
        result = None
        for corner in np.ndindex(sizes):
            term = times(box(x, corner, shape), box(w, corner, (1,) * len(shape)), guards)
            result = total([result, term])
        assert result is not None
        return result
    ndim = max(x.ndim, w.ndim)
    axes = tuple(range(ndim - len(shape), ndim))
    sums = [
        reductions.sum(times(box(x, corner, sizes), w, guards), axes=axes, keepdims=False)
        for corner in np.ndindex(shape)
    ]
    return reshaped(stack(*sums, axis=sums[0].ndim), (*sums[0].shape, *shape))


def _of_vectors(x: Any, w: Any, before: int, length: int) -> Any:
    w = w.conj() if w.dtype.kind == "c" else w
    first, whole = len(w) - 1 - before, len(x) + len(w) - 1
    if len(x) and 0 <= first <= whole - length and whole * min(len(x), len(w)) <= length * len(w):
        return np.correlate(x, w, "full")[first : first + length]
    return np.correlate(np.asarray(region(x, [-before], [length + len(w) - 1])), w, "valid")


def _sums(x: Any, w: Any, before: Shape, shape: Shape) -> Any:
    count = len(shape)
    sizes = w.shape[w.ndim - count :]
    if x.ndim == w.ndim == 1:
        return _of_vectors(x, w, before[0], shape[0])
    if math.prod(sizes) <= _FEW_WEIGHTS:
        return _by_slices(x, w, before=before, shape=shape, guards=(False, False))
    x = _covered(x, w, before, shape)
    windows = sliding_window_view(x, sizes, tuple(range(-count, 0)))
    outer, inner = list(range(count)), list(range(count, 2 * count))
    return np.einsum(windows, [..., *outer, *inner], w, [..., *inner], [..., *outer])


def _numpy_correlation(x: Any, w: Any, *, before: Shape, shape: Shape, guards: Guards) -> Any:
    with np.errstate(all="ignore"):
        result = _sums(x, w, before, shape)
        if any(guards) and has_nan(result):
            return _by_slices(x, w, before=before, shape=shape, guards=guards)
    return result


def on_buffers(composite: Any) -> Any:
    """A function of values as the portable implementation of a primitive."""
    return lambda backend, *raws, **params: unbox(
        composite(*(Buffer(raw, backend.device_of(raw)) for raw in raws), **params)
    )


def _pull_signal(g: Value, y: Value, *, before: Shape, x_shape: Shape, guards: Guards) -> Value:
    count = len(before)
    after = [size - 1 - b for size, b in zip(y.shape[-count:], before)]
    return correlate(g, reversed_axes(y, count), after, x_shape[-count:], (True, guards[1]))


def _pull_weights(g: Value, x: Value, *, before: Shape, y_shape: Shape, guards: Guards) -> Value:
    return correlate(x, g, before, y_shape[-len(before) :], (guards[0], True))


class _Correlation(Primitive):
    _pullbacks = Rule(_pull_signal), Rule(_pull_weights)

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        (x, w), (dx, dw), guards = args, tangents, params["guards"]
        place = params["before"], params["shape"]
        return total([
            None if dx is None else correlate(dx, w, *place, (True, guards[1])),
            None if dw is None else correlate(x, dw, *place, (guards[0], True)),
        ])  # fmt: skip

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        return self._pullbacks[position]

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return self(*batch_broadcasting(args, batched), **params)


_correlation = _Correlation(
    "correlate",
    _numpy_correlation,
    portable=on_buffers(_by_slices),
    infer=_infer,
    traits=ARRAY_FUNCTION.but(linear=BILINEAR),
)


def correlate(
    x: Value, w: Value, before: Sequence[int], shape: Sequence[int], guards: Guards = (False, False)
) -> Value:
    """``out[i] = sum(w[k] * x[i + k - before])``, where `x` is zero outside its bounds.

    The sum runs over the last axes, on which the result has `shape`. Other axes broadcast.
    """
    dtype = np.promote_types(x.dtype, w.dtype)
    x, w = cast(x, dtype), cast(w, dtype)
    params: Params = {"before": tuple(before), "shape": tuple(shape), "guards": guards}
    if not w.size or 0 in shape:
        return full(_infer(x, w, **params).shape, 0, dtype, device_of(x))
    weights = math.prod(w.shape[w.ndim - len(shape) :])
    if not shape or (current_trace() is not None and weights <= FUSED_SLICES):
        return _by_slices(x, w, **params)
    return _correlation(x, w, **params)
