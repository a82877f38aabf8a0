"""``__array_ufunc__``: calls with their keywords, and the methods of ufuncs."""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad import special
from arraygrad._api._arguments import AxisLike, DTypeLike, as_array, axes_of, one_axis
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import read
from arraygrad._array.operands import is_operand
from arraygrad._core.value import PYTHON_SCALARS
from arraygrad._numpy import fallback, reductions, table
from arraygrad._numpy._common import (
    UnsupportedOptionError,
    along,
    constant,
    converted,
    filled,
    flat,
    on_host,
    require,
    together,
    with_axes_last,
)
from arraygrad._numpy.outputs import store
from arraygrad._ops import indexing

Function: TypeAlias = Callable[..., Any]


#: What a plain call of each ufunc becomes. SciPy's are added as they are met.
_CALLS: dict[np.ufunc, Function] = dict(table.UFUNCS)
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


def _function_for(ufunc: np.ufunc) -> Function | None:
    if ufunc not in _CALLS and _is_scipys(ufunc):
        name = _BEHIND_WRAPPERS.get(ufunc.__name__, ufunc.__name__)
        if name in vars(special):
            _CALLS[ufunc] = getattr(special, name)
        elif getattr(np, name, None) in _CALLS:
            _CALLS[ufunc] = _CALLS[getattr(np, name)]
    return _CALLS.get(ufunc)


def _cast_inputs(
    ufunc: np.ufunc, inputs: Sequence[Any], dtype: DTypeLike, casting: Any
) -> list[Any]:
    is_weak = [type(x) in (int, float, complex) for x in inputs]
    kinds = [type(x) if weak else as_array(x).dtype for x, weak in zip(inputs, is_weak)]
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    dtypes = ufunc.resolve_dtypes(
        (*kinds, *(None,) * ufunc.nout), signature=signature, casting=casting
    )
    return [converted(x, wanted) for x, wanted in zip(together(*inputs), dtypes)]


def _call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Sequence[Any] | None = None,
    where: ArrayLike = True,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
    axis: int | None = None,
) -> Any:
    require("order", order, "K")
    require("subok", subok, True)
    if ufunc is not np.vecdot:
        require("axis", axis, None)
    operands = list(inputs)
    if dtype is not None or casting not in ("same_kind", "unsafe"):
        operands = _cast_inputs(ufunc, inputs, dtype, casting)
    if where is not True:  # What is left out must not even warn.
        *arrays, where = together(*operands, where)
        operands = [
            x if type(x) in PYTHON_SCALARS else xp.where(where, array, filled((), 1, array))
            for x, array in zip(operands, arrays)
        ]
    results = _CALLS[ufunc](*operands, **({} if axis is None else {"axis": axis}))
    pairs = zip(results if ufunc.nout > 1 else [results], out or [None] * ufunc.nout)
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
    axis = axis if a.ndim else None
    if ufunc in _REDUCTIONS:
        result = _REDUCTIONS[ufunc](a, axis, keepdims=keepdims, where=where, **(
            {"initial": initial} if a.dtype.kind != "b" else {}
        ))  # fmt: skip
        is_pending = initial is not None and a.dtype.kind == "b"
        return converted(_CALLS[ufunc](result, initial) if is_pending else result, a.dtype)
    require("where", where, True)
    axes, lines = axes_of(axis, a.ndim), with_axes_last(a, axis)
    if len(axes) > 1 and ufunc not in _ASSOCIATIVE:
        raise ValueError(f"the order matters to {ufunc.__name__}, so it reduces at most one axis")
    if initial is None and (not lines.shape[-1] or ufunc is np.hypot):
        initial = ufunc.identity
        if initial is None:
            raise ValueError(f"{ufunc.__name__} has no identity, so an empty axis needs `initial`")
    if initial is not None:
        lines = xp.concat([filled((*lines.shape[:-1], 1), initial, a), lines], axis=-1)
    result = _folded(ufunc, lines)
    return xp.expand_dims(result, axes) if keepdims else result


def _accumulate(ufunc: np.ufunc, array: ArrayLike, axis: int = 0, dtype: DTypeLike = None) -> Array:
    a = _in_dtype_of_result(ufunc, array, dtype)
    axis, combine = one_axis(axis, a.ndim), _CALLS[ufunc]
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
        line = wrap(indexing.scatter_add(read(line), read(terms), read(places), axis=0))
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
_UNSUPPORTED_KEYWORDS = ("signature", "axes")


def _apply(
    ufunc: np.ufunc, method: str, name: str, inputs: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    kwargs = {key: value for key, value in kwargs.items() if value is not fallback.NO_VALUE}
    is_call = method in ("__call__", "outer")
    for keyword in (*_UNSUPPORTED_KEYWORDS, *(["keepdims"] if is_call else [])):
        if keyword in kwargs:
            raise UnsupportedOptionError(f"{keyword}=")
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
    if _function_for(ufunc) is None:
        return fallback.run_on_constants(run, name, inputs, kwargs, self)
    if method == "at" and type(inputs[0]) is not Array:
        return fallback.write_constants(run, name, inputs, kwargs, self)
    inputs = tuple(x if is_operand(x) or method == "at" else np.asarray(x) for x in inputs)
    try:
        return _apply(ufunc, method, name, inputs, kwargs)
    except UnsupportedOptionError as error:
        name = f"{name} with {error.option}"
    except TypeError as error:
        if not _is_scipys(ufunc):
            raise
        name = f"{name} ({error})"  # SciPy may take what our version does not.
    return fallback.run_on_constants(run, name, inputs, kwargs, self)
