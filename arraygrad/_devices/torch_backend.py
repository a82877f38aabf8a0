"""PyTorch, through array-api-compat. Its autograd gets through a bridge, or is refused."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from array_api_compat import torch as compat

from arraygrad._devices.base import Backend, Device, patched
from arraygrad._devices.checks import DeviceError
from arraygrad._devices.index_arrays import array_key, gather_by_key
from arraygrad._devices.keys import as_range
from arraygrad._devices.special_values import with_complex_limits, with_signed_zeros
from arraygrad._errors import GradientLostError

if TYPE_CHECKING:
    from arraygrad._core.primitive import Primitive

#: PyTorch can hardly compute with these, but their signed twins move and add the same bits.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def _detached(x: Any) -> Any:
    return x.detach() if isinstance(x, torch.Tensor) and x.requires_grad else x


class ArraygradWithoutBridge(torch.autograd.Function):
    @staticmethod
    def forward(result: list[Any], *sources: Any) -> Any:
        return result.pop()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """There is nothing to save."""

    @staticmethod
    def backward(ctx: Any, cotangent: Any) -> Any:
        raise GradientLostError(
            "PyTorch's backward pass reached what arraygrad computed from a tensor that requires "
            "grad. Pass that tensor as an argument to a function made by ag.to_torch, ag.jit or "
            "another transform, or make it a constant with .detach()."
        )


def refusing_derivatives(result: Any, sources: Sequence[Any]) -> Any:
    """`result`, from which PyTorch's way back to `sources` raises, instead of being cut."""
    if not torch.is_grad_enabled() or not (result.is_floating_point() or result.is_complex()):
        return result
    # Each result leads straight to the user's tensors, so that a long loop builds no long chain.
    first = {id(x): x for s in sources for x in getattr(s.grad_fn, "arraygrad_sources", [s])}
    refusing = ArraygradWithoutBridge.apply([result.detach()], *first.values())
    refusing.grad_fn.arraygrad_sources = list(first.values())
    return refusing


def _bits(x: Any) -> Any:
    return x.view(_SIGNED[x.dtype]) if x.dtype in _SIGNED else x


def _forwards(key: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[int]]:
    """A normal key without negative steps, and the axes of its result that are then reversed."""
    parts, reversed_axes, axis = list(key), [], 0
    for position, part in enumerate(key):
        if type(part) is slice and part.step < 0:
            last = as_range(part)[-1]
            parts[position] = slice(last, part.start + 1, -part.step)
            reversed_axes.append(axis)
        axis += not isinstance(part, int)
    return (*parts, ...), reversed_axes


def _by_parts(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """PyTorch multiplies the second operand by 1 + 0j, which turns an infinite part into NaN."""

    def apply(x: Any, y: Any) -> Any:
        if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
            if x.is_complex() and y.dtype == x.dtype:
                return torch.complex(function(x.real, y.real), function(x.imag, y.imag))
        return function(x, y)

    return apply


def _round(x: Any) -> Any:
    return torch.complex(x.real.round(), x.imag.round()) if x.is_complex() else x.round()


def _searchsorted(table: Any, queries: Any, /, *, side: str = "left") -> Any:
    """PyTorch's bisection takes NaN for the smallest number, although it sorts NaN last."""
    table, queries = table.contiguous(), queries.contiguous()
    if not table.is_floating_point():
        return torch.searchsorted(table, queries, side=side)
    numbers = (~table.isnan()).sum()
    found = torch.searchsorted(table.masked_fill(table.isnan(), torch.inf), queries, side=side)
    of_nan = numbers if side == "left" else len(table)
    return torch.where(queries.isnan(), of_nan, found.minimum(numbers))


class TorchBackend(Backend):
    defers_to_arrays = True
    special_module = "torch.special"
    special_names: ClassVar[dict[str, str]] = {
        **{name: f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")},
        **{name: f"modified_bessel_{name}" for name in ("k0", "k1")},
        **{f"{name}e": f"scaled_modified_bessel_{name}" for name in ("k0", "k1")},
    }
    weak_special_functions = frozenset({"gammainc", "gammaincc", "j0", "j1", "y0", "y1"})

    def __init__(self) -> None:
        xp = patched(
            compat,
            add=_by_parts(compat.add),
            subtract=_by_parts(compat.subtract),
            remainder=with_signed_zeros(compat)["remainder"],
            round=_round,
            searchsorted=_searchsorted,
            **{name: with_complex_limits(compat, name) for name in ("acos", "expm1", "log1p")},
        )
        super().__init__(xp, "torch")
        self._numpy_dtypes = {native: dtype for dtype, native in self._native_dtypes.items()}

    def run(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        followed = [x for x in operands if isinstance(x, torch.Tensor) and x.requires_grad]
        if not followed:
            return self._run(primitive, device, operands, params)
        out = self._run(primitive, device, list(map(_detached, operands)), params)
        if primitive.multiple:
            return tuple(refusing_derivatives(part, followed) for part in out)
        return refusing_derivatives(out, followed)

    def _run(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        try:
            return super().run(primitive, device, operands, params)
        except torch.linalg.LinAlgError as error:
            raise np.linalg.LinAlgError(str(error)) from None
        except (RuntimeError, IndexError) as error:
            if device._native.type != "cpu" and not isinstance(error, NotImplementedError):
                raise
        # NumPy has the kernel, mostly for an unsigned dtype, or raises the error that users expect.
        return self.run_on_host(primitive, device, operands, params)

    def numpy_dtype(self, native: Any) -> np.dtype[Any]:
        dtype = self._numpy_dtypes.get(native)
        return super().numpy_dtype(native) if dtype is None else dtype

    def offers(self, dtype: np.dtype[Any], device: Device) -> bool:
        if device._native.type == "mps" and dtype in (np.float64, np.complex128):
            return False
        return dtype in self._native_dtypes

    def device(self, native: Any) -> Device:
        if not isinstance(native, torch.device) or (native.index is None) != (native.type == "cpu"):
            native = torch.empty(0, device=native).device  # "cuda" is "cuda:0", "cpu:0" is "cpu".
        return super().device(native)

    def device_named(self, name: str) -> Device:
        try:
            return self.device(name.partition(":")[2] or "cpu")
        except (RuntimeError, AssertionError) as error:
            raise DeviceError(f"{name} is not available: {error}") from error

    def device_of(self, raw: Any) -> Device:
        if raw.layout is not torch.strided:
            raise TypeError("sparse tensors are not supported; convert them with .to_dense()")
        return self.device(raw.device)

    def default_device(self) -> Device:
        return self.device(torch.get_default_device())

    def devices(self) -> tuple[Device, ...]:
        gpus = (f"cuda:{index}" for index in range(torch.cuda.device_count()))
        mps = ["mps"] if torch.backends.mps.is_available() else []
        return tuple(map(self.device, ["cpu", *gpus, *mps]))

    def is_followed_by_library(self, raw: Any) -> bool:
        if not isinstance(raw, torch.Tensor):
            return False
        has_tangent = torch.autograd.forward_ad.unpack_dual(raw).tangent is not None
        return has_tangent or (raw.requires_grad and torch.is_grad_enabled())

    def detached(self, raw: Any) -> Any:
        return _detached(raw)

    def mixes_with_numpy(self, device: Device) -> bool:
        return self.is_on_host(device)

    def is_on_host(self, device: Device) -> bool:
        return bool(device._native.type == "cpu")

    def solve_triangular(self, a: Any, b: Any, *, lower: bool) -> Any:
        return self.xp.linalg.solve_triangular(a, b, upper=not lower)

    def random_floats(
        self,
        seed: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        device: Device,
        *,
        normal: bool,
    ) -> Any:
        generator = torch.Generator(device._native).manual_seed(seed)
        draw, native = torch.randn if normal else torch.rand, self.native_dtype(dtype)
        return draw(shape, generator=generator, dtype=native, device=self.placement(device))

    def from_host(self, array: Any, device: Device) -> Any:
        return torch.from_numpy(self.staged(array, device)).to(device._native)

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        return raw.numpy(force=True)

    def move(self, raw: Any, device: Device) -> Any:
        dtype = self.native_dtype(self.narrow(self.numpy_dtype(raw.dtype), device))
        return raw.detach().to(device._native, dtype, copy=True)

    def gpu_index(self, device: Device) -> int | None:
        return device._native.index if device._native.type == "cuda" else None

    def copy(self, raw: Any) -> Any:
        return (
            refusing_derivatives(raw.detach().clone(), [raw]) if raw.requires_grad else raw.clone()
        )

    def memory_key(self, raw: Any) -> Hashable:
        return raw.untyped_storage().data_ptr()

    def host_view(self, raw: Any) -> np.ndarray[Any, Any] | None:
        # The memory of a conj or neg view holds other numbers than the tensor does.
        plain = raw.is_cpu and not raw.is_conj() and not raw.is_neg()
        return _detached(raw).numpy() if plain else None

    def read_slice(self, source: Any, key: tuple[Any, ...]) -> Any:
        key, reversed_axes = _forwards(key)
        part = source[key]
        return _bits(part).flip(reversed_axes).view(part.dtype) if reversed_axes else part

    def write_slice(self, target: Any, key: tuple[Any, ...], value: Any) -> Any:
        key, reversed_axes = _forwards(key)
        _bits(target)[key].copy_(
            _bits(value).flip(reversed_axes) if reversed_axes else _bits(value)
        )
        return target

    def add_to_slice(self, target: Any, key: tuple[Any, ...], value: Any) -> Any:
        total = self.xp.add(_bits(self.read_slice(target, key)), _bits(value))
        return self.write_slice(target, key, total)

    def gather(self, source: Any, indices: Sequence[Any], axis: int) -> Any:
        picked = gather_by_key(_bits(source), [index.long() for index in indices], axis)
        return picked.view(source.dtype) if source.dtype in _SIGNED else picked

    def scatter(self, target: Any, indices: Sequence[Any], axis: int, value: Any) -> Any:
        return _index_put(target, indices, axis, value, accumulate=False)

    def scatter_add(self, target: Any, indices: Sequence[Any], axis: int, value: Any) -> Any:
        return _index_put(target, indices, axis, value, accumulate=True)


def _index_put(target: Any, indices: Sequence[Any], axis: int, value: Any, accumulate: bool) -> Any:
    key, shape = array_key(target.shape, [index.long() for index in indices], axis)

    def leading_axes_last(x: Any) -> Any:  # index_put_ indexes the first axes only.
        return _bits(x).permute(*range(axis, x.ndim), *range(axis))

    value = leading_axes_last(value.reshape(shape))
    leading_axes_last(target).index_put_(key[axis:], value, accumulate=accumulate)
    return target
