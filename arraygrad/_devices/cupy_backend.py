"""CuPy, through array-api-compat. Every operation runs on the GPU of its arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import cupy
import numpy as np
from array_api_compat import cupy as compat

from arraygrad._devices import cupy_linalg
from arraygrad._devices.base import Backend, Device, patched
from arraygrad._devices.checks import DeviceError, checks_enabled
from arraygrad._devices.cupy_reports import flag_outside, report_for
from arraygrad._devices.index_arrays import array_key, gather_by_key

if TYPE_CHECKING:
    from arraygrad._core.primitive import Primitive

_current_gpu = cupy.cuda.runtime.getDevice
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


def _is_capturing() -> bool:
    stream = cupy.cuda.get_current_stream()
    return stream.ptr > 1 and stream.is_capturing()  # The default stream may not even be asked.


def _concat(arrays: Sequence[Any], /, *, axis: int = 0) -> Any:
    """CuPy uploads a table of the arrays' addresses, which a CUDA graph cannot hold."""
    if not _is_capturing():
        return cupy.concatenate(arrays, axis)
    shape, ends = list(arrays[0].shape), np.cumsum([x.shape[axis] for x in arrays]).tolist()
    shape[axis] = ends[-1]
    joined = cupy.empty(shape, cupy.result_type(*{x.dtype for x in arrays}))
    for part, array in zip(cupy.split(joined, ends[:-1], axis), arrays):
        part[...] = array
    return joined


def _stack(arrays: Sequence[Any], /, *, axis: int = 0) -> Any:
    return _concat([cupy.expand_dims(x, axis) for x in arrays], axis=axis)


def _placed(create: Callable[..., Any]) -> Callable[..., Any]:
    """The creation functions of array-api-compat accept a device, and then ignore it."""

    @functools.wraps(create)
    def placed(*args: Any, device: Any = None, **options: Any) -> Any:
        with cupy.cuda.Device(device):
            return create(*args, **options)

    return placed


class Gpu(Device):
    """It also serves as CuPy's own device does, in ``with x.device:`` and as ``x.device.id``."""

    def __init__(self, name: str, backend: Backend, native: Any) -> None:
        super().__init__(name, backend, native)
        self.id = native.id

    def _is_current(self) -> bool:
        return _current_gpu() == self.id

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
    gives_lu_factors = True
    # Each new array is asked for these.
    shape_of: Any = staticmethod(operator.attrgetter("shape"))
    numpy_dtype: Any = staticmethod(np.dtype)
    has_failed = staticmethod(cupy_linalg.has_failed)
    lu_factor = staticmethod(cupy_linalg.lu_factor)
    lu_solve = staticmethod(cupy_linalg.lu_solve)
    solve_triangular = staticmethod(cupy_linalg.solve_triangular)

    def __init__(self) -> None:
        linalg = patched(
            compat.linalg,
            cholesky=cupy_linalg.cholesky,
            solve=cupy_linalg.solve,
            inv=cupy_linalg.inv,
        )
        xp = patched(
            compat,
            linalg=linalg,
            clip=_clip,
            concat=_concat,
            stack=_stack,
            floor_divide=_floor_divide,
            remainder=_remainder,
            sign=cupy.sign,
            **{name: _placed(getattr(compat, name)) for name in _CREATORS},
        )
        super().__init__(xp, "cupy")
        self._gpus: dict[int, Device] = {}
        self._ufuncs = {name: f for name, f in vars(xp).items() if type(f) is cupy.ufunc}

    def run(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        # CuPy launches on the current device, wherever the operands are.
        if not device._is_current():
            with device._native:
                return self.run(primitive, device, operands, params)
        if (ufunc := self.ufunc_for(primitive)) is not None:  # Numbers travel as its arguments.
            raws = [x[()] if type(x) is np.ndarray and not x.ndim else x for x in operands]
            if np.ndarray not in map(type, raws):
                return ufunc(*raws)
        return super().run(primitive, device, operands, params)

    def ufunc_for(self, primitive: Primitive) -> Any:
        found = self._ufuncs.get(primitive.name)
        return found if primitive.portable is None else None

    def check_indices(self, indices: Sequence[Any], shape: Sequence[int], axis: int) -> None:
        if checks_enabled() and indices[0].size:
            report = report_for(indices[0].data.device_id)
            for index, size in zip(indices, shape[axis:]):
                flag_outside(index, size, report.flag)
            if report.has_failed() or not all(shape[axis : axis + len(indices)]):
                super().check_indices(indices, shape, axis)

    def run_and_fetch(self, device: Device, run: Callable[[], Any], count: int) -> Any:
        report = report_for(device._native.id)
        if report.is_deferring:
            return run()
        outputs = list(report.deferring(True, run))
        last = range(len(outputs) - count, len(outputs))
        places = [k for k in last if getattr(outputs[k], "_device", None) is device]
        for k, host in zip(places, report.collect([outputs[k].raw for k in places])):
            outputs[k] = host
        return outputs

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
            if _is_capturing():
                raise RuntimeError("a CUDA graph cannot hold a copy from the host")
            return cupy.array(array, dtype=dtype, order="C")

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        with raw.device:
            host = raw.get()
        report_for(raw.data.device_id).after_download()
        return host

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
        if _current_gpu() == raw.data.device_id:
            return raw.copy()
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
