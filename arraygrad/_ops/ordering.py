"""Primitives that sort and search along a non-negative axis. NaN comes last."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.primitive import Primitive, like_first
from arraygrad._core.traits import ARRAY_FUNCTION, Form
from arraygrad._core.value import Placed, Spec, Value, concrete, device_of, stop_gradient
from arraygrad._devices.base import Backend
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.elementwise import minimum, where
from arraygrad._ops.fitting import cast, full, zeros_like
from arraygrad._ops.gathering import along_axis, scatter, take_along_axis
from arraygrad._ops.kinds import General
from arraygrad._ops.logic import bitwise_invert, isnan
from arraygrad._ops.shapes import index_dtype, reshaped


def _as_indices(backend: Backend, raw: Any) -> Any:
    dtype = backend.native_dtype(index_dtype(backend.device_of(raw)))
    return raw if raw.dtype == dtype else backend.xp.astype(raw, dtype)


def _comparable(backend: Backend, raw: Any) -> Any:
    """`raw` in a dtype that the standard can order."""
    is_boolean = backend.numpy_dtype(raw.dtype).kind == "b"
    return backend.xp.astype(raw, backend.xp.uint8) if is_boolean else raw


def _position_of(name: str) -> General:
    def infer(x: Placed, *, axis: int) -> Spec:
        return Spec((*x.shape[:axis], *x.shape[axis + 1 :]), index_dtype(x.device))

    primitive: General = General(
        name,
        lambda x, *, axis: getattr(x, name)(axis),
        portable=lambda backend, x, *, axis: _as_indices(
            backend, getattr(backend.xp, name)(_comparable(backend, x), axis=axis)
        ),
        infer=infer,
        batch=lambda args, batched, *, axis: primitive(*args, axis=axis + 1),
        traits=ARRAY_FUNCTION.but(form=Form.RUNNING),
    )
    return primitive


argmax = _position_of("argmax")
argmin = _position_of("argmin")


def _portable_argsort(backend: Backend, x: Any, *, axis: int) -> Any:
    xp = backend.xp
    if backend.numpy_dtype(x.dtype).kind != "c":
        return _as_indices(backend, xp.argsort(_comparable(backend, x), axis=axis, stable=True))
    minor = xp.argsort(xp.imag(x), axis=axis, stable=True)
    major = xp.argsort(xp.take_along_axis(xp.real(x), minor, axis=axis), axis=axis, stable=True)
    return _as_indices(backend, xp.take_along_axis(minor, major, axis=axis))


#: Always stable. Complex numbers go by their real part, then by their imaginary part.
argsort: General = General(
    "argsort",
    lambda x, *, axis: x.argsort(axis, stable=True),
    portable=_portable_argsort,
    infer=lambda x, *, axis: Spec(x.shape, index_dtype(x.device)),
    batch=lambda args, batched, *, axis: argsort(*args, axis=axis + 1),
    traits=ARRAY_FUNCTION.but(form=Form.LINES),
)


def _numpy_sort(x: Any, *, axis: int) -> Any:
    # Only zeros of two signs can show that the far quicker unstable sort was used.
    return np.sort(x, axis, stable=x.dtype.kind == "c" or (x.dtype.kind == "f" and not x.all()))


def _portable_sort(backend: Backend, x: Any, *, axis: int) -> Any:
    if backend.numpy_dtype(x.dtype).kind in "bc":
        return backend.xp.take_along_axis(x, _portable_argsort(backend, x, axis=axis), axis=axis)
    return backend.xp.sort(x, axis=axis, stable=True)


def _sort_vjp(g: Value, x: Value, *, axis: int) -> Value:
    indices = along_axis(x.shape, argsort(x, axis=axis), axis)
    return scatter(zeros_like(g), g, *indices, axis=0, checked=True)


sort: General = General(
    "sort",
    _numpy_sort,
    portable=_portable_sort,
    infer=like_first,
    jvp=lambda t, x, *, axis: take_along_axis(t, argsort(x, axis=axis), axis, checked=True),
    vjp=_sort_vjp,
    batch=lambda args, batched, *, axis: sort(*args, axis=axis + 1),
    traits=ARRAY_FUNCTION.but(form=Form.LINES),
)


def _precedes(a: Value, b: Value) -> Value:
    return (a < b) | (isnan(b) & ~isnan(a))


def _batch_searchsorted(args: Sequence[Value], batched: Sequence[bool], *, side: str) -> Value:
    if not batched[0]:
        return searchsorted(*args, side=side)
    # Each example has its own table, so all of them bisect in step.
    tables, queries = batch_all(list(map(stop_gradient, args)), batched)
    rows, length = tables.shape
    flat = reshaped(queries, (rows, queries.size // max(rows, 1)))
    device = device_of(tables)
    passed = full(flat.shape, 0, index_dtype(device), device)
    for bit in reversed(range(length.bit_length())):
        further = minimum(passed + 2**bit, length)
        entry = take_along_axis(tables, further - 1, 1, checked=True)
        before = (
            _precedes(entry, flat) if side == "left" else bitwise_invert(_precedes(flat, entry))
        )
        passed = where(before, further, passed)
    return reshaped(passed, queries.shape)


#: Where queries of any shape belong in a sorted vector of the same dtype.
searchsorted: General = General(
    "searchsorted",
    lambda table, queries, *, side: table.searchsorted(queries, side),
    portable=lambda backend, table, queries, *, side: _as_indices(
        backend,
        backend.xp.searchsorted(
            _comparable(backend, table), _comparable(backend, queries), side=side
        ),
    ),
    infer=lambda table, queries, *, side: Spec(queries.shape, index_dtype(table.device)),
    batch=_batch_searchsorted,
    traits=ARRAY_FUNCTION,
)

# No level ever meets it, because the shapes of its results depend on values.
_nonzero = Primitive(
    "nonzero",
    np.nonzero,
    portable=lambda backend, x: [_as_indices(backend, raw) for raw in backend.xp.nonzero(x)],
    infer=NotImplemented,
    multiple=True,
    traits=ARRAY_FUNCTION.but(form=Form.SELECTION),
)


def truth(x: Value) -> Value:
    """Whether each element is not zero."""
    return cast(x, np.dtype(bool))


def nonzero(x: Value, purpose: str) -> tuple[Value, ...]:
    """The indices of the entries that are not zero, found on the device of `x`."""
    return _nonzero(concrete(x, purpose))
