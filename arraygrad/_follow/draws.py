"""Draws from NumPy's generators that move with tracked parameters, as those of ``xp.random`` do."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._array import conditions
from arraygrad._array.numbers import as_number
from arraygrad._array.operands import array_operand
from arraygrad._follow import conversions, unseen
from arraygrad._follow.kinds import ARRAYS, ATOMS
from arraygrad._follow.table import replace

Function = Callable[..., Any]


def _shifted(draw: Function, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + _checked(scale) * draw(0.0, 1.0, size=_shape(size, loc, scale))


def _scaled(draw: Function, scale: Any = 1.0, size: Any = None) -> Any:
    return _checked(scale) * draw(1.0, size=_shape(size, scale))


def _uniform(draw: Function, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + (high - low) * draw(0.0, 1.0, size=_shape(size, low, high))


def _lognormal(draw: Function, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(_shifted(lambda *args, size: np.log(draw(*args, size=size)), mean, sigma, size))


def _checked(scale: Any) -> Any:
    conditions.require(array_operand(~np.less(scale, 0)), lambda: ValueError("scale < 0"))
    return scale


def _shape(size: Any, *parameters: Any) -> Any:
    common = np.broadcast_shapes(*map(np.shape, parameters))
    if size is not None and np.broadcast_shapes(size, common) != np.broadcast_shapes(size):
        raise ValueError(f"size {size} does not suit parameters of shape {common}")
    return (common or None) if size is None else size


def _permutation(draw: Function, x: Any, axis: int = 0) -> Any:
    return np.take(x, draw(x.shape[axis]), axis)


def _choice(
    draw: Function, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0,
    **options: Any,
) -> Any:  # fmt: skip
    return np.take(a, draw(a.shape[axis], size, replace, p, **options), axis)


def _moves(x: Any) -> bool:
    return type(x) in ARRAYS and x.dtype.kind in "fc" and not unseen.is_constant(x)


def _as_array(x: Any) -> Any:
    """NumPy draws in double precision, whatever the parameters are."""
    array = conversions.to_array(x)
    return array.astype(np.promote_types(array.dtype, float))


def _call(
    model: Function, count: int, method: Any, generator: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """The first `count` parameters of `model` may be tracked."""
    draw = functools.partial(unseen.call_compiled, method, method.__module__, generator)
    names = model.__code__.co_varnames[1 : model.__code__.co_argcount]
    if len(args) > len(names) or ATOMS.issuperset(map(type, (*args, *kwargs.values()))):
        return draw(*args, **kwargs)
    given = dict(zip(names, args)) | kwargs
    found = {name: conversions.numeric(given[name]) for name in names[:count] if name in given}
    if not any(map(_moves, found.values())):
        return draw(*args, **kwargs)
    if model in (_choice, _permutation):
        return model(draw, **given | found)
    result = model(draw, **given | {name: _as_array(x) for name, x in found.items()})
    return result if result.ndim or given.get("size") is not None else as_number(result)


for _names, _model, _count in (
    ("gumbel laplace logistic normal", _shifted, 2),
    ("exponential rayleigh", _scaled, 1),
    ("uniform", _uniform, 2),
    ("lognormal", _lognormal, 2),
    ("choice", _choice, 1),
    ("permutation", _permutation, 1),
):
    for _kind in np.random.Generator, np.random.RandomState:
        for _method in map(vars(_kind).get, _names.split()):
            replace(_method, functools.partial(_call, _model, _count, _method))
