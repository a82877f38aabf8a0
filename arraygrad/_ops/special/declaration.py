"""Declaring a special function: where its values come from on each back end."""

import functools
import importlib
from typing import Any

import numpy as np

from arraygrad._core.primitive import Function
from arraygrad._core.value import Buffer, DType, Spec, Value, device_of, unbox
from arraygrad._devices.base import Backend, Device
from arraygrad._ops.hosting import is_on_host, is_staged, through_host
from arraygrad._ops.kinds import Elementwise, Kind, Signature, floating

_LIBRARIES = {"cupy": "cupyx.scipy.special", "jax": "jax.scipy.special", "torch": "torch.special"}
_OTHER_NAMES = {
    ("jax", "psi"): "digamma",
    ("torch", "j0"): "bessel_j0",
    ("torch", "j1"): "bessel_j1",
    ("torch", "y0"): "bessel_y0",
    ("torch", "y1"): "bessel_y1",
    ("torch", "k0"): "modified_bessel_k0",
    ("torch", "k1"): "modified_bessel_k1",
    ("torch", "k0e"): "scaled_modified_bessel_k0",
    ("torch", "k1e"): "scaled_modified_bessel_k1",
}
#: These lose digits or part of the domain, and so are the last choice.
_WEAKER = {
    "jax": {
        "beta", "betaln", "dawsn", "exp1", "expi", "expn", "fresnel", "hyp1f1", "hyp2f1",
        "log_ndtr", "poch", "sici", "zeta",
    },
    "torch": {"gammainc", "gammaincc", "j0", "j1", "y0", "y1"},
}  # fmt: skip
#: The compiler knows these by their bare names, and fuses them.
_FUSED = ("erf", "erfc", "gammaln")


@functools.cache
def _from_scipy(name: str) -> Function:
    try:
        return getattr(importlib.import_module("scipy.special"), name)
    except ImportError as error:
        raise ImportError(
            f"xp.special takes the values of {name} from SciPy; run: pip install scipy"
        ) from error


@functools.cache
def _from_library(library: str, name: str) -> Function | None:
    if library not in _LIBRARIES:
        return None
    module = importlib.import_module(_LIBRARIES[library])
    return getattr(module, _OTHER_NAMES.get((library, name), name), None)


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
    result = Spec(np.broadcast_shapes(*(arg.shape for arg in args)), args[0].dtype)
    return through_host(numpy, args, result).raw


def _picked(results: Any, part: int | None) -> Any:
    return results if part is None else results[part]


def library_value(name: str, *args: Value, part: int | None = None, **params: Any) -> Buffer:
    """What the back end's own library gives, for a composite that widens its domain."""
    device = device_of(args[0])
    native = _from_library(device._backend.name, name)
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
    part: int | None = None,
) -> Elementwise:
    """The function that SciPy calls `name`, with values from the back end's own library.

    Where that lacks it, CPU devices use SciPy and others use `composite`, a function of values.
    `part` picks one of several results.
    """

    def from_scipy(*args: Any, **params: Any) -> Any:
        return _picked(_from_scipy(name)(*args, **params), part)

    numpy = _in_double(from_scipy, name, takes_complex)

    def portable(backend: Backend, *raws: Any, **params: Any) -> Any:
        args = _buffers(backend, raws)
        is_weaker = name in _WEAKER.get(backend.name, ()) or args[0].dtype.kind == "c"
        if is_weaker or _from_library(backend.name, name) is None:
            if is_on_host(args[0].device):
                return _by_numpy(functools.partial(numpy, **params), args)
            if composite is not None and args[0].dtype.kind != "c":
                return composite(*args).raw
        return library_value(name, *args, part=part, **params).raw

    return Elementwise(
        name if name in _FUSED else f"special.{name}{'' if part is None else f'_{part}'}",
        numpy,
        *partials,
        signature=_signature(name, takes_complex),
        portable=portable,
    )


def from_composite(
    name: str, composite: Function, *partials: Function | None, iterates: bool = False
) -> Elementwise:
    """A function of values as one primitive with its own rules. Its steps are not recorded.

    If it `iterates` until it converges, it runs on the host where that costs no transfer, and
    where JAX is compiling.
    """
    numpy = _in_double(composite, name, takes_complex=not iterates)

    def portable(backend: Backend, *raws: Any, **params: Any) -> Any:
        args = _buffers(backend, raws)
        if iterates and (is_on_host(args[0].device) or is_staged(args, args[0].device)):
            return _by_numpy(functools.partial(numpy, **params), args)
        return composite(*args, **params).raw

    return Elementwise(f"special.{name}", numpy, *partials, signature=floating, portable=portable)
