"""Fourier, cosine and sine transforms, with the parameters that ``scipy.fft`` gives them."""

import functools
import importlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arraygrad import fft
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import read
from arraygrad._core.primitive import like_first
from arraygrad._core.traits import LINEAR_MAP, Form
from arraygrad._core.value import Value, real_dtype
from arraygrad._ops.correlation import region
from arraygrad._ops.fourier import OPPOSITE
from arraygrad._ops.kinds import Linear
from arraygrad._ops.shapes import constant
from arraygrad._scipy._calls import arrays, fixed
from arraygrad._scipy._values import alone

#: The type whose matrix is the transpose of each, apart from the weights of the ends.
_PARTNER = {1: 1, 2: 3, 3: 2, 4: 4}
#: The inputs that count half as much as the others.
_HALVED = {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}


def _transposed(
    g: Value, *, name: str, type: int, axis: int, norm: str, orthogonalize: bool
) -> Value:
    def weights(of_type: int, power: int) -> Value:
        found = np.ones(g.shape[axis], real_dtype(g.dtype))
        found[_HALVED.get((name, of_type), [])] = 0.5**power
        return constant(found.reshape(-1, *[1] * (g.ndim - axis - 1)), g)

    is_weighted = not orthogonalize and {(name, type), (name, _PARTNER[type])} & _HALVED.keys()
    g = g * weights(_PARTNER[type], -1) if is_weighted else g
    result = _cosine_transform(
        g, name=name, type=_PARTNER[type], axis=axis, norm=norm, orthogonalize=orthogonalize
    )
    return result * weights(type, 1) if is_weighted else result


def with_library(library: Any, x: Any, *, name: str, **options: Any) -> Any:
    """The primitive's value, from SciPy's fft or from a library with its functions."""
    return getattr(library, name)(x, **options)


#: ``dct`` or ``dst``, as `name` says, along one axis.
_cosine_transform: Linear = Linear(
    "cosine_transform",
    lambda x, **params: with_library(importlib.import_module("scipy.fft"), x, **params),
    portable=lambda backend, x, **params: backend.run_on_host(
        _cosine_transform, backend.device_of(x), [x], params
    ),
    infer=like_first,
    transposes=[_transposed],
    batch=lambda args, batched, *, axis, **params: _cosine_transform(
        *args, axis=axis + 1, **params
    ),
    traits=LINEAR_MAP.but(form=Form.LINES),
)


def _floating(x: Any) -> Array:
    (x,) = arrays(x)
    return xp.astype(
        x, np.result_type(x.dtype, np.float32) if x.dtype.kind in "fc" else float, copy=False
    )


def _norm(norm: str | None, *, opposite: bool = False) -> Any:
    if (norm := norm or "backward") not in OPPOSITE:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return OPPOSITE[norm] if opposite else norm


def _sizes_and_axes(x: Array, s: Any, axes: Any) -> tuple[Sequence[int] | None, tuple[int, ...]]:
    s = None if s is None else list(map(operator.index, np.atleast_1d(fixed(s))))
    if axes is None:
        axes = range(0 if s is None else x.ndim - len(s), x.ndim)
    axes = normalize_axis_tuple(fixed(axes), x.ndim)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"the lengths {s} and the axes {axes} must be equally many")
    return s and [x.shape[axis] if n == -1 else n for n, axis in zip(s, axes)], axes


def _real_transform(
    function: str, x: Any, type: Any = 2, s: Any = None, axes: Any = None, norm: Any = None,
    overwrite_x: bool = False, workers: Any = None, orthogonalize: Any = None,
) -> Array:  # fmt: skip
    x, is_inverse, type = _floating(x), function.startswith("i"), fixed(type)
    if type not in _PARTNER:
        raise ValueError(f"the type of {function} must be 1, 2, 3 or 4, not {type}")
    if orthogonalize is None or x.dtype.kind == "c":  # SciPy ignores it for complex numbers.
        orthogonalize = norm == "ortho"
    sizes, axes = _sizes_and_axes(x, s, axes)
    value = read(x)
    for axis, size in zip(axes, sizes or [x.shape[axis] for axis in axes]):
        if size < 1:
            raise ValueError(f"a transform needs at least one point, not {size}")
        value = _cosine_transform(
            region(value, [0] * (x.ndim - axis), (size, *value.shape[axis + 1 :])),
            name=function.removeprefix("i"),
            type=_PARTNER[type] if is_inverse else type,
            axis=axis,
            norm=_norm(norm, opposite=is_inverse),
            orthogonalize=bool(orthogonalize),
        )
    return wrap(value) if axes else x


def _real_transform_1d(
    function: str, x: Any, type: Any = 2, n: Any = None, axis: Any = -1, *args: Any, **options: Any
) -> Array:
    return _real_transform(function, x, type, n, [axis], *args, **options)


def _fourier(
    function: str, x: Any, s: Any = None, axes: Any = None, norm: Any = None,
    overwrite_x: bool = False, workers: Any = None, *, plan: Any = None,
) -> Array:  # fmt: skip
    if plan is not None:
        raise NotImplementedError(f"{function} takes no plan")
    x = _floating(x)
    s, axes = _sizes_and_axes(x, s, axes)
    if function == "hfft":
        return fft.irfftn(xp.conj(x), s=s, axes=axes, norm=_norm(norm, opposite=True))
    if function == "ihfft":
        return xp.conj(fft.rfftn(x, s=s, axes=axes, norm=_norm(norm, opposite=True)))
    return getattr(fft, f"{function}n")(x, s=s, axes=axes, norm=_norm(norm))


def _fourier_1d(
    function: str, x: Any, n: Any = None, axis: Any = -1, *args: Any, **options: Any
) -> Array:
    return _fourier(function, x, n, [axis], *args, **options)


def _fourier_2d(
    function: str, x: Any, s: Any = None, axes: Any = (-2, -1), *args: Any, **options: Any
) -> Array:
    return _fourier(function, x, s, axes, *args, **options)


def _family(functions: str, by_suffix: dict[str, Any]) -> dict[str, Any]:
    return {
        name + suffix: alone(functools.partial(model, name))
        for name in functions.split()
        for suffix, model in by_suffix.items()
    }


RULES = {
    **_family("dct dst idct idst", {"": _real_transform_1d, "n": _real_transform}),
    **_family("fft hfft ifft ihfft irfft rfft", {"": _fourier_1d, "2": _fourier_2d, "n": _fourier}),
}
