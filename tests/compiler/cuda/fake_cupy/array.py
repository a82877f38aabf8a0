"""The array class, and how a NumPy function becomes a kernel or a view."""

import operator
from types import SimpleNamespace

import numpy as np

from tests.compiler.cuda.fake_cupy.runtime import Device, machine, require_order_after

_DLPACK_CUDA = 2


def box(host, device):
    array = object.__new__(ndarray)
    array._host, array._device = np.asarray(host), device
    if array.dtype.kind not in "biufc" or array.dtype in (np.longdouble, np.clongdouble):
        raise ValueError(f"Unsupported dtype {array.dtype}")
    return array


def unbox(value, devices):
    """`value` with NumPy's arrays in place of ours, whose devices are added to `devices`."""
    if isinstance(value, ndarray):
        devices.append(value._device)
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if type(value) in (list, tuple):
        return type(value)(unbox(item, devices) for item in value)
    return value


def _boxed(result, device):
    if isinstance(result, tuple | list):
        return tuple(box(part, device) for part in result)
    return box(result, device)


def kernel(function, *, arrays=1, waits=False):
    """`function` on the current GPU. Its first `arrays` arguments have to be our arrays."""

    def launch(*args, **options):
        for arg in args[:arrays]:
            if not isinstance(arg, ndarray):
                raise TypeError(f"Unsupported type {type(arg)}")
        devices = []
        hosts = unbox(args, devices)
        host_options = {name: unbox(value, devices) for name, value in options.items()}
        device = machine.launch(*devices)
        if waits:
            machine.count("waits")
        with np.errstate(all="ignore"):
            result = function(*hosts, **host_options)
        return _boxed(result, device) if options.get("out") is None else options["out"]

    return launch


def view(function):
    """`function`, which needs no kernel unless it has to copy."""

    def apply(array, *args, **options):
        if not isinstance(array, ndarray):
            raise TypeError(f"Unsupported type {type(array)}")
        result = np.asarray(function(array._host, *args, **options))
        if result.size and not np.may_share_memory(result, array._host):
            machine.launch(array._device)
        return box(result, array._device)

    return apply


class ufunc:
    def __init__(self, function, name=None):
        self.__name__ = name or function.__name__
        self._launch = kernel(function, arrays=0)

    def __call__(self, *args, **options):
        for arg in args:
            if not isinstance(arg, ndarray | np.generic | int | float | complex):
                raise TypeError(f"Unsupported type {type(arg)}")
        return self._launch(*args, **options)

    def at(self, target, key, value):
        if self.__name__ != "add":
            raise NotImplementedError(f"`cupy_{self.__name__}.at` is not supported yet")
        if target.dtype.kind in "bc" or (target.dtype.kind != "f" and target.itemsize < 4):
            raise TypeError(
                "cupy.add.at only supports int32, int64, float16, float32, float64, uint32, "
                "uint64 as data type"
            )
        devices = [target._device]
        key, value = _host_key(target, key, devices), unbox(value, devices)
        machine.launch(*devices)
        with np.errstate(all="ignore"):
            np.add.at(target._host, key, np.asarray(value).astype(target.dtype))


def _host_key(array, key, devices):
    """A NumPy key that does what `key` does in CuPy, where index arrays wrap around."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | np.ndarray):
            machine.count("uploads")
            part = np.asarray(part)
        else:
            part = unbox(part, devices)
        if isinstance(part, np.ndarray) and part.dtype == bool:
            machine.count("waits")
        parts.append(part)
    widths = [
        0 if p is None or p is ... else p.ndim if getattr(p, "dtype", None) == "?" else 1
        for p in parts
    ]
    axis = 0
    for position, part in enumerate(parts):
        if isinstance(part, np.ndarray) and part.dtype.kind in "iu" and array.shape[axis]:
            parts[position] = np.asarray(part.astype(np.int64) % array.shape[axis])
        axis += array.ndim - sum(widths) if part is ... else widths[position]
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)


def _operators(name):
    """An operator's plain, reflected and in-place methods."""

    def function():
        from tests.compiler.cuda.fake_cupy.functions import UFUNCS

        return UFUNCS[name]

    def plain(self, other):
        if isinstance(other, ndarray | np.generic | np.ndarray | int | float | complex):
            return function()(self, other)
        if getattr(other, "__array_ufunc__", None) is None:
            return NotImplemented
        return getattr(np, name)(self, other)

    return (
        plain,
        lambda self, other: function()(other, self),
        lambda self, other: function()(self, other, out=self),
    )


def _from_host(name):
    return property(lambda self: getattr(self._host, name))


def _read(convert):
    return lambda self, *args: convert(self.get(), *args)


class ndarray:
    """As in CuPy, there is no ``__array_namespace__``, ``__index__`` or ``to_device``."""

    __module__ = "cupy"
    __slots__ = ("__weakref__", "_device", "_host")
    __array_priority__ = 100
    __hash__ = None

    shape, dtype, ndim, size = map(_from_host, ["shape", "dtype", "ndim", "size"])
    strides, itemsize, nbytes, flags = map(_from_host, ["strides", "itemsize", "nbytes", "flags"])
    T, mT = property(view(np.transpose)), property(view(np.matrix_transpose))
    real, imag = property(view(np.real)), property(view(np.imag))
    reshape, transpose = view(np.ndarray.reshape), view(np.ndarray.transpose)
    squeeze, ravel, view = view(np.squeeze), view(np.ravel), view(np.ndarray.view)
    sum, prod, mean, max, min = map(kernel, [np.sum, np.prod, np.mean, np.max, np.min])
    any, all, conj = map(kernel, [np.any, np.all, np.conj])

    @property
    def device(self):
        return Device(self._device)

    @property
    def data(self):
        owner = self._host
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        memory = SimpleNamespace(ptr=owner.ctypes.data if owner.size else 0, size=owner.nbytes)
        pointer = self._host.ctypes.data if self.size else 0
        return SimpleNamespace(ptr=pointer, mem=memory, device_id=self._device)

    def get(self, stream=None, order="C"):
        machine.count("downloads", "waits")
        return self._host.copy(order)

    def copy(self, order="C"):
        if self._device != machine.current_device() and self.size:
            if not (self.flags.c_contiguous or self.flags.f_contiguous):
                raise NotImplementedError("CuPy cannot copy non-contiguous array between devices.")
            require_order_after(self._device)
        return box(self._host.copy(order), machine.launch())

    def astype(self, dtype, order="K", copy=True):
        if not copy and dtype == self.dtype:
            return self
        return kernel(np.ndarray.astype)(self, dtype, order)

    def fill(self, value):
        self[...] = value

    def __getitem__(self, key):
        devices = []
        host_key = _host_key(self, key, devices)
        if any(isinstance(part, np.ndarray) for part in host_key):
            return box(self._host[host_key].copy(), machine.launch(self._device, *devices))
        return box(self._host[host_key], self._device)

    def __setitem__(self, key, value):
        devices = [self._device]
        key, value = _host_key(self, key, devices), unbox(value, devices)
        machine.launch(*devices)
        if not any(isinstance(part, np.ndarray) for part in key):
            self._host[key] = value
            return
        # Which write to a repeated index stays is undefined. Here it is the first.
        slots = np.arange(self.size).reshape(self.shape)[key]
        values = np.broadcast_to(value, slots.shape).ravel()
        self._host.flat[slots.ravel()[::-1]] = values[::-1]

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    __bool__, __int__, __float__, __complex__ = map(_read, [bool, int, float, complex])
    __repr__, __str__, __format__ = map(_read, [repr, str, format])
    item, tolist = _read(np.ndarray.item), _read(np.ndarray.tolist)

    def __array__(self, dtype=None, copy=None):
        raise TypeError(
            "Implicit conversion to a NumPy array is not allowed. "
            "Please use `.get()` to construct a NumPy array explicitly."
        )

    def __array_ufunc__(self, function, method, *inputs, **options):
        from tests.compiler.cuda.fake_cupy.functions import UFUNCS

        known = ndarray | np.ndarray | np.generic | int | float | complex
        if method != "__call__" or not all(isinstance(x, known) for x in inputs):
            return NotImplemented
        if "out" in options:
            (options["out"],) = options["out"]
        return UFUNCS[function.__name__](*inputs, **options)

    def __dlpack_device__(self):
        return _DLPACK_CUDA, self._device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device == (1, 0) and copy is not False:
            return self.get().__dlpack__(max_version=max_version)
        raise BufferError("the stand-in has no GPU memory to hand to another library")

    def __reduce__(self):
        return _unpickle, (self.get(),)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__, __le__ = _operators("less")[0], _operators("less_equal")[0]
    __gt__, __ge__ = _operators("greater")[0], _operators("greater_equal")[0]
    __eq__, __ne__ = _operators("equal")[0], _operators("not_equal")[0]
    __neg__, __pos__ = kernel(operator.neg), kernel(operator.pos)
    __abs__, __invert__ = kernel(operator.abs), kernel(operator.invert)


def upload(host):
    machine.count("uploads")
    return box(host, machine.current_device())


def _unpickle(host):
    return upload(host)
