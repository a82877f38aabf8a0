"""The public methods of distributions, around the formulas that each distribution defines.

SciPy picks out the points within the support, which gives arrays whose length depends on values.
Here all points are computed and some are discarded, so that a likelihood fuses under jit.
"""

import functools
import math
from typing import Any

import numpy as np
from scipy.stats import rv_continuous, rv_discrete

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._follow import attributes, callees
from arraygrad._follow.lifting import Lifter
from arraygrad._follow.table import replace
from arraygrad._numpy._common import flat
from arraygrad._scipy._calls import arrays, followed, is_varying

#: What each method gives below and above the support.
_DENSITIES = "pdf", "pmf"
_OUTSIDE = {
    "pdf": (0.0, 0.0), "logpdf": (-math.inf, -math.inf),
    "pmf": (0.0, 0.0), "logpmf": (-math.inf, -math.inf),
    "cdf": (0.0, 1.0), "logcdf": (-math.inf, 0.0), "sf": (1.0, 0.0), "logsf": (0.0, -math.inf),
}  # fmt: skip


def _hook(self: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    return followed(attributes.get(self, name), *args, **kwargs)


def _formula(self: Any, name: str, is_inside: Array, x: Array, shapes: list[Array]) -> Array:
    """The distribution's own method, on vectors. A point inside stands in for each one outside."""
    shape = is_inside.shape
    # SciPy's own densities take a parameter of length 1, and then work on it only once.
    keeps_scalars = name.endswith(_DENSITIES) and type(self).__module__.startswith("scipy.")
    lines = [
        flat(a if k and a.size == 1 and keeps_scalars else xp.broadcast_to(a, shape))
        for k, a in enumerate([x, *shapes])
    ]
    if not xp.all(is_inside):
        first = xp.argmax(flat(is_inside))
        lines = [xp.where(flat(is_inside), a, a[first]) if a.size > 1 else a for a in lines]
    (result,) = arrays(_hook(self, f"_{name}", *lines))
    return xp.reshape(xp.broadcast_to(flat(result), (is_inside.size,)), shape)


def _is_inside(self: Any, name: str, x: Array, shapes: list[Array], low: Any, high: Any) -> Any:
    is_density = name.endswith(_DENSITIES)
    if isinstance(self, rv_continuous):
        return _hook(self, "_support_mask" if is_density else "_open_support_mask", x, *shapes)
    if is_density:
        return (x >= low) & (x <= high) & _hook(self, "_nonzero", x, *shapes)
    return (x >= low) & (x < high) & xp.isfinite(x)


def _evaluate(
    name: str, self: Any, x: Array, shapes: list[Array], loc: Array, scale: Array
) -> Array:
    is_continuous = isinstance(self, rv_continuous)
    wide = np.promote_types(x.dtype, float)
    x = xp.astype((x - loc) / scale, wide, copy=False) if is_continuous else x - loc
    low, high = _hook(self, "_get_support", *shapes)
    is_valid = xp.logical_and(_hook(self, "_argcheck", *shapes), scale > 0)
    is_inside = xp.logical_and(is_valid, _is_inside(self, name, x, shapes, low, high))
    is_inside = xp.broadcast_to(
        is_inside, np.broadcast_shapes(is_inside.shape, *(a.shape for a in shapes))
    )
    below, above = _OUTSIDE[name]
    is_whole = bool(xp.all(is_inside))
    result: Any = math.nan
    if is_inside.size and (is_whole or xp.any(is_inside)):
        result = xp.astype(_formula(self, name, is_inside, x, shapes), wide, copy=False)
        if name in ("pdf", "logpdf"):
            result = result / scale if name == "pdf" else result - xp.log(scale)
        elif not is_continuous and not name.startswith("log"):
            result = xp.where(result > 1, 1.0, xp.where(result < 0, 0.0, result))
        if is_whole:
            return result[()]
    outside = xp.where(x >= high, np.float64(above), below)
    outside = xp.where(is_valid & ~xp.isnan(x), outside, attributes.get(self, "badvalue"))
    return xp.where(is_inside, result, outside)[()]


def _quantile(name: str, self: Any, q: Array, shapes: list[Array], loc: Array, scale: Array) -> Any:
    is_valid = xp.logical_and(_hook(self, "_argcheck", *shapes), (scale > 0) & (loc == loc))
    is_inside = is_valid & (q > 0) & (q < 1)
    if not is_inside.size or not xp.all(is_inside):
        return None
    is_inside = xp.broadcast_to(
        is_inside, np.broadcast_shapes(is_inside.shape, *(a.shape for a in shapes))
    )
    return xp.astype(_formula(self, name, is_inside, q, shapes) * scale + loc, float)[()]


def _method(original: Any, /, self: Any, *args: Any, **kwargs: Any) -> Any:
    lifter, result = Lifter(), None
    lifter.arguments(args, kwargs)
    # A table of values has no formula, and constants are best left to SciPy's own code.
    if args and not hasattr(self, "xk") and any(map(is_varying, lifter.arrays)):
        shapes, loc, scale = _hook(self, "_parse_args", *args[1:], **kwargs)
        x, loc, scale, *shapes = arrays(args[0], loc, scale, *shapes)
        evaluate = _evaluate if original.__name__ in _OUTSIDE else _quantile
        result = evaluate(original.__name__, self, x, shapes, loc, scale)
    return callees.twin(original)(self, *args, **kwargs) if result is None else result


for _kind in rv_continuous, rv_discrete:
    for _name in vars(_kind).keys() & {*_OUTSIDE, "ppf", "isf"}:
        replace(getattr(_kind, _name), functools.partial(_method, getattr(_kind, _name)))
