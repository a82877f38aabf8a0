"""Writing through a handle, with NumPy's meaning on every back end and under every transform."""

import functools
import gc
import weakref
from collections.abc import Callable

import numpy as np

from arraygrad._array import outliving
from arraygrad._array.geometry import path_between
from arraygrad._array.handle import (
    Handle,
    Storage,
    displaced,
    dtype_of,
    is_writable_buffer,
    may_overlap,
    peek,
    resolve,
    root_layout,
    storage_of,
)
from arraygrad._array.operands import raw_value
from arraygrad._array.shadows import Shadow, followed, home_for, joined, plain, shadows
from arraygrad._array.steps import Broadcast, Indexed, Path, Slice, Step, extend, shortest
from arraygrad._autograd.imperative import OUTERMOST_TAPE, is_imperative, is_leaf
from arraygrad._concurrency import updating
from arraygrad._core import pins
from arraygrad._core.mode import current_mode, current_trace
from arraygrad._core.pins import memory_key
from arraygrad._core.value import (
    Level,
    Shape,
    Tracer,
    Value,
    device_of,
    layers,
    stop_gradient,
    unbox,
)
from arraygrad._devices import keys
from arraygrad._devices.addresses import has_addresses
from arraygrad._devices.transfer import is_lent
from arraygrad._errors import GradientLostError
from arraygrad._ops.fitting import cast, expand
from arraygrad._ops.indexing import assign
from arraygrad._ops.shapes import copy, reshaped, to_device


def broadcastable(value: Value, shape: Shape) -> Value:
    """`value` without spare leading axes, once it is known to broadcast to `shape`."""
    given = value.shape
    if given == shape or not given:
        return value
    spare = max(len(given) - len(shape), 0)
    if any(size != 1 for size in given[:spare]) or any(
        size not in (1, wanted) for size, wanted in zip(given[::-1], shape[::-1])
    ):
        raise ValueError(f"could not broadcast input array from shape {given} into shape {shape}")
    return reshaped(value, given[spare:])


def _put(x: Value, path: Path, value: Value, inplace: bool) -> Value:
    step, rest = path[0], path[1:]
    if rest:
        inner = step.read(x)
        if inplace and type(x) is np.ndarray and np.may_share_memory(inner, x):
            _put(inner, rest, value, True)
            return x
        value = _put(inner, rest, value, False)
    return step.write(x, value, inplace)


def _put_in_place(buffer: Value, path: Path, value: Value) -> None:
    pins.release(buffer)
    if type(buffer) is not np.ndarray and may_overlap(buffer, value):
        value = copy(value)  # NumPy alone copes with overlapping operands.
    _put(buffer, path or (Slice.of(keys.whole(buffer.shape)),), value, True)


def _has_traced_index(path: Path) -> bool:
    indices = (index for step in path if isinstance(step, Indexed) for index in step.indices)
    return any(isinstance(index, Tracer) for index in indices)


def _is_whole(path: Path, shape: Shape) -> bool:
    if len(path) != 1:
        return not path
    step = path[0]
    return type(step) is Slice and step.shape == shape and step.key == keys.whole(shape)


def write(handle: Handle, value: Value, step: Step | None = None) -> None:
    """Write an array value into `handle`, or into the part of it that `step` leads to."""
    if type(peek(handle)) is np.ndarray and not (shadows or displaced or isinstance(value, Tracer)):
        return _write(handle, value, step)
    with updating.lock:  # Each write makes new contents from the old, so two would lose one.
        return _write(handle, value, step)


def _write(handle: Handle, value: Value, step: Step | None) -> None:
    root, path = resolve(handle)
    old = root._value
    if type(old) is np.ndarray and not old.flags.writeable and is_lent(old):
        old = root._value = np.array(old)
    if any(type(s) is Broadcast for s in path) or (
        type(old) is np.ndarray and not old.flags.writeable
    ):
        raise ValueError("assignment destination is read-only; write to a copy instead")
    if step is not None:
        path = extend(path, step)
    value = broadcastable(value, path[-1].shape if path else old.shape)
    value = cast(value, dtype_of(handle))
    if is_writable_buffer(old) and not isinstance(value, Tracer) and not _has_traced_index(path):
        _put_in_place(old, path, value)
        return
    mode = current_mode()
    if mode is not None and mode.rehearsal is not None and mode.trace is None:
        mode.rehearsal.note_root(root)
    if mode is not None and mode.trace is not None:
        mode.trace.note_write(root)
        value = value if isinstance(value, Tracer) else mode.trace.literal(value)
    if mode is not None and mode.suspended_rank:
        if is_imperative(old) and old.level.rank <= mode.suspended_rank:
            _write_beneath(root, path, value)
            return
        if mode.trace is not None:
            mode.trace.note_untracked_write(root)
    elif is_leaf(old):
        raise RuntimeError(
            "cannot write in place to an array made with requires_grad=True, whose gradient "
            "would be lost. Update it inside `with ag.no_grad():`, or write to a copy."
        )
    if has_addresses(unbox(old)) and storage_of(root).borrowed and _needs_shadow(value):
        root, path = _new_shadow(root, path)
        old = root._value
    storage = storage_of(root)
    if _is_whole(path, old.shape):
        new = expand(to_device(value, device_of(old)), old.shape)
        shareable = isinstance(new, Tracer) and getattr(new, "private", False)
        _replace(root, new if shareable else copy(new), owned=not shareable)
    else:
        owned, storage.owned = storage.owned, False
        _replace(root, _put(old, shortest(old.shape, path), value, owned), owned=True)
    if storage.last_write is not None and storage.home is not None:
        _put_in_place(storage.home, path, stop_gradient(value))


def _is_only_imperative(value: Value) -> bool:
    return all(layer.level is OUTERMOST_TAPE for layer in layers(value))


def _needs_shadow(value: Value) -> bool:
    """The imperative tape never ends, so outside followed code it leaves the numbers in memory."""
    return followed.get() or not isinstance(value, Tracer) or not _is_only_imperative(value)


def _new_shadow(borrowed: Handle, path: Path) -> tuple[Handle, Path]:
    """A root for all the memory of a raw array, and the path in it that `path` comes to."""
    home = home_for(raw := unbox(borrowed._value))
    root = type(borrowed)._of(raw_value(plain(home)), Storage())
    root._link.shadow = Shadow(home)
    return root, joined(path_between(plain(home), raw) or (), path)


def _begin_shadow(root: Handle) -> None:
    shadow, trace = root._link.shadow, current_trace()
    # Under jit no code runs unseen, and the memory keeps what it held.
    shadow.begin(root, poison=trace is None)
    if trace is not None:
        trace.on_exit.append(functools.partial(_drop_shadow, weakref.ref(root)))


def _drop_shadow(reference: Callable[[], Handle | None]) -> None:
    if (root := reference()) is not None and root._link.shadow is not None:
        root._link.shadow.end(root)
        root._link.shadow = None


def shadow_new_memory(root: Handle, raw: Value) -> None:
    """Make a root of a transform the shadow of memory that was allocated for the purpose."""
    storage_of(root).shadow = Shadow(raw)
    _begin_shadow(root)
    _settle_on_exit(root, np.broadcast_to(np.zeros((), raw.dtype), raw.shape), root._value)


def end_imperative_shadows() -> None:
    """Followed code has ended, so memory that only the imperative tape tracks gets its numbers."""
    for root in [root for roots in list(shadows.values()) for root in roots]:
        if _is_only_imperative(root._value):
            _end_shadow(root, root._value)


def _end_shadow(root: Handle, contents: Value) -> None:
    """Put `contents` into the memory that `root` shadows, and leave the root on that memory."""
    storage, old = root._link, root._value
    home = storage.shadow.home()
    if storage.shadow.was_overwritten():
        old.level.failure = old.level.failure or GradientLostError(
            "code that arraygrad does not follow wrote to a NumPy array while that held tracked "
            "values. Let it write to an array of its own, and copy from there."
        )
    if home is not None:
        whole, numbers = keys.whole(home.shape), stop_gradient(contents)
        assign(raw_value(home, native=False), numbers, key=whole, inplace=True)
    _drop_shadow(lambda: root)
    root._value, storage.owned = contents, False
    if home is not None:
        root._value, storage.borrowed = raw_value(home, native=False), True
        if isinstance(contents, Tracer):
            _replace(root, contents, owned=False)


def _write_beneath(root: Handle, path: Path, value: Value) -> None:
    """Change the contents of a tracked root, and leave its place on the tape alone."""
    old = root._value
    writable = is_writable_buffer(old.primal) and not old.private and not is_lent(old.primal)
    if writable and not isinstance(value, Tracer):
        _put_in_place(old.primal, path, value)
        root._value = old.with_parts(old.primal)  # Views notice the new object.
    else:
        path = path or (Slice.of(keys.whole(old.shape)),)
        root._value = old.with_parts(_put(old.primal, path, value, False))
    if (storage := root._link) is not None and storage.last_write is not None:
        storage.last_write = root._value, storage.last_write[1]
        if not isinstance(value, Tracer):
            _put_in_place(storage.home, path, value)


def _replace(root: Handle, new: Value, *, owned: bool) -> None:
    old, storage = root._value, storage_of(root)
    storage.layout = root_layout(root)
    begins_shadow = storage.shadow is not None and not isinstance(old, Tracer)
    if storage.shadow is not None:
        if not (isinstance(new, Tracer) and _needs_shadow(new)):
            return _end_shadow(root, new)
        if begins_shadow and not all(layer.level.differentiates for layer in layers(new)):
            old = copy(old)  # vmap puts this back.
    if not isinstance(new, Tracer):
        if storage.home is not None:
            _put_in_place(storage.home, (), new)
            new, storage.home, storage.last_write = storage.home, None, None
            outliving.forget(memory_key(new), id(root))
    else:
        if storage.borrowed and is_writable_buffer(old):
            storage.home = old
            key = memory_key(old)
            displaced.setdefault(key, weakref.WeakValueDictionary())[id(root)] = root
            hold = functools.partial(_replace, owned=False)
            weakref.finalize(root, outliving.root_is_gone, key, storage, hold).atexit = False
        _settle_on_exit(root, old, new)
    root._value = new
    if begins_shadow:  # Only now is it sure to end, whenever Ctrl-C strikes.
        _begin_shadow(root)
    if storage.home is not None:
        outliving.note_write(storage, new)
    storage.owned = owned and not is_writable_buffer(new)


def _settle_on_exit(root: Handle, old: Value, new: Value) -> None:
    """Have each transform that `root` has just entered give it back when it returns."""
    rank = old.level.rank if isinstance(old, Tracer) else 0
    while isinstance(new, Tracer) and new.parts():
        level = new.level
        if (
            level.rank > 1
            and not _has_level(old, level)
            and (level.differentiates or level.rank > rank)
        ):
            before = None if level.differentiates else old
            # The raw array still has to get the contents if its wrapper is gone by then.
            keep = level.differentiates and root._link.home is not None
            reference = (lambda: root) if keep else weakref.ref(root)
            level.on_exit.append(functools.partial(_settle, reference, level, before))
        new = new.parts()[0]


def _has_level(value: Value, level: Level) -> bool:
    while isinstance(value, Tracer) and value.level is not level and value.parts():
        value = value.parts()[0]
    return getattr(value, "level", None) is level


def _settle(reference: Callable[[], Handle | None], level: Level, before: Value | None) -> None:
    """Leave plain contents in an array that outlives the transform that wrote into it."""
    if before is not None and reference() is not None:
        gc.collect()  # Garbage in a cycle must not be taken for such an array.
    root = reference()
    if root is None or getattr(root._value, "level", None) is not level:
        return
    if before is None:
        primal = root._value.parts()[0]
        _replace(root, primal if isinstance(primal, Tracer) else copy(primal), owned=False)
        return
    _replace(root, before, owned=False)
    level.failure = level.failure or RuntimeError(
        f"a value that differs between examples was written into an array that outlives "
        f"{level.name}. Create that array inside the function, and return it."
    )
