"""CuPy, through array-api-compat. Every operation runs on the GPU of its arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import cupy
import cupyx
import numpy as np
from array_api_compat import cupy as compat

from arraygrad._devices.base import Backend, Device, array_key, gather_by_key, patched
from arraygrad._devices.checks import DeviceError, checks_enabled

if TYPE_CHECKING:
    from arraygrad._core.primitive import Primitive

_NO_DEVICE = 100  # cudaErrorNoDevice
_CREATORS = ("arange", "empty", "eye", "full", "linspace", "ones", "zeros")


def _gpu_count() -> int:
    try:
        return cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        if getattr(error, "status", None) == _NO_DEVICE:
            return 0
        raise DeviceError(
            f"CuPy is installed, but the NVIDIA driver is missing or too old for it ({error}). "
            "Install a current driver from your distribution or from NVIDIA, and check it with "
            "nvidia-smi. In a container, pass the GPUs in: docker run --gpus all."
        ) from error


# CuPy divides and rounds down, which makes 1 // 0.1 ten and 1 % inf NaN. These start from fmod.


def _is_floating(x: Any, y: Any) -> bool:
    return any(type(v) is float or getattr(v, "dtype", np.dtype(int)).kind == "f" for v in (x, y))


def _remainder(x: Any, y: Any) -> Any:
    if not _is_floating(x, y):
        return cupy.remainder(x, y)
    rest = cupy.fmod(x, y)
    return cupy.copysign(cupy.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest), y)


def _floor_divide(x: Any, y: Any) -> Any:
    if not _is_floating(x, y):
        return cupy.floor_divide(x, y)
    rest, quotient = cupy.fmod(x, y), cupy.divide(x, y)
    whole = cupy.rint((x - rest) / y) - ((rest != 0) & ((rest < 0) != (y < 0)))
    return cupy.where(cupy.isnan(rest), quotient, cupy.copysign(whole, quotient))


def _clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """Without the masks of array-api-compat's, which wait for the device."""
    clipped = x if min is None else cupy.maximum(x, min)
    return (clipped if max is None else cupy.minimum(clipped, max)).astype(x.dtype)


def _placed(create: Callable[..., Any]) -> Callable[..., Any]:
    """The creation functions of array-api-compat accept a device, and then ignore it."""

    @functools.wraps(create)
    def placed(*args: Any, device: Any = None, **options: Any) -> Any:
        with cupy.cuda.Device(device):
            return create(*args, **options)

    return placed


def _checked(factorise: Callable[..., Any]) -> Callable[..., Any]:
    """CuPy ignores the status of a factorisation unless it is told to wait for it."""

    @functools.wraps(factorise)
    def checked(*args: Any, **options: Any) -> Any:
        with cupyx.errstate(linalg="raise" if checks_enabled() else "ignore"):
            return factorise(*args, **options)

    return checked


def _cholesky(a: Any, /, *, upper: bool = False) -> Any:
    factor = _checked(compat.linalg.cholesky)(a, upper=upper)
    if checks_enabled():
        return factor
    # cuSOLVER stops at the first pivot that is not positive, and leaves plausible numbers.
    pivots = cupy.diagonal(factor, axis1=-2, axis2=-1).real
    return cupy.where(cupy.all(pivots > 0, axis=-1)[..., None, None], factor, np.nan)


def _solve(a: Any, b: Any, /) -> Any:
    if b.ndim > 1:  # CuPy does not broadcast the batch axes.
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (cupy.broadcast_to(m, (*batch, *m.shape[-2:])) for m in (a, b))
    return _checked(cupy.linalg.solve)(a, b)


class Gpu(Device):
    """It also serves as CuPy's own device does, in ``with x.device:`` and as ``x.device.id``."""

    def __enter__(self) -> Gpu:
        self._native.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._native.__exit__(*error)

    def __int__(self) -> int:
        return self._native.id

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is cupy.cuda.Device and other == self._native)

    __hash__ = Device.__hash__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._native, name)


class CupyBackend(Backend):
    array_class = cupy.ndarray
    defers_to_arrays = True
    takes_scalars = True
    raises_linalg_errors = True
    target = "cuda"
    fuses_rules = True
    special_module = "cupyx.scipy.special"

    def __init__(self) -> None:
        linalg = patched(
            compat.linalg, cholesky=_cholesky, solve=_solve, inv=_checked(cupy.linalg.inv)
        )
        xp = patched(
            compat,
            linalg=linalg,
            clip=_clip,
            floor_divide=_floor_divide,
            remainder=_remainder,
            sign=cupy.sign,
            **{name: _placed(getattr(compat, name)) for name in _CREATORS},
        )
        super().__init__(xp, "cupy")
        self._gpus: dict[int, Device] = {}

    def run(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        # CuPy launches on the current device, wherever the operands are.
        if cupy.cuda.runtime.getDevice() == device._native.id:
            return super().run(primitive, device, operands, params)
        with device._native:
            return super().run(primitive, device, operands, params)

    def offers(self, dtype: np.dtype[Any], device: Device) -> bool:
        return dtype in self._native_dtypes

    def native_dtype(self, dtype: np.dtype[Any]) -> Any:
        return dtype

    def is_on_host(self, device: Device) -> bool:
        return False

    def random_floats(
        self,
        seed: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        device: Device,
        *,
        normal: bool,
    ) -> Any:
        with device._native:
            source = cupy.random.default_rng(seed)
            draw = source.standard_normal if normal else source.random
            return draw(shape, dtype=self.native_dtype(dtype))

    def device(self, native: Any) -> Device:
        return self._gpus.get(native.id) or self._new_gpu(native)

    def _new_gpu(self, native: Any) -> Device:
        name = self.device_name(native)
        gpu = self._gpus[native.id] = self._devices.setdefault(name, Gpu(name, self, native))
        return gpu

    def device_of(self, raw: Any) -> Device:
        return self._gpus.get(raw.data.device_id) or self._new_gpu(raw.device)

    def device_name(self, native: Any) -> str:
        return f"cuda:{native.id}"

    def device_named(self, name: str) -> Device:
        if name in self._devices:
            return self._devices[name]
        if name == "cuda":
            return self.default_device()
        number, count = name.removeprefix("cuda:"), _gpu_count()
        if not number.isdecimal():
            raise ValueError(f"unknown device {name!r}; the names of GPUs look like 'cuda:0'")
        if int(number) >= count:
            found = ", ".join(f"cuda:{index}" for index in range(count)) or "no GPU"
            raise DeviceError(
                f"there is no GPU {name}: CuPy and the driver work, and they see {found}. "
                "List the machine's GPUs with nvidia-smi, and check CUDA_VISIBLE_DEVICES."
            )
        return self.device(cupy.cuda.Device(int(number)))

    def default_device(self) -> Device:
        if not self._devices:
            self.device_named("cuda:0")  # Says what is missing, which CuPy's own error does not.
        return self.device(cupy.cuda.Device())

    def devices(self) -> tuple[Device, ...]:
        return tuple(self.device(cupy.cuda.Device(index)) for index in range(_gpu_count()))

    def from_host(self, array: Any, device: Device) -> Any:
        array = np.asarray(array)
        dtype = self.narrow(array.dtype, device)
        with device._native:
            if array.size == 1:  # A number travels as a kernel's argument, not as a transfer.
                return cupy.full(array.shape, array.astype(dtype).flat[0], dtype)
            return cupy.array(array, dtype=dtype, order="C")

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        with raw.device:
            return raw.get()

    def move(self, raw: Any, device: Device) -> Any:
        # Each GPU has its own current stream. Events order the copy after the work that makes
        # the source, and before any that overwrites it, while the host runs on.
        with raw.device:
            source = raw if raw.flags.c_contiguous else raw.copy()
            ready = cupy.cuda.get_current_stream().record()
        with device._native:
            cupy.cuda.get_current_stream().wait_event(ready)
            moved = source.copy()
            copied = cupy.cuda.get_current_stream().record()
        with raw.device:
            cupy.cuda.get_current_stream().wait_event(copied)
        return moved

    def gpu_index(self, device: Device) -> int | None:
        return device._native.id

    def from_gpu(self, foreign: Any, device: Device) -> Any:
        with device._native:
            return cupy.from_dlpack(foreign)

    def copy(self, raw: Any) -> Any:
        with raw.device:
            return raw.copy()

    def memory_key(self, raw: Any) -> Hashable:
        return raw.data.mem.ptr

    def add_to_slice(self, target: Any, key: tuple[Any, ...], value: Any) -> Any:
        part = self.read_slice(target, key)
        cupy.add(part, value, out=part)
        return target

    def gather(self, source: Any, indices: Sequence[Any], axis: int) -> Any:
        return gather_by_key(source, indices, axis)

    def scatter(self, target: Any, indices: Sequence[Any], axis: int, value: Any) -> Any:
        key, shape = array_key(target.shape, indices, axis)
        target[key] = value.reshape(shape)
        return target

    def scatter_add(self, target: Any, indices: Sequence[Any], axis: int, value: Any) -> Any:
        key, shape = array_key(target.shape, indices, axis)
        value = value.reshape(shape)
        # Atomic addition exists only for real floats and for integers of 32 bits or more.
        if target.dtype.kind == "c":
            cupy.add.at(target.real, key, value.real)
            cupy.add.at(target.imag, key, value.imag)
        elif target.dtype.kind != "f" and target.dtype.itemsize < 4:
            wide = target.astype(np.int32)
            cupy.add.at(wide, key, value)
            target[...] = wide.astype(target.dtype)
        else:
            cupy.add.at(target, key, value)
        return target
