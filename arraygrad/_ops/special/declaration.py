"""Declaring a special function: where its values come from on each back end."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._core.primitive import Function
from arraygrad._core.traits import ScalarExpression
from arraygrad._core.value import Buffer, DType, Value, device_of, unbox
from arraygrad._devices.base import Backend, Device
from arraygrad._ops.kinds import UNFUSED, Elementwise, Kind, Signature, costly, floating


@functools.cache
def _from_scipy(name: str) -> Function:
    try:
        module = "scipy.special._ufuncs" if name.startswith("_") else "scipy.special"
        return getattr(importlib.import_module(module), name)
    except ImportError as error:
        raise ImportError(
            f"xp.special takes the values of {name} from SciPy; run: pip install scipy"
        ) from error


def _signature(name: str, takes_complex: bool) -> Signature:
    def signature(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
        dtypes = floating(kinds)
        if dtypes[0].kind == "c" and not takes_complex:
            raise TypeError(f"{name} is implemented for real numbers only, not for {dtypes[0]}")
        return dtypes

    return signature


def _in_double(function: Function, name: str, takes_complex: bool) -> Function:
    """`function` on NumPy values, computed in double precision and rounded to their dtype."""

    def run(*args: Any, **params: Any) -> Any:
        dtype = np.result_type(*args, 1.0)
        if dtype.kind == "c":
            _signature(name, takes_complex)((dtype,))
        wide = complex if dtype.kind == "c" else float
        with np.errstate(all="ignore"):
            result = function(*(np.asarray(arg, wide) for arg in args), **params)
            return np.asarray(result, dtype)[()]

    return run


def _buffers(backend: Backend, raws: tuple[Any, ...]) -> list[Buffer]:
    device = backend.device_of(raws[0])
    return [Buffer(raw, device) for raw in raws]


def _by_numpy(numpy: Function, args: list[Buffer]) -> Any:
    def on_host(*blocks: Any) -> Any:
        return np.asarray(numpy(*map(np.asarray, blocks)))

    shape, device = np.broadcast_shapes(*(arg.shape for arg in args)), args[0].device
    raws = [arg.raw for arg in args]
    return device._backend.call_on_host(on_host, raws, device, shape, args[0].dtype)


def _picked(results: Any, part: int | None) -> Any:
    return results if part is None else results[part]


def library_value(name: str, *args: Value, part: int | None = None, **params: Any) -> Buffer:
    """What the back end's own library gives, for a composite that widens its domain."""
    device = device_of(args[0])
    native = device._backend.special_function(name)
    if native is None:
        raise _lacking(name, device)
    return Buffer(_picked(native(*map(unbox, args), **params), part), device)


def _lacking(name: str, device: Device) -> NotImplementedError:
    return NotImplementedError(
        f"{device._backend.name} has no {name} for {device}. Move the operands to the CPU with "
        "x.to_device('cpu'), which is differentiable."
    )


def from_library(
    name: str,
    *partials: Function | None,
    composite: Function | None = None,
    takes_complex: bool = False,
    real_operands: int = 0,
    part: int | None = None,
    expansion: str | Callable[..., ScalarExpression] | None = None,
    prefix: str = "special.",
) -> Elementwise:
    """The function that SciPy calls `name`, with values from the back end's own library.

    Where that lacks it, CPU devices use SciPy and others use `composite`, a function of values.
    The leading `real_operands` are orders or parameters, which SciPy wants real in any case.
    `part` picks one of several results. With an `expansion` into scalar operations it fuses.
    Pickles name the primitive, as `prefix` and `name`.
    """

    def from_scipy(*args: Any, **params: Any) -> Any:
        given = (x.real if k < real_operands else x for k, x in enumerate(args))
        return _picked(_from_scipy(name)(*given, **params), part)

    numpy = _in_double(from_scipy, name, takes_complex)

    def portable(backend: Backend, *raws: Any, **params: Any) -> Any:
        args = _buffers(backend, raws)
        is_weaker = name in backend.weak_special_functions or args[0].dtype.kind == "c"
        if is_weaker or backend.special_function(name) is None:
            if backend.is_on_host(args[0].device):
                return _by_numpy(functools.partial(numpy, **params), args)
            if composite is not None and args[0].dtype.kind != "c":
                return composite(*args).raw
        return library_value(name, *args, part=part, **params).raw

    return Elementwise(
        f"{prefix}{name}{'' if part is None else f'_{part}'}",
        numpy,
        *partials,
        traits=UNFUSED if expansion is None else costly(expansion),
        signature=_signature(name, takes_complex),
        portable=portable,
    )


def from_composite(
    name: str,
    composite: Function,
    *partials: Function | None,
    iterates: bool = False,
    expansion: Callable[..., ScalarExpression] | None = None,
) -> Elementwise:
    """A function of values as one primitive with its own rules. Its steps are not recorded.

    If it `iterates` until it converges, it runs on the host where that costs no transfer, and
    where the back end is compiling. With an `expansion` into scalar operations it fuses.
    """
    numpy = _in_double(composite, name, takes_complex=not iterates)

    def portable(backend: Backend, *raws: Any, **params: Any) -> Any:
        args = _buffers(backend, raws)
        if iterates and (backend.is_on_host(args[0].device) or any(map(backend.is_staged, raws))):
            return _by_numpy(functools.partial(numpy, **params), args)
        return composite(*args, **params).raw

    traits = UNFUSED if expansion is None else costly(expansion)
    return Elementwise(
        f"special.{name}", numpy, *partials, traits=traits, signature=floating, portable=portable
    )
