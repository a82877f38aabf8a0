"""Values and the levels that interpret operations on them.

A value is logically immutable. It is a bare NumPy array or scalar, a Python scalar, a `Buffer`
of another back end, or a `Tracer` of a transform. The highest level among the operands of a
primitive handles it, and with no level at all NumPy does.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from arraygrad._concurrency import PerThread
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import EscapedValueError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from arraygrad._core.primitive import Primitive

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
Params: TypeAlias = dict[str, Any]

#: Compared with ``type(x) in``, because NumPy's float64 inherits from float.
PYTHON_SCALARS = frozenset({bool, int, float, complex})

#: Every primitive by name.
PRIMITIVES: dict[str, Primitive] = {}

#: The innermost running transform of this thread.
innermost_level: PerThread[Level | None] = PerThread(
    "innermost_level", None, lambda level: None if level is None else level.close()
)

# Transforms take even ranks. The rank above each belongs to an imperative tape begun inside it.
next_rank = itertools.count(2, 2).__next__


class Shaped(Protocol):
    """A value or a stand-in for one, such as a `Spec` or a node of a graph."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


class Placed(Shaped, Protocol):
    """A stand-in that also knows its device. Shape inference gets these."""

    @property
    def device(self) -> Device: ...


class Value(Shaped, Protocol):
    """What a NumPy array or scalar, a `Buffer` and a `Tracer` have in common."""

    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    def __add__(self, other: Any, /) -> Value: ...
    def __radd__(self, other: Any, /) -> Value: ...
    def __mul__(self, other: Any, /) -> Value: ...
    def __rmul__(self, other: Any, /) -> Value: ...
    def __truediv__(self, other: Any, /) -> Value: ...
    def __rtruediv__(self, other: Any, /) -> Value: ...
    def __lt__(self, other: Any, /) -> Any: ...
    def __le__(self, other: Any, /) -> Any: ...
    def __gt__(self, other: Any, /) -> Any: ...
    def __ge__(self, other: Any, /) -> Any: ...
    def __eq__(self, other: object, /) -> Any: ...
    def __ne__(self, other: object, /) -> Any: ...
    def __sub__(self, other: Any, /) -> Value: ...
    def __rsub__(self, other: Any, /) -> Value: ...
    def __neg__(self) -> Value: ...
    # NumPy's stubs give these to arrays of some dtypes only. A union with ndarray would do instead,
    # but makes the time to check a formula exponential in its length.
    def __and__(self, *other: Any, **unused: Any) -> Any: ...
    def __or__(self, *other: Any, **unused: Any) -> Any: ...


Scalar: TypeAlias = bool | int | float | complex
#: A value, or a Python scalar, which takes the dtype of the values beside it.
ValueLike: TypeAlias = Value | Scalar


TRUE: Value = np.True_  # type: ignore[assignment]  # The stubs cannot negate it.

#: The tangents or cotangents of several values. None is zero.
Slopes: TypeAlias = Sequence[Value | None]
_Given = TypeVar("_Given", bound=ValueLike)


class Spec(NamedTuple):
    """What is known of a value without its contents."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Level:
    """An interpreter of primitives. Each call of a transform runs inside a new one."""

    #: Whether the tracers of this level carry derivatives.
    differentiates = False
    #: What counts the values of this level that sit on a threshold, if anything does.
    watch: Any = None

    def __init__(self, name: str, rank: int | None = None) -> None:
        self.name = name
        self.rank = next_rank() if rank is None else rank
        self.alive = True
        #: An error that must surface on exit even if foreign code swallowed it.
        self.failure: Exception | None = None
        #: The imperative tape begun inside this transform, if any.
        self.tape: Level | None = None
        self.on_exit: list[Callable[[], None]] = []
        #: The texts that were made of its numbers, by identity, and the numbers in them as printed.
        self.texts: dict[int | str, str] = {}

    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        raise NotImplementedError

    def settled(self, values: Sequence[Value]) -> list[Value]:
        """`values`, computed now if this level has only put them off."""
        return list(values)

    def escaped(self) -> EscapedValueError:
        return EscapedValueError(
            f"this value escaped from {self.name}, which has returned. Return it from the "
            "function (has_aux=True carries extra results) instead of storing it outside, or "
            "store ag.stop_gradient(x)."
        )

    def __enter__(self) -> Self:
        self._outer = innermost_level.get()
        self._token = innermost_level.set(self)
        return self

    def close(self) -> None:
        for level in filter(None, (self.tape, self)):
            while level.on_exit:
                position = len(level.on_exit) - 1
                try:
                    level.on_exit[position]()
                except Exception:  # Only one that Ctrl-C cut short is to run again.
                    del level.on_exit[position]
                    raise
                del level.on_exit[position]
            level.alive = False

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            innermost_level.reset(self._token)
            del self._token, self._outer
            self.close()
        except BaseException:  # Even after Ctrl-C, arrays have to get their contents back.
            self.close()
            raise
        failure, self.failure = self.failure, None
        if failure and failure is not error and (error is None or isinstance(error, Exception)):
            raise failure from None


def running_levels() -> Iterator[Level]:
    """The running transforms of this thread, from the innermost out."""
    level = innermost_level.get()
    while isinstance(level, Level) and level.alive:
        yield level
        level = level._outer


def _operator(name: str) -> Callable[[Any, Any], Any]:
    return lambda x, y: PRIMITIVES[name](x, y)


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda x, y: PRIMITIVES[name](y, x)


class Boxed:
    """A value that belongs to a level. Its operators are those that rules may use.

    They do not promote: operands have one dtype, or are Python scalars.
    """

    __slots__ = ("__weakref__", "dtype", "level", "shape")
    __array_ufunc__ = None
    dtype: DType
    level: Any
    shape: Shape

    @property
    def device(self) -> Device:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __and__, __rand__ = _operator("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or"), _reflected("bitwise_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __hash__ = object.__hash__

    def __neg__(self) -> Value:
        return PRIMITIVES["negative"](self)

    def __invert__(self) -> Value:
        return PRIMITIVES["bitwise_invert"](self)

    def __bool__(self) -> bool:
        raise TypeError("rules must not branch on values; use where")


class Tracer(Boxed):
    """A value with what a transform adds to it."""

    __slots__ = ()

    def parts(self) -> tuple[Value, ...]:
        """The values of lower levels inside this one, the primal first."""
        raise NotImplementedError

    def with_parts(self, *parts: Value) -> Tracer:
        raise NotImplementedError

    @property
    def device(self) -> Device:
        return device_of(self.parts()[0])

    def stopped(self) -> Value:
        """This value without derivatives."""
        return stop_gradient(self.parts()[0])

    def concrete(self, purpose: str) -> Value:
        """The value one level down, for a read of the contents; `purpose` words the refusal."""
        return self.parts()[0]


class Buffer(Boxed):
    """A raw array of a back end other than NumPy."""

    __slots__ = ("_device", "raw")

    def __init__(self, raw: Any, device: Device) -> None:
        self.raw = raw
        self._device = device
        self.level = _BUFFERS
        backend = device._backend
        self.shape = backend.shape_of(raw)
        self.dtype = backend.numpy_dtype(raw.dtype)

    @property
    def device(self) -> Device:
        return self._device


class _BufferLevel(Level):
    def process(self, primitive: Primitive, args: tuple[Value, ...], params: Params) -> Any:
        device = next(arg._device for arg in args if type(arg) is Buffer)
        return primitive.run_on(device, args, params)


_BUFFERS = _BufferLevel("a back end", rank=0)


def box(raw: Any, device: Device) -> Value:
    return raw if device is CPU else Buffer(raw, device)


def unbox(value: ValueLike) -> Any:
    """The raw array of a value that is no tracer."""
    return value.raw if type(value) is Buffer else value


def device_of(value: ValueLike) -> Device:
    return value.device if isinstance(value, Boxed) else CPU


def shape_of(value: ValueLike) -> Shape:
    return getattr(value, "shape", ())


def is_python_scalar(value: object) -> TypeIs[Scalar]:
    return type(value) in PYTHON_SCALARS


def is_inexact(value: Shaped) -> bool:
    return value.dtype.kind in "fc"


def is_complex(value: ValueLike) -> bool:
    return type(value) is complex if is_python_scalar(value) else value.dtype.kind == "c"


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def in_native_order(value: Any) -> Value:
    """`value`, or a copy of it if its bytes are in another order than the machine's."""
    return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder())


def layers(value: ValueLike | None) -> Iterator[Tracer]:
    """The tracers around the primal of `value`, from the outside in."""
    while isinstance(value, Tracer):
        if not value.level.alive:
            raise value.level.escaped()
        yield value
        parts = value.parts()
        value = parts[0] if parts else None


def is_tracked(value: ValueLike) -> bool:
    return any(layer.level.differentiates for layer in layers(value))


def stop_gradient(value: _Given) -> _Given | Value:
    if not isinstance(value, Tracer):
        return value
    if not value.level.alive:
        raise value.level.escaped()
    return value.stopped()


def concrete(value: Value, purpose: str) -> Value:
    """The contents of `value`, without any tracer. Refused under vmap and for inputs of jit."""
    while isinstance(value, Tracer):
        if not value.level.alive:
            raise value.level.escaped()
        value = value.concrete(purpose)
    return value


def is_pending(value: ValueLike) -> bool:
    """Whether `value` is a lazy array whose contents only computing it can tell."""
    if type(value) is not Buffer:
        return False
    backend = value.device._backend
    return backend.lazy and backend.contents(value.raw) is None


def refuse_if_pending(value: ValueLike, purpose: str) -> None:
    if is_pending(value):
        raise NotImplementedError(
            f"{purpose} needs the contents of a lazy {device_of(value)} array, and arraygrad "
            "computes nothing unasked. If it fits in memory, compute it with x.to_device('cpu'), "
            "which is differentiable."
        )


def to_host(value: Value, purpose: str) -> np.ndarray[Any, Any]:
    """The contents of `value` as a NumPy array, for the library's own use."""
    value = concrete(value, purpose)
    refuse_if_pending(value, purpose)
    return computed(value, purpose)


def computed(value: Value, purpose: str) -> np.ndarray[Any, Any]:
    """As `to_host`, where the user has asked for the contents, so that lazy arrays are computed."""
    value = concrete(value, purpose)
    if type(value) is Buffer:
        return value.device._backend.to_host(value.raw)
    return np.asarray(value)
