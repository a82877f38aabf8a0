"""What the engine asks of a back end, in terms of the standard. Each adapter refines it."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from arraygrad._devices.checks import checks_enabled
from arraygrad._devices.index_arrays import gather_by_take, index_error, scatter_by_sorting
from arraygrad._devices.targets import target_module

if TYPE_CHECKING:
    from arraygrad._core.primitive import Primitive

DTYPE_NAMES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float32", "float64", "complex64", "complex128",
)  # fmt: skip

_NARROWER = {
    "float16": "float32",
    "float64": "float32",
    "complex128": "complex64",
    "int64": "int32",
    "uint64": "uint32",
    "float128": "float64",
    "complex256": "complex128",
}


class Device:
    """Where an array lives: a back end and one of its devices. There is one object for each."""

    def __init__(self, name: str, backend: Backend, native: Any) -> None:
        self.name = name
        self._backend = backend
        self._native = native

    def __repr__(self) -> str:
        return f"device({self.name!r})"

    def __str__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        """Code for NumPy compares the device of an array with "cpu"."""
        return self is other or (type(other) is str and other == self.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def _is_current(self) -> bool:
        """Whether its library would compute here now, without being told."""
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_device, (self._backend, self.name)


def _find_device(backend: Backend, name: str) -> Device:
    return backend.device_named(name)


class Backend:
    """Raw operations, writes, moves and capabilities of one array library.

    A primitive brings a portable implementation over `xp`. An entry of `overrides`, keyed by the
    primitive's name and called as ``(backend, *raw_operands, **params)``, replaces it.
    """

    overrides: ClassVar[dict[str, Callable[..., Any]]] = {}
    #: The class that followed code takes its Arrays for, if its functions are followed too.
    array_class: type | None = None
    #: Whether raw arrays can be written to, by us or behind our back.
    mutable = True
    #: Whether arrays are computed only on request. Such a back end has `shape_of` and `contents`.
    lazy = False
    #: Whether ``raw * Array`` hands over to the Array instead of raising.
    defers_to_arrays = False
    #: Whether elementwise functions take Python scalars.
    takes_scalars = False
    #: Whether a failed factorisation raises NumPy's LinAlgError, so that its result needs no look.
    raises_linalg_errors = False
    #: Whether it has `lu_factor` and `lu_solve`.
    gives_lu_factors = False
    #: The package of `arraygrad._compiler.targets` that compiles its graphs. None replays them.
    target: str | None = None
    #: Whether that takes a graph which touches several of its devices.
    compiles_across_devices = False
    #: Whether that has a module ``rules``, which runs an elementwise derivative rule as one kernel.
    fuses_rules = False
    #: The module with the library's special functions,
    special_module: str | None = None
    #: its names for them where SciPy has others,
    special_names: ClassVar[dict[str, str]] = {}
    #: and those that lose digits or part of the domain, and so are the last choice.
    weak_special_functions: frozenset[str] = frozenset()

    def __init__(self, xp: Any, name: str) -> None:
        self.xp = xp
        self.name = name
        self._devices: dict[str, Device] = {}
        self._offered: dict[Device, frozenset[np.dtype[Any]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        from arraygrad._devices.registry import backend_named

        return backend_named, (self.name,)

    # Operations

    def run(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        """The raw result of a primitive. NumPy operands are constants to upload."""
        raws = [
            self.from_host(x, device) if isinstance(x, np.ndarray | np.generic) else x
            for x in operands
        ]
        function = self.overrides.get(primitive.name, primitive.portable)
        if function is None:
            out = getattr(self.xp, primitive.name)(*raws, **params)
        else:
            out = function(self, *raws, **params)
        if primitive.may_alias and self.mutable:
            if self.memory_key(out) == self.memory_key(raws[0]):
                return self.copy(out)
        return out

    def run_on_host(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        """As `run`, through NumPy, for what the library cannot do."""
        hosts = [
            x if isinstance(x, np.ndarray | np.generic | int | float | complex) else self.to_host(x)
            for x in operands
        ]
        inplace = params.get("inplace", False)
        with np.errstate(all="ignore"):
            out = primitive.numpy(*hosts, **({**params, "inplace": False} if inplace else params))
        if primitive.multiple:
            return tuple(self.from_host(part, device) for part in out)
        out = self.from_host(out, device)
        return self.write_slice(operands[0], (), out) if inplace else out

    def run_rule(self, rule: Callable[..., Any], *values: Any) -> Any:
        """With `fuses_rules`, ``rule(*values)``."""
        return target_module(self.target, "rules").run_rule(rule, *values)

    def is_staged(self, raw: Any) -> bool:
        """Whether the library is compiling, so that `raw` has no contents and nothing can raise."""
        return False

    def repeat(self, count: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
        """`state` after ``step(k, state)`` for each `k` below `count`, which may be staged."""
        for k in range(int(count)):
            state = step(k, state)
        return state

    def call_if(self, condition: Any, action: Callable[[], None]) -> None:
        """For a staged `condition`: have the library call `action` in each run where it holds."""
        raise NotImplementedError

    def is_followed_by_library(self, raw: Any) -> bool:
        """Whether the library may differentiate what is made of `raw`. It then has a bridge."""
        return False

    def detached(self, raw: Any) -> Any:
        """`raw` as a constant to the library's own derivatives."""
        return raw

    def mixes_with_numpy(self, device: Device) -> bool:
        """Whether the library's operations on `device` take NumPy's arrays beside its own."""
        return False

    def is_on_host(self, device: Device) -> bool:
        """Whether going through NumPy costs no transfer. If not, there is `random_floats`."""
        return True

    def call_on_host(
        self,
        function: Callable[..., Any],
        raws: Sequence[Any],
        device: Device,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> Any:
        """A pure `function` of NumPy arrays, whose result has `shape` and `dtype`, on raw ones."""
        return self.from_host(function(*map(self.to_host, raws)), device)

    def special_function(self, name: str) -> Callable[..., Any] | None:
        """The library's own version of what SciPy calls `name`, if it has one."""
        if self.special_module is None:
            return None
        module = importlib.import_module(self.special_module)
        return getattr(module, self.special_names.get(name, name), None)

    def solve_triangular(self, a: Any, b: Any, *, lower: bool) -> Any | None:
        """The library's own solution, or None if it has no such solver."""
        return None

    def lu_factor(self, a: Any) -> tuple[Any, Any]:
        """LAPACK's packed factors of one matrix, and its pivots, which count from 1."""
        raise NotImplementedError

    def lu_solve(self, packed: Any, pivots: Any, b: Any, *, transposed: bool) -> Any:
        raise NotImplementedError

    def has_failed(self, failures: Any) -> bool:
        """Whether any of the flags of a check is set. Under `run_and_fetch` it may say so later."""
        return bool(self.xp.any(failures))

    def run_and_fetch(self, device: Device, run: Callable[[], Any], count: int) -> Any:
        """The values that `run` gives. The host is about to read the last `count` of them.

        A GPU brings those over in one wait, together with the outcome of all checks on the way.
        """
        return run()

    def ufunc_for(self, primitive: Primitive) -> Any:
        """The function that eager mode's short cuts may call for `primitive`, or None."""
        return None

    def random_floats(
        self,
        seed: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        device: Device,
        *,
        normal: bool,
    ) -> Any:
        """Uniform or standard `normal` numbers from the library's own generator."""
        raise NotImplementedError(f"{self.name} cannot draw random numbers on {device}")

    # Dtypes

    @cached_property
    def _native_dtypes(self) -> dict[np.dtype[Any], Any]:
        names = (*DTYPE_NAMES, "float16")
        return {np.dtype(n): getattr(self.xp, n) for n in names if hasattr(self.xp, n)}

    def native_dtype(self, dtype: np.dtype[Any]) -> Any:
        try:
            return self._native_dtypes[dtype]
        except KeyError:
            raise TypeError(f"{self.name} has no dtype {dtype}; cast to another first") from None

    def numpy_dtype(self, native: Any) -> np.dtype[Any]:
        if isinstance(native, np.dtype):
            return native
        for dtype, candidate in self._native_dtypes.items():
            if candidate == native:
                return dtype
        raise TypeError(f"arraygrad does not support the dtype {native} of {self.name}")

    def offers(self, dtype: np.dtype[Any], device: Device) -> bool:
        if device not in self._offered:
            offered = set(self._native_dtypes)
            if hasattr(self.xp, "__array_namespace_info__"):
                listed = self.xp.__array_namespace_info__().dtypes(device=device._native)
                offered -= {np.dtype(name) for name in DTYPE_NAMES if name not in listed}
            self._offered[device] = frozenset(offered)
        return dtype in self._offered[device]

    def narrow(self, dtype: np.dtype[Any], device: Device) -> np.dtype[Any]:
        """`dtype`, or the nearest one that `device` offers."""
        while not self.offers(dtype, device) and dtype.name in _NARROWER:
            dtype = np.dtype(_NARROWER[dtype.name])
        return dtype

    # Devices

    def device(self, native: Any) -> Device:
        name = self.device_name(native)
        return self._devices.get(name) or self._devices.setdefault(name, Device(name, self, native))

    def device_name(self, native: Any) -> str:
        return f"{self.name}:{native}"

    def device_named(self, name: str) -> Device:
        devices = self.devices()
        for device in devices:
            if device.name == name:
                return device
        known = ", ".join(repr(device.name) for device in devices)
        raise ValueError(f"{self.name} has no device {name!r}; choose one of {known}")

    def device_of(self, raw: Any) -> Device:
        return self.device(raw.device)

    def default_device(self) -> Device:
        return self.device_of(self.xp.asarray(0))

    def devices(self) -> tuple[Device, ...]:
        if not hasattr(self.xp, "__array_namespace_info__"):
            return (self.default_device(),)
        return tuple(map(self.device, self.xp.__array_namespace_info__().devices()))

    def placement(self, device: Device) -> Any:
        """What the library's creation functions take as ``device=``."""
        return device._native

    # Moves

    def from_host(self, array: Any, device: Device) -> Any:
        """A NumPy array or scalar as a raw array on `device`, in memory of its own."""
        array = self.staged(array, device)
        dtype = self.native_dtype(array.dtype)
        return self.xp.asarray(array, dtype=dtype, device=self.placement(device))

    def staged(self, array: Any, device: Device) -> np.ndarray[Any, Any]:
        """A row-major copy of a NumPy array, in a dtype that `device` offers."""
        array = np.asarray(array)
        dtype = self.narrow(array.dtype, device)
        if dtype != array.dtype and dtype.kind in "iu" and array.size:
            for extreme in int(array.min()), int(array.max()):
                if not np.iinfo(dtype).min <= extreme <= np.iinfo(dtype).max:
                    raise OverflowError(
                        f"{extreme} does not fit in {dtype}, the widest such dtype on {device}"
                    )
        # By name: libraries that know uint64 refuse its twin, ulonglong.
        copy = np.empty(array.shape, dtype.name)
        copy[...] = array
        return copy

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        """The contents of `raw` as a NumPy array, which may share its memory."""
        return np.asarray(raw)

    def shape_of(self, raw: Any) -> tuple[Any, ...]:
        """The shape, which may also say how the array is split up."""
        return tuple(raw.shape)

    def contents(self, raw: Any) -> np.ndarray[Any, Any] | None:
        """The contents of a lazy array, if they are known without computing anything."""
        return None

    def move(self, raw: Any, device: Device) -> Any:
        """`raw` on another device of this back end, in memory of its own."""
        dtype = self.native_dtype(self.narrow(self.numpy_dtype(raw.dtype), device))
        return self.xp.astype(raw, dtype).to_device(device._native)

    def gpu_index(self, device: Device) -> int | None:
        """The number of the CUDA GPU that `device` is, for exchanges through DLPack."""
        return None

    def from_gpu(self, foreign: Any, device: Device) -> Any:
        """Another library's array on the GPU that `device` is, on the same memory."""
        return self.xp.from_dlpack(foreign)

    # Memory

    def copy(self, raw: Any) -> Any:
        return self.xp.asarray(raw, copy=True)

    def memory_key(self, raw: Any) -> Hashable:
        """Equal for arrays that may share memory. Without knowledge, all of them may."""
        return self.name

    def host_view(self, raw: Any) -> np.ndarray[Any, Any] | None:
        """The memory of `raw` as a NumPy array, where that costs no copy and no wait."""
        return None

    # Reads and writes by index. A write may reuse the memory of `target`, and returns the result.

    def read_slice(self, source: Any, key: tuple[Any, ...]) -> Any:
        return source[(*key, ...)]

    def write_slice(self, target: Any, key: tuple[Any, ...], value: Any) -> Any:
        if None in key:
            key = tuple(part for part in key if part is not None)
            value = self.xp.reshape(value, self.read_slice(target, key).shape)
        target[(*key, ...)] = value
        return target

    def add_to_slice(self, target: Any, key: tuple[Any, ...], value: Any) -> Any:
        return self.write_slice(target, key, self.read_slice(target, key) + value)

    def check_indices(self, indices: Sequence[Any], shape: Sequence[int], axis: int) -> None:
        """Raise as NumPy does for an index out of range, which some libraries clamp or wrap."""
        if not checks_enabled() or not math.prod(indices[0].shape):
            return
        xp = self.xp
        # All in one read, because each read waits for the device.
        extremes = xp.stack([f(index) for index in indices for f in (xp.min, xp.max)])
        self._check_extremes(extremes, shape, axis)

    def _check_extremes(self, extremes: Any, shape: Sequence[int], axis: int) -> None:
        for position, extreme in enumerate(self.to_host(extremes).tolist()):
            k = axis + position // 2
            if not -shape[k] <= extreme < shape[k]:
                raise index_error(extreme, k, shape[k])

    def gather(self, source: Any, indices: Sequence[Any], axis: int) -> Any:
        """Index the axes from `axis` on with integer arrays of one shape."""
        return gather_by_take(self.xp, source, indices, axis)

    def scatter(self, target: Any, indices: Sequence[Any], axis: int, value: Any) -> Any:
        """Write where `gather` reads. Repeated indices bring equal values."""
        return scatter_by_sorting(self, target, indices, axis, value, add=False)

    def scatter_add(self, target: Any, indices: Sequence[Any], axis: int, value: Any) -> Any:
        return scatter_by_sorting(self, target, indices, axis, value, add=True)


def patched(namespace: ModuleType, **functions: Any) -> ModuleType:
    """A copy of `namespace` with some functions replaced, for every primitive that uses them."""
    copy = ModuleType(namespace.__name__)
    vars(copy).update(vars(namespace), **functions)
    return copy
