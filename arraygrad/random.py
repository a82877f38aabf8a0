"""Random numbers that work under every transform, reached as ``xp.random``."""

from __future__ import annotations

import copy
import gc
import operator
import sys
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._api._arguments import DeviceLike, DTypeLike, as_shape, dtype_on, one_axis
from arraygrad._array.array import Array, ArrayLike, new_array, wrap
from arraygrad._array.conditions import require
from arraygrad._array.operands import array_operand, as_dtype, is_array, operand
from arraygrad._core.mode import current_trace
from arraygrad._core.value import (
    Shape,
    Value,
    device_of,
    is_complex,
    is_pending,
    is_python_scalar,
    is_tracked,
    shape_of,
    stop_gradient,
    to_host,
)
from arraygrad._devices import registry
from arraygrad._devices.base import Backend, Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._linalg.namespace import LinalgFunctions as linalg
from arraygrad._ops import random as ops
from arraygrad._ops.elementwise import add, multiply, where, with_slope_of
from arraygrad._ops.fitting import expand
from arraygrad._ops.gathering import gather
from arraygrad._ops.logic import bitwise_invert, isfinite
from arraygrad._ops.shapes import to_device
from arraygrad._ops.special import distributions as laws

__all__ = ["Generator"]

_Size: TypeAlias = int | Sequence[int] | None
_INDEFINITE = "covariance is not symmetric positive-semidefinite."


def __dir__() -> list[str]:
    return __all__


def _on_host(x: Any, purpose: str) -> Any:
    return np.array(to_host(array_operand(x), purpose)) if is_array(x) else x


def _result_shape(size: _Size, *parameters: Shape) -> Shape:
    if size is None:
        return np.broadcast_shapes(*parameters)
    shape = as_shape(size)
    if np.broadcast_shapes(shape, *parameters) != shape:
        shapes = " and ".join(map(str, parameters))
        raise ValueError(f"parameters of the shapes {shapes} do not broadcast to the size {shape}")
    return shape


def _checked(value: Value, invalid: Value, error: Exception) -> Value:
    """`value`, or `error` if any is `invalid`. In a lazy array, those become NaN."""
    if device_of(invalid)._backend.lazy and (current_trace() or is_pending(stop_gradient(invalid))):
        return where(invalid, np.nan, value)
    require(bitwise_invert(invalid), lambda: error)
    return value


def _moving_with(drawn: Value, tails: Sequence[Any], is_high: Value, *shapes: Value) -> Value:
    """`drawn`, which keeps its quantile as the `shapes` move. The smaller tail has the digits."""
    if current_trace() is None and not any(map(is_tracked, shapes)):
        return drawn
    fixed = list(map(stop_gradient, shapes))
    low, high = (inverse(*shapes, tail(*fixed, drawn)) for tail, inverse in tails)
    return with_slope_of(drawn, where(is_high, high, low))


def _refuse_if_kept(generator: weakref.ref[Generator], trace: Any, handled: Any) -> None:
    """A compiled function would restart, at each call, a generator that its caller goes on with."""
    if sys.exception() is not handled:  # The function raised, and the traceback holds its locals.
        return
    if generator() is not None:
        gc.collect()
    if generator() is not None and not trace.failure:
        trace.refuse("it returns or stores a random generator (create that outside the function)")


class Generator:
    """A stream of random numbers with NumPy's methods. Get one from ``xp.random.default_rng``.

    >>> rng = xp.random.default_rng(0)
    >>> bool(rng.random() == np.random.default_rng(0).random())
    True
    """

    __slots__ = ("__weakref__", "_device", "_stream")

    def __init__(self, seed: Any, device: Device) -> None:
        self._device = device
        if isinstance(seed, Generator):
            self._stream: ops.Stream = seed._stream
            return
        seed = _on_host(seed, "the seed")
        seed = seed.tolist() if isinstance(seed, np.ndarray) else seed
        if (trace := current_trace()) is None:
            self._stream = ops.Stream(seed)
            return
        if isinstance(seed, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
            trace.refuse("it wraps a NumPy generator (call default_rng outside the function)")
        seed = copy.deepcopy(seed)
        self._stream = ops.LocalStream(seed)
        ops.restart(stream=self._stream, seed=seed)
        reference, handled = weakref.ref(self), sys.exception()
        trace.on_exit.append(lambda: _refuse_if_kept(reference, trace, handled))

    def __repr__(self) -> str:
        return f"Generator({type(self._stream.source.bit_generator).__name__}, {self._device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if (trace := current_trace()) is not None:
            trace.refuse("it copies a random generator, whose state changes between calls")
        return Generator, (self._stream.source, self._device)

    def _draw(
        self, method: str, shape: Shape, dtype: DTypeLike, *given: Value, **options: Any
    ) -> Value:
        dtype = dtype_on(dtype, self._device)
        law = ops.Law(method, shape, dtype, self._device, tuple(options.items()))
        return ops.draw(*given, stream=self._stream, law=law)

    def _floats(self, method: str, size: _Size, dtype: DTypeLike, out: Array | None) -> Array:
        if dtype_on(dtype, self._device).name not in ("float32", "float64"):
            raise TypeError(f"{method} draws float32 or float64, not {dtype}; cast its result")
        if out is None:
            drawn = self._draw(method, _result_shape(size), dtype)
            return wrap(drawn) if size is None else new_array(drawn)
        if size is not None and as_shape(size) != out.shape:
            raise ValueError(f"size {size} does not match the shape {out.shape} of out")
        if out.dtype != dtype_on(dtype, self._device):
            raise TypeError(f"out has the dtype {out.dtype}; pass that as dtype too")
        out[...] = wrap(self._draw(method, out.shape, dtype))
        return out

    def _local(self, value: Value) -> Value:
        """A parameter on this generator's device, to which it may come from the host."""
        source = device_of(value)
        if source is not self._device and source is not CPU:
            raise ValueError(
                f"this generator draws on {self._device}, but its argument is on {source}. "
                f"Create it with default_rng(seed, device={source.name!r})."
            )
        return to_device(value, self._device)

    def _parameter(self, x: ArrayLike) -> Value:
        value = operand(x)
        if is_complex(value):
            raise TypeError("the parameters of a distribution must be real")
        dtype = dtype_on(float, self._device)
        if is_python_scalar(value):
            return dtype.type(value)
        return as_dtype(self._local(value), dtype, self._device)

    def random(
        self, size: _Size = None, dtype: DTypeLike = np.float64, out: Array | None = None
    ) -> Array:
        """Floats that are uniform on ``[0, 1)``.

        >>> xp.random.default_rng(0).random(2)
        Array([0.63696169, 0.26978671], dtype=float64)
        """
        return self._floats("random", size, dtype, out)

    def standard_normal(
        self, size: _Size = None, dtype: DTypeLike = np.float64, out: Array | None = None
    ) -> Array:
        """Normal floats with mean 0 and variance 1.

        >>> xp.random.default_rng(0).standard_normal((2, 3)).shape
        (2, 3)
        """
        return self._floats("standard_normal", size, dtype, out)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: _Size = None) -> Array:
        """``loc + scale * z`` for standard normal `z`, differentiable in `loc` and `scale`.

        >>> rng = xp.random.default_rng(0)
        >>> float(ag.grad(lambda loc: xp.sum(rng.normal(loc, 2.0, size=3)))(0.0))
        3.0
        """
        loc, scale = self._parameter(loc), self._parameter(scale)
        shape = _result_shape(size, loc.shape, scale.shape)
        scale = _checked(scale, scale < 0, ValueError("scale < 0; it is a standard deviation"))
        return wrap(add(multiply(self._draw("standard_normal", shape, float), scale), loc))

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: _Size = None) -> Array:
        """``low + (high - low) * u`` for `u` uniform on ``[0, 1)``, differentiable in the bounds.

        >>> xp.random.default_rng(0).uniform(10, 20, 2)
        Array([16.36961687, 12.69786714], dtype=float64)
        """
        low, high = self._parameter(low), self._parameter(high)
        shape = _result_shape(size, low.shape, high.shape)
        with np.errstate(all="ignore"):
            width = high - low
        width = _checked(width, ~isfinite(width), OverflowError("high - low is not finite"))
        width = _checked(width, width < 0, ValueError("high - low < 0; swap the bounds"))
        return wrap(add(multiply(self._draw("random", shape, float), width), low))

    def exponential(self, scale: ArrayLike = 1.0, size: _Size = None) -> Array:
        """``scale * e`` for standard exponential `e`, differentiable in `scale`.

        >>> xp.random.default_rng(0).exponential(2.0, 2)
        Array([1.35986381, 2.0391942 ], dtype=float64)
        """
        scale = self._parameter(scale)
        shape = _result_shape(size, scale.shape)
        scale = _checked(scale, scale < 0, ValueError("scale < 0; it is the mean"))
        return wrap(multiply(self._draw("standard_exponential", shape, float), scale))

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: _Size = None) -> Array:
        """Gamma variates. As `shape` moves, each keeps its quantile, which gives its derivative.

        >>> xp.random.default_rng(0).gamma(2.0, size=3).shape
        (3,)
        """
        a, scale = self._parameter(shape), self._parameter(scale)
        size = _result_shape(size, a.shape, scale.shape)
        scale = _checked(scale, scale < 0, ValueError("scale < 0; it must not be negative"))
        a = expand(self._local(a), size)
        drawn = self._draw("standard_gamma", size, float, a)
        tails = (laws.gammainc, laws.gammaincinv), (laws.gammaincc, laws.gammainccinv)
        return wrap(multiply(_moving_with(drawn, tails, drawn > stop_gradient(a), a), scale))

    def beta(self, a: ArrayLike, b: ArrayLike, size: _Size = None) -> Array:
        """Beta variates. As `a` and `b` move, each keeps its quantile, which gives its derivative.

        >>> xp.random.default_rng(0).beta(2.0, 3.0, size=3).shape
        (3,)
        """
        given = self._parameter(a), self._parameter(b)
        size = _result_shape(size, *(x.shape for x in given))
        a, b = (expand(self._local(x), size) for x in given)
        drawn = self._draw("beta", size, float, a, b)
        tails = (laws.betainc, laws.betaincinv), (laws.betaincc, laws.betainccinv)
        return wrap(_moving_with(drawn, tails, drawn > stop_gradient(a / (a + b)), a, b))

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: _Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        """Normal vectors, differentiable in `mean` and `cov`.

        Where eigenvalues of `cov` repeat, only ``method="cholesky"`` has a derivative.

        >>> xp.random.default_rng(0).multivariate_normal(xp.zeros(2), xp.eye(2), 3).shape
        (3, 2)
        """
        if method not in ("svd", "eigh", "cholesky"):
            raise ValueError(f"method must be 'svd', 'eigh' or 'cholesky', not {method!r}")
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError(
                f"check_valid must be 'warn', 'raise' or 'ignore', not {check_valid!r}"
            )
        centre, matrix = (wrap(self._local(self._parameter(x))) for x in (mean, cov))
        if centre.ndim != 1 or matrix.shape != centre.shape * 2:
            raise ValueError(
                f"mean must be a vector and cov a square matrix of its length, but their shapes "
                f"are {centre.shape} and {matrix.shape}"
            )
        shape = (*_result_shape(size), len(centre))
        normal = wrap(self._draw("standard_normal", shape, float))
        if method == "cholesky":
            return centre + normal @ linalg.cholesky(matrix).T
        values, vectors = linalg.eigh(matrix) if method == "eigh" else linalg.svd(matrix)[1::-1]
        factor = vectors * abs(values) ** 0.5
        if check_valid != "ignore" and not np.allclose(factor @ factor.T, matrix, tol, tol):
            if check_valid == "raise":
                raise ValueError(_INDEFINITE)
            warnings.warn(_INDEFINITE, RuntimeWarning, stacklevel=2)
        return centre + normal @ factor.T

    def choice(
        self,
        a: int | ArrayLike,
        size: _Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Array:
        """Slices of `a` along one axis, or for an integer, entries of ``arange(a)``.

        It is differentiable in `a`. A draw does not move with the chances `p`, so their slope is 0.

        >>> xp.random.default_rng(0).choice(5, 3)
        Array([4, 3, 2], dtype=int64)
        """
        is_count = not isinstance(a, list | tuple | range) and not shape_of(a)
        pool = None if is_count else self._local(array_operand(a))
        axis = one_axis(axis, 1 if pool is None else pool.ndim)
        count = operator.index(a) if pool is None else pool.shape[axis]
        chances = [] if p is None else [self._local(array_operand(p))]
        shape = _result_shape(size)
        options = {"a": count, "size": shape, "replace": replace, "shuffle": shuffle}
        picks = self._draw("choice", shape, int, *chances, **options)
        return wrap(picks if pool is None else gather(pool, picks, axis=axis))

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: _Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Array:
        """Integers from `low` up to `high`, or from 0 up to `low`; `endpoint` includes the last.

        >>> xp.random.default_rng(0).integers(10, size=3)
        Array([8, 6, 5], dtype=int64)
        """
        low, high = (0, low) if high is None else (low, high)
        low, high = (copy.deepcopy(_on_host(x, "a bound of integers")) for x in (low, high))
        shape = _result_shape(size, np.shape(low), np.shape(high))
        return wrap(self._draw("integers", shape, dtype, low=low, high=high, endpoint=endpoint))

    def permutation(self, x: int | ArrayLike, axis: int = 0) -> Array:
        """A copy of `x` shuffled along one axis, or for an integer, ``arange(x)`` shuffled.

        >>> xp.random.default_rng(0).permutation(4)
        Array([2, 0, 1, 3], dtype=int64)
        """
        if not isinstance(x, list | tuple | range) and not shape_of(x):
            return wrap(self._draw("permutation", (max(operator.index(x), 0),), int))
        value = self._local(array_operand(x))
        axis = one_axis(axis, value.ndim)
        return wrap(gather(value, self._draw("permutation", (value.shape[axis],), int), axis=axis))


class RandomNamespace:
    """``xp.random``, which knows the back end to draw on.

    >>> xp.random
    <arraygrad random namespace over numpy>
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __repr__(self) -> str:
        return f"<arraygrad random namespace over {self._backend.name}>"

    def default_rng(self, seed: Any = None, *, device: DeviceLike = None) -> Generator:
        """A generator that draws on `device`, by default on the namespace's.

        `seed` is anything that ``numpy.random.default_rng`` takes. On the CPU the numbers are those
        of NumPy's generator for that seed.

        >>> xp.random.default_rng(0)
        Generator(PCG64, device('cpu'))
        """
        if device is not None:
            return Generator(seed, registry.device_in(self._backend, device))
        if isinstance(seed, Generator):
            return seed
        return Generator(seed, self._backend.default_device())

    Generator = Generator
