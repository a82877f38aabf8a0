"""Recursive filters. The transpose of one is the same filter, run backwards in time."""

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, wrap
from arraygrad._array.conditions import require
from arraygrad._array.handle import read
from arraygrad._core.primitive import like_first
from arraygrad._core.traits import ARRAY_FUNCTION, LinearIn
from arraygrad._core.value import Value, device_of
from arraygrad._ops.batch_axes import batch_broadcasting, batch_size
from arraygrad._ops.correlation import correlate, region, reversed_axes
from arraygrad._ops.fitting import expand, full, total
from arraygrad._ops.kinds import General
from arraygrad._scipy._calls import arrays, fixed
from arraygrad._scipy._values import alone


def with_library(signal: Any, x: Any, b: Any, a: Any, state: Any) -> Any:
    """The primitive's value, from SciPy's signal or from a library with its ``lfilter``."""
    if b.size == b.shape[-1] and a.size == a.shape[-1]:
        return signal.lfilter(b.reshape(-1), a.reshape(-1), x, zi=state)[0]
    result = x.copy()
    b, a = (c.reshape((1,) * (x.ndim - c.ndim) + c.shape) for c in (b, a))
    for k in range(len(x)):
        result[k] = with_library(signal, x[k], b[k % len(b)], a[k % len(a)], state[k])
    return result


def _from_rest(x: Value, b: Value | None, a: Value, state: Value | None = None) -> Value:
    """The filter with no state unless one is given. Without `b`, it only divides by `a`."""
    if b is None:
        b = region(full((1,), 1, x.dtype, device_of(x)), [0], a.shape[-1:])
    if state is None:
        state = full((*x.shape[:-1], a.shape[-1] - 1), 0, x.dtype, device_of(x))
    return _recursion(x, b, a, state)


def _delayed_sums(
    x: Value, taps: Value, start: int, length: int, guards: tuple[bool, bool] = (False, False)
) -> Value:
    """`length` values of the convolution along the last axis, from `start` on."""
    return correlate(x, reversed_axes(taps, 1), [taps.shape[-1] - 1 - start], [length], guards)


def _jvp(t: Sequence[Value | None], out: Value, *rest: Value) -> Value:
    (x, b, a, _), (dx, db, da, dstate), length = rest, t, out.shape[-1]
    forces = [
        None if db is None else _delayed_sums(x, db, 0, length, (False, True)),
        None if da is None else -_delayed_sums(out, da, 0, length, (False, True)),
        None if dstate is None else region(dstate, [0], [length]),
    ]
    return total([
        None if dx is None else _from_rest(dx, b, a),
        _from_rest(total(forces), None, a) if any(f is not None for f in forces) else None,
    ])  # fmt: skip


def _vjp(g: Value, out: Value, *rest: Value, wanted: Sequence[bool]) -> list[Value | None]:
    (x, b, a, state), backwards = rest, reversed_axes(g, 1)
    results: list[Value | None] = [None] * 4
    if wanted[0]:
        results[0] = reversed_axes(_from_rest(backwards, b, a), 1)
    if any(wanted[1:]):
        force = reversed_axes(_from_rest(backwards, None, a), 1)
        if wanted[1]:
            results[1] = correlate(force, x, [0], b.shape[-1:], (True, False))
        if wanted[2]:
            results[2] = -correlate(force, out, [0], a.shape[-1:], (True, False))
        if wanted[3]:
            results[3] = region(force, [0], state.shape[-1:])
    return results


def _batch(args: Sequence[Value], batched: Sequence[bool]) -> Value:
    size = batch_size(args, batched)
    x, b, a, state = batch_broadcasting(args, batched)
    shape = (size, *args[0].shape[batched[0] : -1])
    return _recursion(
        expand(x, (*shape, x.shape[-1])), b, a, expand(state, (*shape, state.shape[-1]))
    )


#: ``lfilter`` along the last axis. `b` and `a` are equally long, and broadcast against `x`.
_recursion: General = General(
    "recursive_filter",
    lambda *operands: with_library(importlib.import_module("scipy.signal"), *operands),
    portable=lambda backend, *raws: backend.run_on_host(
        _recursion, backend.device_of(raws[0]), raws, {}
    ),
    infer=like_first,
    jvp=_jvp,
    vjp=_vjp,
    batch=_batch,
    traits=ARRAY_FUNCTION.but(linear=LinearIn({0, 3})),
)


def _filtered(x: Value, b: Value, a: Value, state: Value | None) -> tuple[Value, Value | None]:
    """The output, and with a `state` the final one, for a filter whose `a` begins with 1."""
    length, order = x.shape[-1], max(b.shape[0], a.shape[0]) - 1
    is_recursive = a.shape[0] > 1 and x.size
    b, a = (region(c, [0], [order + 1]) for c in (b, a))
    if is_recursive:
        y = _from_rest(x, b, a, state)
    else:
        y = _delayed_sums(x, b, 0, length)
        y = y if state is None else y + region(state, [0], [length])
    if state is None:
        return y, None
    final = region(state, [length], [order]) + _delayed_sums(x, b, length, order)
    return y, final - _delayed_sums(y, a, length, order) if is_recursive else final


def _in_one_dtype(*sources: Any) -> list[Array]:
    found = arrays(*sources)
    dtype = np.result_type(*(x.dtype for x in found))
    return [xp.astype(x, dtype if dtype.kind in "fc" else float, copy=False) for x in found]


def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    b, a, x, *given = _in_one_dtype(b, a, x, *([] if zi is None else [zi]))
    if b.ndim > 1 or a.ndim > 1 or not (b.size and a.size and x.ndim):
        raise ValueError(
            f"lfilter needs two vectors of coefficients and a signal, not shapes {b.shape}, "
            f"{a.shape} and {x.shape}"
        )
    axis, state = normalize_axis_index(fixed(axis), x.ndim), None
    b, a, lines = b.reshape(-1), a.reshape(-1), xp.moveaxis(x, axis, -1)
    if given:
        shape = (*x.shape[:axis], max(b.size, a.size) - 1, *x.shape[axis + 1 :])
        if given[0].ndim != x.ndim or given[0].shape[axis] != shape[axis]:
            raise ValueError(f"zi must have the shape {shape}, not {given[0].shape}")
        state = read(xp.moveaxis(xp.broadcast_to(given[0], shape), axis, -1))
    parts = _filtered(read(lines), read(b / a[0]), read(a / a[0]), state)
    results = tuple(xp.moveaxis(wrap(part), -1, axis) for part in parts if part is not None)
    return results if given else results[0]


def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sos, x, *given = _in_one_dtype(sos, x, *([] if zi is None else [zi]))
    sos = sos if sos.ndim > 1 else sos.reshape(1, -1)
    if sos.shape[1:] != (6,):
        raise ValueError(f"sos must have six numbers for each section, not the shape {sos.shape}")
    require(read(sos[:, 3] == 1), lambda: ValueError("sos[:, 3] should be all ones"))
    axis, finals = normalize_axis_index(fixed(axis), x.ndim), []
    shape = (len(sos), *x.shape[:axis], 2, *x.shape[axis + 1 :])
    if given and given[0].shape != shape:
        raise ValueError(f"zi must have the shape {shape}, not {given[0].shape}")
    for k, section in enumerate(sos):
        x = lfilter(section[:3], section[3:], x, axis, given[0][k] if given else None)
        if given:
            x, final = x
            finals.append(final)
    return (x, xp.stack(finals)) if given else x


RULES = {"lfilter": alone(lfilter), "sosfilt": alone(sosfilt)}
