"""Handles, the records that aliasing needs, and reading a handle's value.

A root holds a value. A view holds a root and a path, and is evaluated when it is read. A root
that holds a writable raw array is written in place, as NumPy would. Any other root gets a new
value with each write, and reuses its memory while it *owns* it: from the write that copied it
until an operation reads a large part of it. That operation's own cost pays for the next copy.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np

from arraygrad._array.geometry import shortened
from arraygrad._array.shadows import Shadow, joined, shadowing, shadows
from arraygrad._array.steps import Indexed, Path, Step, extend, has_part, layout_of, shortest
from arraygrad._autograd.tape import Recorded
from arraygrad._core.mode import Mode, current_mode
from arraygrad._core.pins import memory_key
from arraygrad._core.value import (
    Buffer,
    DType,
    Shape,
    Tracer,
    Value,
    in_native_order,
    real_dtype,
    stop_gradient,
    unbox,
)
from arraygrad._devices.addresses import has_addresses, outline
from arraygrad._devices.lengths import has_unknown
from arraygrad._errors import GradientLostError
from arraygrad._ops.shapes import copy

_UNCHANGED: Any = object()
#: Each read walks its path, so views of views must not grow one without end.
_LONG_PATH = 6


class Handle:
    __slots__ = ("__weakref__", "_link", "_value")
    _link: Any
    #: A value for a root, and None for a view.
    _value: Any
    #: Whether it stands for a Python number, which takes the dtype of the arrays beside it.
    _is_number: ClassVar[bool] = False

    @classmethod
    def _of(cls, value: Value | None, link: Storage | View | None = None) -> Self:
        """A root with its value, or a view, which has none."""
        handle = object.__new__(cls)
        handle._value = value
        handle._link = link
        return handle


class Storage:
    """What a root needs to know once it is written to or shares memory with a raw array."""

    __slots__ = ("borrowed", "home", "last_write", "layout", "owned", "shadow")

    def __init__(self, *, borrowed: bool = False) -> None:
        #: Whether users can reach the raw array directly.
        self.borrowed = borrowed
        self.owned = False
        #: The borrowed raw array, while a tracked value stands in for its contents.
        self.home: Value | None = None
        #: The value of the imperative tape whose numbers are in `home`, and when it was written.
        self.last_write: tuple[Value, int] | None = None
        #: The strides before the first new value. In NumPy a write would not have changed them.
        self.layout: tuple[int, ...] | None = _UNCHANGED
        #: The raw memory whose contents the root has for the length of a transform.
        self.shadow: Shadow | None = None

    def read(self, handle: Handle) -> Value:
        if self.borrowed and (shadows or displaced or not handle._value.dtype.isnative):
            return read_path(*current_place(handle, ()))
        self.owned = False
        return handle._value


class View:
    __slots__ = ("_cached", "path", "root", "shape")

    def __init__(self, root: Handle, path: Path) -> None:
        self.root = root
        self.path = path
        self.shape: Shape = path[-1].shape
        self._cached: tuple[Value, Value] | None = None

    def read(self, handle: Handle) -> Value:
        root, path = self.root, self.path
        if shadows or displaced:
            root, path = current_place(root, path)
        if self._cached is not None and self._cached[0] is root._value:
            return self._cached[1]
        value = read_path(root, path)
        if isinstance(root._value, Tracer):
            self._cached = root._value, value
        return value


#: The roots whose `Storage.home` is out of date, by the memory of that home.
displaced: dict[Hashable, weakref.WeakValueDictionary[int, Handle]] = {}
#: By memory too, the tracked contents whose root is gone. See `outliving`.
orphans: dict[Hashable, Any] = {}


def is_writable_buffer(value: Value) -> bool:
    return type(value) is np.ndarray or (type(value) is Buffer and value.device._backend.mutable)


def may_overlap(a: Value, b: Value) -> bool:
    """Whether two values that are not tracers may share writable memory."""
    if not (is_writable_buffer(a) and is_writable_buffer(b)):
        return False
    if type(a) is np.ndarray and type(b) is np.ndarray:
        return np.may_share_memory(a, b)
    return memory_key(a) == memory_key(b)


def displacing_root(buffer: Value, holder: Handle | None = None) -> Handle | None:
    """The root that holds newer, tracked contents for a raw array."""
    if not is_writable_buffer(buffer):
        return None
    for root in list(displaced.get(memory_key(buffer), {}).values()):
        home = root._link.home
        if unbox(home) is unbox(buffer):
            return root
        if has_addresses(unbox(home)) and np.shares_memory(
            *map(outline, map(unbox, (home, buffer)))
        ):
            raise GradientLostError(
                "this raw array shares memory with an Array that a tracked value was written "
                "into, and cannot see that write. Wrap the memory with xp.asarray once, and take "
                "all views from that Array."
            )
    left = orphans.get(memory_key(buffer)) if orphans else None
    return None if left is None else left.adopt(buffer, holder)


def current_place(root: Handle, path: Path) -> tuple[Handle, Path]:
    """Where the contents are now that `path` leads to in a root on a raw array."""
    if shadows and has_addresses(raw := unbox(root._value)) and (found := shadowing(raw)):
        return found[0], joined(found[1], path)
    newer = displacing_root(root._value, root) if displaced else None
    return root if newer is None else newer, path


def storage_of(root: Handle) -> Storage:
    if root._link is None:
        root._link = Storage()
    return root._link


def root_layout(root: Handle) -> tuple[int, ...] | None:
    """The strides that `root` has in NumPy, in elements, unless they are row-major."""
    link = root._link
    return layout_of(root._value) if link is None or link.layout is _UNCHANGED else link.layout


def locate(handle: Handle) -> tuple[Handle, Path]:
    link = handle._link
    return (link.root, link.path) if type(link) is View else (handle, ())


def resolve(handle: Handle) -> tuple[Handle, Path]:
    """As `locate`, but the root that reads and writes go to now, which under jit is a stand-in."""
    root, path = current_place(*locate(handle))
    mode = current_mode()
    return (root if mode is None or mode.trace is None else mode.trace.stand_in(root)), path


def shape_of_handle(handle: Handle) -> Shape:
    link = handle._link
    return link.shape if type(link) is View else handle._value.shape


def dtype_of(handle: Handle) -> DType:
    link = handle._link
    if link is None:
        return handle._value.dtype
    dtype = peek(handle).dtype
    if type(link) is View and dtype.kind == "c" and has_part(link.path):
        dtype = real_dtype(dtype)
    return dtype if dtype.isnative else dtype.newbyteorder()


def peek(handle: Handle) -> Value:
    """The root's value, for its device and levels. It must not enter an operation."""
    link = handle._link
    return link.root._value if type(link) is View else handle._value


def make_view(handle: Handle, step: Step) -> Any:
    root, path = locate(handle)
    path = extend(path, step)
    if len(path) > _LONG_PATH:
        path = shortened(root._value.shape, path)
    return handle._of(None, View(root, path))


def read_path(root: Handle, path: Path, *, detach: bool = False) -> Value:
    """The part of a root that `path` leads to. With `detach`, in memory of its own."""
    value = source = root._value
    traced = isinstance(source, Tracer)
    for step in shortest(source.shape, path) if traced else path:
        value = step.read(value)
        if isinstance(step, Indexed):
            source = None
    if not traced and not value.dtype.isnative:
        return in_native_order(value)
    if source is None or isinstance(value, np.generic):
        return value
    # A small part is copied, so that saving it neither keeps the whole alive nor costs a copy.
    # Memory that users can write to must stay in sight, though.
    if detach or (
        path
        and not is_writable_buffer(source)
        and getattr(source, "private", True)
        and not has_unknown(source.shape)
        and 4 * math.prod(value.shape) <= math.prod(source.shape)
    ):
        return value if _is_scalar(value) else copy(value)
    if root._link is not None:
        root._link.owned = False
    return value


def _is_scalar(value: Value) -> bool:
    return type(value) is Recorded and isinstance(value.primal, np.generic)


def suspend(value: Value, mode: Mode | None) -> Value:
    """`value` as operations see it, which under ``no_grad`` is without derivatives."""
    if mode is not None and isinstance(value, Tracer) and value.level.rank <= mode.suspended_rank:
        return stop_gradient(value)
    return value


def read(handle: Handle) -> Value:
    """The value of a handle, for use in an operation."""
    mode = current_mode()
    if mode is not None and mode.trace is not None:
        root, path = resolve(handle)
        if root is not locate(handle)[0]:
            return suspend(read_path(root, path), mode)
    link = handle._link
    value = handle._value if link is None else link.read(handle)
    return value if mode is None else suspend(value, mode)
