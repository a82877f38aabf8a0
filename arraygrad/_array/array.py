"""The Array class and its operators."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from arraygrad._array import arithmetic, export, indexing, tracking
from arraygrad._array.handle import (
    Storage,
    View,
    displaced,
    dtype_of,
    is_writable_buffer,
    make_view,
    may_overlap,
    peek,
    read,
    shape_of_handle,
)
from arraygrad._array.methods import NdarrayMethods
from arraygrad._array.operands import apply_elementwise, is_operand, raw_value, stand_in_for
from arraygrad._array.shadows import shadowing, shadows
from arraygrad._array.steps import Permute
from arraygrad._autograd import fast, on_device
from arraygrad._autograd.imperative import is_leaf
from arraygrad._autograd.tape import Recorded
from arraygrad._concurrency import updating
from arraygrad._core.mode import current_mode, current_trace
from arraygrad._core.value import (
    Tracer,
    Value,
    device_of,
    is_tracked,
    stop_gradient,
    unbox,
)
from arraygrad._devices import registry
from arraygrad._devices.addresses import has_addresses
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import UnknownLength, shown
from arraygrad._devices.transfer import is_lent
from arraygrad._ops import elementwise as ops
from arraygrad._ops import logic
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.shapes import copy, to_device

if TYPE_CHECKING:
    from arraygrad._namespace import Namespace

#: An Array, a raw array of the back end, or a Python or NumPy scalar.
ArrayLike: TypeAlias = Any

_PICKLE_VERSION = 1
_new = object.__new__


@functools.cache
def _upper_layers() -> Any:
    from arraygrad import _namespace

    return _namespace


def wrap(value: Value, *sources: Value) -> Array:
    """A new Array for a result. Name as `sources` the operands that it might be a view of."""
    if isinstance(value, Tracer):
        if sources and not getattr(value, "private", True):
            value = copy(value)
    elif (trace := current_trace()) is not None:
        value = trace.literal(value)
    elif is_writable_buffer(value) and (
        any(may_overlap(value, source) for source in sources)
        or (type(value) is np.ndarray and not value.flags.writeable and not is_lent(value))
    ):
        value = copy(value)
    result = _new(Array)
    result._value = value
    result._link = None
    return result


def new_array(value: Value) -> Array:
    """As `wrap`, for creation functions: ``+=`` changes even a 0-d result in place."""
    result = wrap(np.asarray(value) if isinstance(value, np.generic) else value)
    if not value.ndim:
        result._link = Storage()
    return result


def borrow(raw: Any) -> Array:
    """An Array on the memory of a raw array."""
    if isinstance(raw, Array):
        return raw
    value = raw_value(raw, native=False)
    if shadows and has_addresses(plain := unbox(value)) and shadowing(plain):
        return stand_in_for(plain, Array)
    if (trace := current_trace()) is not None:
        return trace.borrow(value)
    return Array._of(value, None if isinstance(value, np.generic) else Storage(borrowed=True))


def unary(primitive: Elementwise) -> Callable[[Any], Array]:
    """The function that applies `primitive` to whatever users may pass."""
    record, elsewhere = fast.unary_recorder(primitive), on_device.shortcut(primitive)

    def apply(x: Any) -> Array:
        if type(x) is Array and current_mode() is None:
            value = x._value if x._link is None else x._link.read(x)
            out: Any = record(value) if type(value) is Recorded else None
            if out is not None or (out := elsewhere(value)) is not None:
                result = _new(Array)
                result._value = out
                result._link = None
                return result
        return wrap(apply_elementwise(primitive, x))

    return apply


def binary(primitive: Elementwise, *, is_operator: bool = False) -> Callable[[Any, Any], Array]:
    """As `unary`, for two operands."""
    record, elsewhere = fast.binary_recorder(primitive), on_device.shortcut(primitive)

    def apply(a: Any, b: Any) -> Array:
        if current_mode() is None:
            x = (a._value if a._link is None else a._link.read(a)) if type(a) is Array else a
            y = (b._value if b._link is None else b._link.read(b)) if type(b) is Array else b
            if type(x) is Recorded or type(y) is Recorded:
                # A raw operand may be out of date, which only the general path checks.
                raw = (shadows or displaced) and (type(a) is np.ndarray or type(b) is np.ndarray)
                if not raw and (out := record(x, y)) is not None:
                    result = _new(Array)
                    result._value = out
                    result._link = None
                    return result
            if (out := elsewhere(x, y)) is not None:
                result = _new(Array)
                result._value = out
                result._link = None
                return result
        if is_operator and not (is_operand(a) and is_operand(b)):
            return NotImplemented
        return wrap(apply_elementwise(primitive, a, b))

    return apply


_Operator: TypeAlias = Callable[[Any, Any], "Array"]


def _operators(
    primitive: Elementwise | None, forward: _Operator | None = None
) -> tuple[_Operator, _Operator, _Operator]:
    """An operator's plain, reflected and in-place methods."""
    apply = forward or binary(primitive, is_operator=True)  # type: ignore[arg-type]

    def reflected(self: Array, other: Any) -> Array:
        return apply(other, self)

    def in_place(self: Array, other: Any) -> Array:
        if self._link is None and not self._value.shape:
            return apply(self, other)  # NumPy has a scalar here, which ``+=`` replaces.
        if not is_operand(other):
            return NotImplemented
        if primitive is None or not arithmetic.update_with_numpy(primitive, self, other):
            arithmetic.store_result(self, read(apply(self, other)))
        return self

    return apply, reflected, in_place


_square = unary(ops.square)
_pow = binary(ops.pow, is_operator=True)


def _power(a: Any, b: Any) -> Array:
    return _square(a) if arithmetic.is_square(a, b) else _pow(a, b)


def _matmul(a: Any, b: Any) -> Array:
    if is_operand(a) and is_operand(b):
        return wrap(arithmetic.matrix_product(a, b))
    if hasattr(a, "tocoo"):
        return b.__array_namespace__().sparse_matmul(a, b)
    if hasattr(b, "tocoo"):
        return _matmul(b.T, a) if a.ndim < 2 else _matmul(b.T, a.mT).mT
    return NotImplemented


def _restore(version: int, state: dict[str, Any]) -> Array:
    """Pickles name this function, so it has to stay here and read every version."""
    if version > _PICKLE_VERSION:
        raise ValueError(
            f"this Array was pickled in format {version}, but this arraygrad reads up to "
            f"{_PICKLE_VERSION}. Upgrade arraygrad."
        )
    array = borrow(state["raw"])
    if state.get("requires_grad"):
        tracking.start_tracking(array)
    return array


class Array(NdarrayMethods):
    """An array of any back end that follows NumPy's semantics and can be differentiated.

    Make one with ``xp.asarray`` or another creation function.
    """

    __slots__ = ()
    __module__ = "arraygrad"

    def __init__(self) -> None:
        raise TypeError("make an Array with xp.asarray(...), where xp = ag.namespace(numpy)")

    @property
    def shape(self) -> tuple[int, ...]:
        link = self._link
        shape = link.shape if type(link) is View else self._value.shape
        return shown(shape) if UnknownLength.in_use else shape

    @shape.setter
    def shape(self, shape: object) -> None:
        raise AttributeError(f"the shape of an Array is fixed; write x = x.reshape({shape})")

    @property
    def ndim(self) -> int:
        return len(shape_of_handle(self))

    @property
    def size(self) -> int:
        size = math.prod(shape_of_handle(self))
        return shown((size,))[0] if type(size) is not int else size

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self)

    @property
    def device(self) -> Device:
        return device_of(peek(self))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Namespace:
        return _upper_layers().namespace_of(self.device._backend, api_version)

    def to_device(self, device: Device | str, /, *, stream: Any = None) -> Array:
        """This array on `device`. The gradient arrives back on the present one."""
        if stream is not None:
            raise ValueError("to_device takes no stream; the move uses the current one")
        target = registry.device(device)
        return self if target is self.device else wrap(to_device(read(self), target))

    # Views

    def _permuted(self, axes: tuple[int, ...]) -> Array:
        shape = self.shape
        return make_view(self, Permute(axes, tuple(shape[axis] for axis in axes)))

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self._permuted(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        ndim = self.ndim
        if ndim < 2:
            raise ValueError(f"a matrix transpose needs at least two axes, not shape {self.shape}")
        return self._permuted((*range(ndim - 2), ndim - 1, ndim - 2))

    def __getitem__(self, key: Any, /) -> Array:
        value = self._value
        if type(key) is int and type(value) is Recorded and len(value.shape) == 1:
            if current_mode() is None and (out := fast.record_element(value, key)) is not None:
                result = _new(Array)
                result._value = out
                result._link = None
                return result
        item = indexing.get_item(self, key)
        return item if type(item) is Array else wrap(item)

    def __setitem__(self, key: Any, value: ArrayLike, /) -> None:
        link = self._link
        if type(key) is int and type(link) is Storage and type(value) is Array:
            if type(self._value) is Recorded and value._link is None and link.owned:
                if current_mode() is None:
                    with updating.lock:
                        new = fast.record_element_write(self._value, key, value._value)
                        if new is not None:
                            self._value = new
                            return
        indexing.set_item(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))

    # Operators

    __add__, __radd__, __iadd__ = _operators(ops.add)
    __sub__, __rsub__, __isub__ = _operators(ops.subtract)
    __mul__, __rmul__, __imul__ = _operators(ops.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(ops.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(ops.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(ops.remainder)
    __pow__, __rpow__, __ipow__ = _operators(ops.pow, _power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(None, _matmul)
    __and__, __rand__, __iand__ = _operators(logic.bitwise_and)
    __or__, __ror__, __ior__ = _operators(logic.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(logic.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(logic.bitwise_left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(logic.bitwise_right_shift)
    __lt__ = binary(logic.less, is_operator=True)
    __le__ = binary(logic.less_equal, is_operator=True)
    __gt__ = binary(logic.greater, is_operator=True)
    __ge__ = binary(logic.greater_equal, is_operator=True)
    __eq__ = binary(logic.equal, is_operator=True)  # type: ignore[assignment]
    __ne__ = binary(logic.not_equal, is_operator=True)  # type: ignore[assignment]
    __hash__: Any = None
    __neg__ = unary(ops.negative)
    __pos__ = unary(ops.positive)
    __abs__ = unary(ops.abs)
    __invert__ = unary(logic.bitwise_invert)

    # NumPy's protocols

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        if type(inputs[0]) in _RAW and not kwargs and method == "__call__":
            if (apply := _ARITHMETIC.get(ufunc)) is not None:  # This is ``raw * x`` and its kin.
                return apply(*inputs)
        return _upper_layers().array_ufunc(self, ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any, /) -> Any:
        return _upper_layers().array_function(self, function, types, args, kwargs)

    # Copies

    def __reduce__(self) -> tuple[Any, ...]:
        is_parameter = is_leaf(self._value)  # It comes back as a new leaf, as in PyTorch.
        raw = unbox(export.exported(self.detach() if is_parameter else self, "pickling"))
        return _restore, (_PICKLE_VERSION, {"raw": raw, "requires_grad": is_parameter})

    def __copy__(self) -> Array:
        return new_array(copy(read(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Array:
        if not is_leaf(self._value):
            return self.__copy__()
        twin = new_array(copy(stop_gradient(self._value)))
        tracking.start_tracking(twin)
        return twin

    # The imperative tape

    @property
    def requires_grad(self) -> bool:
        """Whether a derivative may still be asked of this array."""
        return is_tracked(peek(self))

    @property
    def grad(self) -> Array | None:
        """What `backward` has summed up for an array made with ``requires_grad=True``."""
        leaf = tracking.leaf_of(self)
        return None if leaf is None else leaf.grad

    @grad.setter
    def grad(self, gradient: ArrayLike | None) -> None:
        leaf = tracking.leaf_of(self)
        if leaf is not None:
            value = (
                None if gradient is None else tracking.matching(gradient, self._value, "gradient")
            )
            leaf.grad = None if value is None else wrap(stop_gradient(value), value)
        elif gradient is not None:
            raise AttributeError("only an array made with requires_grad=True has a .grad")

    def backward(self, cotangent: ArrayLike | None = None, retain_graph: bool = False) -> None:
        """Add the gradient of this array to the ``.grad`` of every leaf that it depends on.

        An array that is not a real scalar needs a `cotangent` of its own shape. Saved values are
        freed on the way, unless `retain_graph`.
        """
        tracking.backward(self, cotangent, retain_graph)

    def register_hook(self, fn: Callable[[Array], ArrayLike | None]) -> Any:
        """Call `fn` once with the summed cotangent of this array; what it returns replaces that.

        Returns a handle whose ``remove()`` takes the hook off again.
        """
        return tracking.register_hook(self, fn)

    def detach(self) -> Array:
        """This array without its history. On the imperative tape the two share memory."""
        return export.detached(self)


_RAW = frozenset({np.ndarray, np.float64})
_ARITHMETIC: dict[np.ufunc, _Operator] = {
    np.add: Array.__add__,
    np.subtract: Array.__sub__,
    np.multiply: Array.__mul__,
    np.divide: Array.__truediv__,
    np.matmul: Array.__matmul__,
}


def unwrap(x: Any) -> Any:
    """The back end's own array, without a copy. Anything else passes through.

    Raises `GradientLostError` for a tracked array.

    >>> ag.unwrap(xp.ones(2))
    array([1., 1.])
    """
    if shadows and has_addresses(x) and shadowing(x):
        x = borrow(x)
    return unbox(export.exported(x, "ag.unwrap")) if isinstance(x, Array) else x
