"""``__array_ufunc__``: calls with their keywords, and the methods of ufuncs."""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import _umath_linalg

from arraygrad import special
from arraygrad._api._arguments import (
    AxisLike,
    DTypeLike,
    as_array,
    axes_of,
    integers,
    one_axis,
    only_axis,
)
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import read
from arraygrad._array.operands import is_operand
from arraygrad._core.value import PYTHON_SCALARS
from arraygrad._numpy import fallback, matrices, reductions, table
from arraygrad._numpy._common import (
    along,
    constant,
    converted,
    filled,
    flat,
    inputs_for,
    is_column_major,
    lenient_axis,
    memory_order,
    on_host,
    together,
    with_axes_last,
)
from arraygrad._numpy.errors import raise_as_numpy_would
from arraygrad._numpy.outputs import store
from arraygrad._numpy.shapes import contiguous
from arraygrad._ops import gathering

Function: TypeAlias = Callable[..., Any]


#: What a plain call of each ufunc becomes. SciPy's are added as they are met.
_CALLS: dict[np.ufunc, Function] = dict(table.UFUNCS)
# Libraries call the ufuncs behind np.linalg.solve to choose between a vector and a matrix.
_CALLS[_umath_linalg.solve] = matrices.solve
_CALLS[_umath_linalg.solve1] = lambda a, b: matrices.solve(a, b[..., None])[..., 0]
#: SciPy's functions that call a private ufunc.
_BEHIND_WRAPPERS = {"_zeta": "zeta", "_riemann_zeta": "zeta", "_lambertw": "lambertw"}
_REDUCTIONS: dict[np.ufunc, Function] = {
    np.add: reductions.sum,
    np.multiply: reductions.prod,
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.logical_and: reductions.all,
    np.logical_or: reductions.any,
}
_RUNNING: dict[np.ufunc, Function] = {np.add: xp.cumulative_sum, np.multiply: xp.cumulative_prod}
#: These may be regrouped, so that a long axis takes few steps.
_ASSOCIATIVE = {
    *_REDUCTIONS, np.fmax, np.fmin, np.hypot, np.logaddexp, np.logaddexp2, np.logical_xor,
    np.bitwise_and, np.bitwise_or, np.bitwise_xor,
}  # fmt: skip


def _is_scipys(ufunc: np.ufunc) -> bool:
    return getattr(sys.modules.get("scipy.special._ufuncs"), ufunc.__name__, None) is ufunc


def function_for(ufunc: np.ufunc) -> Function | None:
    if ufunc not in _CALLS and _is_scipys(ufunc):
        name = _BEHIND_WRAPPERS.get(ufunc.__name__, ufunc.__name__)
        if name in vars(special):
            _CALLS[ufunc] = getattr(special, name)
        elif getattr(np, name, None) in _CALLS:
            _CALLS[ufunc] = _CALLS[getattr(np, name)]
        else:
            from arraygrad._special.scipy_only import FUNCTIONS  # Few programs need these.

            if name in FUNCTIONS:
                _CALLS[ufunc] = FUNCTIONS[name]
    return _CALLS.get(ufunc)


def _in_place_of_last(
    ufunc: np.ufunc, operands: list[Any], axes: Sequence[Any], keepdims: bool
) -> Array:
    """A generalised ufunc whose core axes are `axes`: those of each operand, then of the result."""
    if len(axes) not in (3, 2 if ufunc is np.vecdot else 3):
        raise ValueError(f"{ufunc.__name__} needs axes for each of its operands and its result")
    *inner, outer = (integers(k) for k in (*axes, -1 if keepdims else ())[:3])
    moved = (xp.moveaxis(x, k, range(-len(k), 0)) for x, k in zip(together(*operands), inner))
    result = _CALLS[ufunc](*moved)
    result = xp.expand_dims(result, axis=-1) if keepdims else result
    return xp.moveaxis(result, range(-len(outer), 0), outer) if outer else result


def _call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Sequence[Any] | None = None,
    where: ArrayLike = True,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
    signature: Any = None,
    axis: int | None = None,
    axes: Sequence[Any] | None = None,
    keepdims: bool = False,
) -> Any:
    operands, order = list(inputs), memory_order(order, default="K")
    if order == "A":
        order = "CF"[all(is_column_major(x) for x in together(*inputs) if x.ndim > 1)]
    if dtype is not None:
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    if signature is not None:
        operands = inputs_for(ufunc, *inputs, signature=signature, casting=casting)
    elif casting not in ("same_kind", "unsafe"):
        operands = inputs_for(ufunc, *inputs, casting=casting)
    if where is not True:  # What is left out must not even warn.
        *arrays, where = together(*operands, where)
        operands = [
            x if type(x) in PYTHON_SCALARS else xp.where(where, array, filled((), 1, array))
            for x, array in zip(operands, arrays)
        ]
    if axis is not None or keepdims:
        if ufunc is not np.vecdot:
            raise TypeError(f"{ufunc.__name__} takes neither axis nor keepdims")
        axes = axes or [-1 if axis is None else axis] * (2 + bool(keepdims))
    if axes is None:
        results = _CALLS[ufunc](*operands)
    else:
        results = _in_place_of_last(ufunc, operands, axes, keepdims)
    results = results if ufunc.nout > 1 else [results]
    if order != "K":
        results = [contiguous(result, order) for result in results]
    pairs = zip(results, out or [None] * ufunc.nout)
    name, fits = f"numpy.{ufunc.__name__}", ufunc.signature is None
    stored = [
        store(target, result, name, where, casting, broadcast=fits) for result, target in pairs
    ]
    return tuple(stored) if ufunc.nout > 1 else stored[0]


def _outer(ufunc: np.ufunc, a: ArrayLike, b: ArrayLike, **options: Any) -> Any:
    a, b = together(a, b)
    return _call(ufunc, a[(..., *(None,) * b.ndim)], b, **options)


def _in_dtype_of_result(ufunc: np.ufunc, a: ArrayLike, dtype: DTypeLike) -> Array:
    a = converted(a, dtype)
    return converted(a, dtype or ufunc.resolve_dtypes((None, a.dtype, None), reduction=True)[0])


def _folded(ufunc: np.ufunc, lines: Array) -> Array:
    """The reduction of the last axis, which is not empty."""
    combine = _CALLS[ufunc]
    while ufunc in _ASSOCIATIVE and (half := lines.shape[-1] // 2):
        pairs = combine(lines[..., :half], lines[..., half : 2 * half])
        lines = xp.concat([pairs, lines[..., 2 * half :]], axis=-1)
    return xp.astype(functools.reduce(combine, xp.unstack(lines, axis=-1)), lines.dtype)


def _reduce(
    ufunc: np.ufunc,
    array: ArrayLike,
    axis: AxisLike = 0,
    dtype: DTypeLike = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Array:
    a = _in_dtype_of_result(ufunc, array, dtype)
    axis = lenient_axis(a, axis)
    if ufunc in _REDUCTIONS:
        result = _REDUCTIONS[ufunc](a, axis, keepdims=keepdims, where=where, **(
            {"initial": initial} if a.dtype.kind != "b" else {}
        ))  # fmt: skip
        is_pending = initial is not None and a.dtype.kind == "b"
        return converted(_CALLS[ufunc](result, initial) if is_pending else result, a.dtype)
    axes, lines = axes_of(axis, a.ndim), with_axes_last(a, axis)
    if len(axes) > 1 and ufunc not in _ASSOCIATIVE:
        raise ValueError(f"the order matters to {ufunc.__name__}, so it reduces at most one axis")
    if initial is None and (not lines.shape[-1] or ufunc is np.hypot or where is not True):
        initial = ufunc.identity
        if initial is None:
            raise ValueError(f"{ufunc.__name__} has no identity, so `initial` is needed here")
    if initial is not None:
        lines = xp.concat([filled((*lines.shape[:-1], 1), initial, a), lines], axis=-1)
    if where is True:
        result = _folded(ufunc, lines)
    else:
        counts = with_axes_last(xp.broadcast_to(together(a, where)[1], a.shape), axis)
        result, *terms = xp.unstack(lines, axis=-1)
        for term, is_counted in zip(terms, xp.unstack(counts, axis=-1)):
            combined = _call(ufunc, result, term, where=is_counted)
            result = xp.where(is_counted, xp.astype(combined, a.dtype), result)
    return xp.expand_dims(result, axes) if keepdims else result


def _accumulate(ufunc: np.ufunc, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None) -> Array:
    a = _in_dtype_of_result(ufunc, array, dtype)
    if not a.ndim:
        raise TypeError("accumulate needs an array with at least one axis")
    axis, combine = only_axis(axis, a.ndim, "accumulate"), _CALLS[ufunc]
    if ufunc in _RUNNING:
        return _RUNNING[ufunc](a, axis=axis, dtype=a.dtype)
    if ufunc not in _ASSOCIATIVE and a.size:
        return xp.stack(list(itertools.accumulate(xp.unstack(a, axis=axis), combine)), axis=axis)
    a, reach = xp.astype(a, a.dtype), 1
    while reach < a.shape[axis]:
        merged = combine(along(a, axis, slice(-reach)), along(a, axis, slice(reach, None)))
        a, reach = xp.concat([along(a, axis, slice(reach)), merged], axis=axis), 2 * reach
    return a


def _reduceat(
    ufunc: np.ufunc, array: ArrayLike, indices: Any, axis: int = 0, dtype: DTypeLike = None
) -> Array:
    a, starts = as_array(array), [int(k) for k in on_host(indices, "the indices of reduceat")]
    axis = one_axis(axis, a.ndim)
    if not all(0 <= start < a.shape[axis] for start in starts):
        raise IndexError(f"the indices of reduceat must lie in [0, {a.shape[axis]})")
    runs = itertools.pairwise([*starts, a.shape[axis]])
    parts = (along(a, axis, slice(start, max(stop, start + 1))) for start, stop in runs)
    return xp.stack([_reduce(ufunc, part, axis, dtype) for part in parts], axis=axis)


def _turns(places: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """For each entry, how many earlier ones name the same place."""
    order = np.argsort(places, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    return turns


def _at(ufunc: np.ufunc, a: Array, key: Any, *operand: ArrayLike) -> None:
    places = a.__array_namespace__().arange(a.size, device=a.device).reshape(a.shape)[key]
    values = [flat(xp.broadcast_to(b, places.shape)) for b in together(a, *operand)[1:]]
    places, line = flat(places), flat(a)
    if ufunc in (np.add, np.subtract) and np.can_cast(values[0].dtype, a.dtype, "same_kind"):
        terms = converted(values[0] if ufunc is np.add else -values[0], a.dtype)
        line = wrap(gathering.scatter_add(read(line), read(terms), read(places), axis=0))
    else:
        line = xp.astype(line, a.dtype)
        turns = _turns(on_host(places, f"{ufunc.__name__}.at"))
        for turn in range(turns.max(initial=-1) + 1):
            now = constant(np.flatnonzero(turns == turn), a)
            line[places[now]] = _CALLS[ufunc](line[places[now]], *(b[now] for b in values))
    a[...] = xp.reshape(line, a.shape)


_METHODS: dict[str, Function] = {
    "__call__": _call,
    "outer": _outer,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "reduceat": _reduceat,
    "at": _at,
}


def _apply(
    ufunc: np.ufunc, method: str, name: str, inputs: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    kwargs = {key: value for key, value in kwargs.items() if value is not fallback.NO_VALUE}
    is_call = method in ("__call__", "outer")
    if is_call or "out" not in kwargs:
        return _METHODS[method](ufunc, *inputs, **kwargs)
    (out,) = kwargs.pop("out")
    return store(out, _METHODS[method](ufunc, *inputs, **kwargs), name, casting="unsafe")


def array_ufunc(
    self: Array, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    function = _CALLS.get(ufunc)
    if function is not None and not kwargs and method == "__call__":
        try:  # Every ``raw * tracked`` comes this way, so operands are examined only on failure.
            return function(*inputs)
        except TypeError:
            if all(map(is_operand, inputs)) and not _is_scipys(ufunc):
                raise
    if any(map(fallback.has_own_dispatch, (*inputs, *kwargs.get("out", ())))):
        return NotImplemented
    name = f"{'scipy.special' if _is_scipys(ufunc) else 'numpy'}.{ufunc.__name__}"
    name += "" if method == "__call__" else f".{method}"
    run = getattr(ufunc, method)
    if function_for(ufunc) is None:
        return fallback.run_on_constants(run, name, inputs, kwargs, self)
    if method == "at" and type(inputs[0]) is not Array:
        return fallback.write_constants(run, name, inputs, kwargs, self)
    inputs = tuple(x if is_operand(x) or method == "at" else np.asarray(x) for x in inputs)
    try:
        return _apply(ufunc, method, name, inputs, kwargs)
    except (TypeError, ValueError, IndexError) as error:
        if not (_is_scipys(ufunc) and isinstance(error, TypeError)):
            if method != "at":
                raise_as_numpy_would(error, run, inputs, kwargs)
            raise
        name = f"{name} ({error})"  # SciPy may take what our version does not.
    return fallback.run_on_constants(run, name, inputs, kwargs, self)
