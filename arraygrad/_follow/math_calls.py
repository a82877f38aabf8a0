"""The table's entries for ``math`` and its kin: NumPy's functions, with Python's errors."""

from __future__ import annotations

import cmath
import functools
import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad import special
from arraygrad._array.numbers import Number, as_number, as_scalar, checked_as_in_python
from arraygrad._follow import attributes, callees, conversions, items, models
from arraygrad._follow.kinds import ARRAYS, ATOMS
from arraygrad._follow.lifting import lifted
from arraygrad._follow.table import replace, replaces

Function = Callable[..., Any]


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _hypot(*sides: Any) -> Any:
    return functools.reduce(np.hypot, sides[1:], abs(sides[0]))


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    tolerance = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | (np.isfinite(a - b) & (abs(a - b) <= tolerance))


_SHARED = """exp log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh isfinite
isinf isnan"""
_BOTH: dict[str, Function] = {name: getattr(np, name) for name in _SHARED.split()}
_BOTH |= {"log": _log, "isclose": _is_close}
_ONLY_REAL = "atan2 cbrt copysign degrees exp2 expm1 fabs fmod log1p log2 nextafter pow radians"
_REAL = _BOTH | {name: getattr(np, name) for name in _ONLY_REAL.split()}
_REAL |= {
    "erf": special.erf,
    "erfc": special.erfc,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "hypot": _hypot,
    "modf": lambda x: (x - np.trunc(x), np.trunc(x)),
    "remainder": lambda x, y: x - np.rint(x / y) * y,
    "fma": lambda x, y, z: x * y + z,
}
_COMPLEX = _BOTH | {"phase": np.angle, "polar": lambda z: (abs(z), np.angle(z))}


def _entry(original: Function, version: Function, convert: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        for arg in args:
            if type(arg) not in ATOMS:
                break
        else:
            return original(*args, **kwargs)
        numbers = list(map(convert, args))
        if Number not in map(type, numbers):
            return original(*numbers, **kwargs)
        options = {name: conversions.to_float(value) for name, value in kwargs.items()}
        return checked_as_in_python(
            functools.partial(original, **options), functools.partial(version, **options), numbers
        )

    return call


_version: Any
for _module, _versions, _convert in (
    (math, _REAL, conversions.to_float),
    (cmath, _COMPLEX, conversions.to_complex),
):
    for _name, _version in _versions.items():
        if (_original := getattr(_module, _name, None)) is not None:
            replace(_original, _entry(_original, _version, _convert))

replace(cmath.rect, _entry(cmath.rect, lambda r, phi: r * np.exp(1j * phi), conversions.to_float))


@replaces(math.ldexp)
def _ldexp(original: Any, x: Any, power: int, /) -> Any:
    x = conversions.to_float(x)
    return (
        x * 2.0 ** (power // 2) * 2.0 ** (power - power // 2)
        if type(x) is Number
        else original(x, power)
    )


@replaces(math.frexp)
def _frexp(original: Any, x: Any, /) -> Any:
    if type(x := conversions.to_float(x)) is not Number:
        return original(x)
    power = int(np.frexp(as_scalar(x))[1])
    return _ldexp(math.ldexp, x, -power), power


@replaces(math.floor, math.ceil, math.trunc)
def _to_integer(original: Any, x: Any, /) -> Any:
    name = f"__{original.__name__}__"
    if type(x) not in ARRAYS and attributes.is_python(attributes.lookup(type(x), name)):
        return attributes.special(x, name)()
    return original(lifted(x))


def _floats(iterable: Any) -> list[Any]:
    return list(map(conversions.to_float, items.iterable(iterable)))


@replaces(math.fsum)
def _exact_sum(original: Any, iterable: Any, /) -> Any:
    terms = _floats(iterable)
    if Number not in map(type, terms):
        return original(terms)
    total, lost = np.float64(0.0), np.float64(0.0)
    for term in map(as_scalar, terms):  # What each addition rounds away is summed apart.
        ahead = total + term
        taken = ahead - total
        total, lost = ahead, lost + ((total - (ahead - taken)) + (term - taken))
    return as_number(np.where(np.isfinite(total), total + lost, total))


@replaces(math.prod)
def _product(original: Any, iterable: Any, /, *, start: Any = 1) -> Any:
    factors = list(items.iterable(iterable))
    if ATOMS.issuperset(map(type, (*factors, start))):
        return original(factors, start=start)
    return callees.twin(models.product)(factors, start)


@replaces(math.dist)
def _distance(original: Any, p: Any, q: Any, /) -> Any:
    p, q = _floats(p), _floats(q)
    if len(p) != len(q) or Number not in map(type, p + q):
        return original(*([0.0 if type(x) is Number else x for x in point] for point in (p, q)))
    return callees.resolve(math.hypot)(*(a - b for a, b in zip(p, q)))


def _sum_of_products(original: Any, p: Any, q: Any, /) -> Any:
    p, q = list(items.iterable(p)), list(items.iterable(q))
    if ATOMS.issuperset(map(type, p + q)):
        return original(p, q)
    terms = [callees.twin(models.product)([b], a) for a, b in zip(p, q, strict=True)]
    return callees.twin(models.total)(terms, 0)


if hasattr(math, "sumprod"):
    replaces(math.sumprod)(_sum_of_products)


def _exact_statistic(version: Function) -> Function:
    """``statistics`` computes these with fractions, which cannot hold a derivative."""

    def call(original: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        points = list(items.iterable(data))
        given = [x for x in (*args, *kwargs.values()) if x is not None]
        if not any(type(x) in ARRAYS and x.dtype.kind == "f" for x in (*points, *given)):
            return callees.twin(original)(points, *args, **kwargs)
        original([1.0] * len(points))  # It says if there are too few.
        return as_number(version(*map(conversions.numeric, (_floats(points), *given))))

    return call


def _variance(correction: int, x: Any, centre: Any = None) -> Any:
    return np.sum(np.square(x - (np.mean(x) if centre is None else centre))) / (len(x) - correction)


def _deviation(correction: int, x: Any, centre: Any = None) -> Any:
    if centre is None:
        return np.std(x, ddof=correction)
    return np.linalg.norm(x - centre) / math.sqrt(len(x) - correction)


replaces(statistics.mean)(_exact_statistic(np.mean))
for _original, _version, _correction in (
    (statistics.pvariance, _variance, 0),
    (statistics.variance, _variance, 1),
    (statistics.pstdev, _deviation, 0),
    (statistics.stdev, _deviation, 1),
):
    replaces(_original)(_exact_statistic(functools.partial(_version, _correction)))
