"""The functions of the ``cupy`` module."""

import numpy as np

from tests.compiler.cuda.fake_cupy.array import box, kernel, ndarray, ufunc, unbox, upload, view
from tests.compiler.cuda.fake_cupy.runtime import machine

_UNCHANGED = """
    bool_ int8 int16 int32 int64 intp uint8 uint16 uint32 uint64 float16 float32 float64 complex64
    complex128 generic number integer signedinteger unsignedinteger inexact floating
    complexfloating dtype finfo iinfo isdtype issubdtype promote_types broadcast_shapes
    e inf nan newaxis pi
"""
_UFUNCS = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or
    bitwise_xor cbrt ceil conjugate copysign cos cosh divide equal exp exp2 expm1 floor fmax fmin
    fmod frexp greater greater_equal hypot invert isfinite isinf isnan ldexp left_shift less
    less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul
    maximum minimum multiply negative nextafter not_equal positive power reciprocal right_shift
    rint sign signbit sin sinh sqrt square subtract tan tanh trunc
"""
_KERNELS = """
    all any argmax argmin argsort ascontiguousarray clip copy count_nonzero cumprod cumsum diff
    max mean min prod roll round sort std sum tile trace tril triu var zeros_like ones_like
    full_like
"""
_VIEWS = """
    broadcast_to diagonal expand_dims flip imag moveaxis ravel real reshape squeeze swapaxes
    transpose
"""


def _floor_divide(x, y, out=None):
    floating = np.result_type(x, y).kind == "f"
    return np.floor(np.divide(x, y), out=out) if floating else np.floor_divide(x, y, out=out)


def _remainder(x, y, out=None):
    if np.result_type(x, y).kind != "f":
        return np.remainder(x, y, out=out)
    return np.subtract(x, _floor_divide(x, y) * y, out=out)


UFUNCS = {name: ufunc(getattr(np, name)) for name in _UFUNCS.split()}
UFUNCS.update(floor_divide=ufunc(_floor_divide), remainder=ufunc(_remainder))


def array(obj, dtype=None, copy=True, order="K"):
    if isinstance(obj, ndarray):
        if obj._device != machine.current_device():
            obj, copy = obj.copy(), None
        return obj.astype(dtype or obj.dtype, order, copy=bool(copy))
    devices = []
    if isinstance(obj, list | tuple) and not any(isinstance(item, np.ndarray) for item in obj):
        obj = unbox(obj, devices)
    host = np.array(obj, dtype, order=order)
    return box(host, machine.launch(*devices)) if devices else upload(host)


def asarray(a, dtype=None, order=None, *, copy=None):
    return array(a, dtype, copy, order or "K")


def from_dlpack(array, *, device=None, copy=None):
    if not isinstance(array, ndarray):
        raise ValueError("CPU arrays cannot be directly imported to CuPy. Use `cupy.array`.")
    return box(array._host, array._device)


def _empty(shape, dtype=float, order="C"):
    """Fresh memory holds whatever was there, so a read of it must show."""
    dtype = np.dtype(dtype)
    garbage = np.full(shape, np.nan if dtype.kind in "fc" else 85, dtype, order)
    return box(garbage, machine.current_device())


def _take(a, indices, axis=None):
    return np.take(a, indices, axis, mode="wrap")


def _take_along_axis(a, indices, axis):
    return np.take_along_axis(a, indices % max(a.shape[axis], 1), axis)


def _repeat(a, repeats, axis=None):
    return kernel(np.repeat, waits=isinstance(repeats, ndarray))(a, repeats, axis)


def _on_dtypes(function):
    return lambda *args, **options: function(*(getattr(a, "_host", a) for a in args), **options)


MODULES = {
    "cupy": {
        "__version__": "14.2.0",
        **{name: getattr(np, name) for name in _UNCHANGED.split()},
        **UFUNCS,
        **{name: kernel(getattr(np, name)) for name in _KERNELS.split()},
        **{name: view(getattr(np, name)) for name in _VIEWS.split()},
        **{
            name: kernel(getattr(np, name), arrays=0)
            for name in [
                "arange",
                "concatenate",
                "eye",
                "full",
                "linspace",
                "ones",
                "stack",
                "zeros",
            ]
        },
        **{
            name: kernel(getattr(np, name), arrays=2)
            for name in ["cross", "dot", "isin", "outer", "searchsorted", "tensordot"]
        },
        **{
            name: kernel(getattr(np, name), waits=True)
            for name in ["bincount", "nonzero", "unique"]
        },
        "abs": UFUNCS["absolute"],
        "conj": UFUNCS["conjugate"],
        "array": array,
        "asarray": asarray,
        "asnumpy": lambda a: a.get() if isinstance(a, ndarray) else np.asarray(a),
        "broadcast_arrays": lambda *arrays: [
            view(np.broadcast_to)(a, np.broadcast_shapes(*(b.shape for b in arrays)))
            for a in arrays
        ],
        "can_cast": _on_dtypes(np.can_cast),
        "empty": _empty,
        "empty_like": lambda a, dtype=None: _empty(a.shape, dtype or a.dtype),
        "from_dlpack": from_dlpack,
        "is_available": lambda: machine.driver and machine.gpus > 0,
        "may_share_memory": _on_dtypes(np.may_share_memory),
        "meshgrid": kernel(np.meshgrid),
        "ndarray": ndarray,
        "repeat": _repeat,
        "result_type": _on_dtypes(np.result_type),
        "take": kernel(_take),
        "take_along_axis": kernel(_take_along_axis, arrays=2),
        "ufunc": ufunc,
        "where": kernel(np.where),
    },
}
