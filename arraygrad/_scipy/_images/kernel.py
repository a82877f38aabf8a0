"""ndimage's correlation as a primitive. Its transpose is a filter, and work on the border."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.primitive import like_first
from arraygrad._core.traits import ARRAY_FUNCTION, BILINEAR
from arraygrad._core.value import Shape, Value, device_of
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.correlation import correlate, on_buffers, reversed_axes
from arraygrad._ops.fitting import cast, full, total
from arraygrad._ops.gathering import gather, scatter_add
from arraygrad._ops.kinds import General
from arraygrad._ops.shapes import constant, reshaped
from arraygrad._scipy._images.borders import PADDINGS, inside


def with_library(ndimage: Any, x: Any, w: Any, *, before: Shape, mode: str) -> Any:
    """The primitive's value, from SciPy's ndimage or from a library with its functions."""
    w = w.conj() if w.dtype.kind == "c" else w
    origins = [b - size // 2 for b, size in zip(before, w.shape)]
    if w.size in w.shape:
        axis = w.shape.index(w.size)
        return ndimage.correlate1d(x, w.reshape(-1), axis, mode=mode, origin=origins[axis])
    return ndimage.correlate(x, w, mode=mode, origin=origins)


def _copies(like: Value, start: int, stop: int, length: int, mode: str) -> Value:
    return constant(inside(np.arange(start, stop), length, PADDINGS[mode]), like)


def _extended(x: Value, sizes: Shape, before: Shape, mode: str) -> tuple[Value, Shape]:
    """`x` with its border, and how far windows still reach back into zeros."""
    if PADDINGS[mode] == "constant":
        return x, before
    for axis, (size, back) in enumerate(zip(sizes, before), x.ndim - len(sizes)):
        if size > 1:
            length = x.shape[axis]
            positions = _copies(x, -back, length + size - 1 - back, length, mode)
            x = gather(x, positions, axis=axis, checked=True)
    return x, (0,) * len(sizes)


def _by_correlation(
    x: Value, w: Value, *, before: Shape, mode: str, guards: tuple[bool, bool] = (False, False)
) -> Value:
    count = len(before)
    whole, back = _extended(x, w.shape[w.ndim - count :], before, mode)
    return correlate(whole, cast(w, x.dtype), back, x.shape[x.ndim - count :], guards)


def _is_own_transpose(w: Value, before: Shape, mode: str) -> bool:
    return (
        type(w) is np.ndarray
        and PADDINGS[mode] in ("symmetric", "wrap")
        and all(size == 2 * b + 1 for size, b in zip(w.shape, before))
        and all(np.array_equal(w, np.flip(w, axis)) for axis in range(w.ndim))
    )


def _transposed(g: Value, w: Value, before: Shape, mode: str) -> Value:
    if _is_own_transpose(w, before, mode):
        return image_filter(g, w, before=before, mode=mode)
    flipped = reversed_axes(w, w.ndim)
    after = tuple(size - 1 - b for size, b in zip(w.shape, before))
    result = image_filter(g, flipped, before=after, mode="constant")
    if PADDINGS[mode] == "constant":
        return result
    # The border is cut into slabs. Each spans the borders of the axes before its own.
    wide = [(-b, length + a) for b, a, length in zip(before, after, g.shape)]
    for axis, length in enumerate(g.shape):
        for side in (wide[axis][0], 0), (length, wide[axis][1]):
            spans = [*wide[:axis], side, *((0, n) for n in g.shape[axis + 1 :])]
            if side[0] == side[1]:
                continue
            back = [a - start for a, (start, _) in zip(after, spans)]
            slab = correlate(g, cast(flipped, g.dtype), back, [b - a for a, b in spans])
            for k in range(axis):
                if slab.shape[k] != g.shape[k]:
                    shape = (*slab.shape[:k], g.shape[k], *slab.shape[k + 1 :])
                    zeros = full(shape, 0, g.dtype, device_of(g))
                    slab = _added(zeros, slab, _copies(g, *wide[k], g.shape[k], mode), k)
            result = _added(result, slab, _copies(g, *side, length, mode), axis)
    return result


def _added(target: Value, terms: Value, positions: Value, axis: int) -> Value:
    is_plain = type(target) is np.ndarray is type(terms)
    return scatter_add(target, terms, positions, axis=axis, inplace=is_plain, checked=True)


def _jvp(t: Sequence[Value | None], x: Value, y: Value, *, before: Shape, mode: str) -> Value:
    # SciPy would skip small weights, so those of a tangent cannot go to it.
    return total([
        None if t[0] is None else image_filter(t[0], y, before=before, mode=mode),
        None if t[1] is None
        else _by_correlation(x, t[1], before=before, mode=mode, guards=(False, True)),
    ])  # fmt: skip


def _vjp(
    g: Value, x: Value, y: Value, *, before: Shape, mode: str, wanted: Sequence[bool]
) -> tuple[Value | None, Value | None]:
    of_weights = None
    if wanted[1]:
        whole, back = _extended(x, y.shape, before, mode)
        of_weights = correlate(whole, g, back, y.shape, (False, True))
    return _transposed(g, y, before, mode) if wanted[0] else None, of_weights


def _batch(args: Sequence[Value], batched: Sequence[bool], *, before: Shape, mode: str) -> Value:
    x, w = args
    if batched[1]:
        return _by_correlation(*batch_all(args, batched), before=before, mode=mode)
    return image_filter(x, reshaped(w, (1, *w.shape)), before=(0, *before), mode=mode)


#: ``out[i] = sum(w[k] * x[i + k - before])``, where `w` has as many axes as `x`.
image_filter: General = General(
    "image_filter",
    lambda x, w, **params: with_library(importlib.import_module("scipy.ndimage"), x, w, **params),
    portable=on_buffers(_by_correlation),
    infer=like_first,
    jvp=_jvp,
    vjp=_vjp,
    batch=_batch,
    traits=ARRAY_FUNCTION.but(linear=BILINEAR),
)
