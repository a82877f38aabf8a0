"""Running a user's function once more, with the draws of its first run and none of its effects.

What it stores in objects and arrays from outside is taken back, and what it prints, logs or writes
to files is dropped.
"""

from __future__ import annotations

import contextlib
import functools
import os
import random
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from arraygrad._array.handle import Handle
from arraygrad._autograd.thresholds import Watch
from arraygrad._core import pins
from arraygrad._core.mode import changed_mode
from arraygrad._core.value import Tracer, Value, unbox
from arraygrad._core.watches import bookmark, current_watch, note_generator, running_watches
from arraygrad._devices.numpy_backend import memory_owner
from arraygrad._follow.reads import Reads, current_reads

#: By name, the calls into the standard library whose point is an effect on the world outside.
_DROPPED = frozenset({
    "pprint", "pp", "write", "writelines", "writerow", "writerows", "flush", "dump", "debug",
    "info", "warning", "warn", "warn_explicit", "error", "exception", "critical", "log", "sleep",
    "system", "mkdir", "makedirs", "remove", "unlink", "rename", "rmtree", "write_text",
    "write_bytes",
})  # fmt: skip
_WRITERS = frozenset({
    "_csv", "_io", "_pickle", "_warnings", "_py_warnings", "json", "logging", "nt", "pathlib",
    "pickle", "posix", "pprint", "shutil", "tempfile", "time", "warnings",
})  # fmt: skip
#: NumPy's functions and methods of that kind.
_SAVING = frozenset({"dump", "tofile", "save", "savez", "savez_compressed", "savetxt"})
#: How many iterators a run keeps items of, and how many of each.
_MAX_KEPT = 16
GENERATORS = ("numpy.random", "_random")


class CannotRehearse(Exception):
    """The function does something that can be neither repeated nor left out."""


def _refuse(reason: str) -> Any:
    raise CannotRehearse(reason)


class Rehearsal(Reads):
    """The log that the hooks report to, and the journal of writes to arrays."""

    is_rehearsal = True

    def __init__(self, first: Watch) -> None:
        super().__init__(_refuse)
        self._first = first
        self._items: dict[int, list[Any]] = {}
        self._buffers: dict[int, tuple[Callable[[], Any], Any]] = {}
        self._roots_written: dict[int, tuple[weakref.ref[Handle], Value]] = {}

    def start_again(self) -> None:
        self._items = {key: list(items) for key, (_, items) in self._first.items.items()}
        for _, rewind in self._first.generators.values():
            rewind()

    def has_memory(self, raw: Any) -> bool:
        return False  # Raw arrays are read as they are, not through the inputs of a trace.

    def item_of(self, iterator: Any) -> list[Any]:
        """What is left of the items that the first run took from `iterator`."""
        return self._items.get(id(iterator), [])

    def note_write(self, buffer: Value) -> None:
        """Raw memory is about to be written to."""
        raw = memory_owner(buffer) if isinstance(buffer, np.ndarray) else unbox(buffer)
        if id(raw) not in self._buffers or self._buffers[id(raw)][0]() is not raw:
            self._buffers[id(raw)] = weakref.ref(raw), unbox(pins.copy_buffer(_plain(raw, buffer)))

    def note_root(self, root: Handle) -> None:
        """An Array is about to be written to."""
        known, link = self._roots_written.get(id(root)), root._link
        is_raw = link is not None and (link.borrowed or link.shadow is not None)
        if (known is None or known[0]() is not root) and (
            isinstance(root._value, Tracer) or not is_raw
        ):
            self._roots_written[id(root)] = weakref.ref(root), root._value
            if link is not None:
                link.owned = False

    def undo(self) -> None:
        self.stores.undo()
        for reference, value in self._roots_written.values():
            root = reference()
            if root is not None and (not isinstance(value, Tracer) or value.level.alive):
                root._value = value
                if root._link is not None:
                    root._link.owned = False
        for find, contents in self._buffers.values():
            if isinstance(raw := find(), np.ndarray):
                if raw.flags.writeable:
                    pins.release(raw := np.ndarray.view(raw, np.ndarray))
                    raw[...] = contents
            elif raw is not None:
                raw[...] = contents


def _plain(raw: Any, buffer: Value) -> Value:
    return np.ndarray.view(raw, np.ndarray) if isinstance(raw, np.ndarray) else buffer


@contextlib.contextmanager
def rehearsal(reaches: Sequence[Any], first: Watch) -> Iterator[tuple[Watch, Callable[[], None]]]:
    """A block in which to repeat what `first` watched. `reaches` are its function and arguments.

    It gets its own watch, and a function that sets draws and iterators back to the start.
    """
    log, watch = Rehearsal(first), Watch(is_alone=True)
    for thing in reaches:
        log.add_root(thing, "an argument")
    with contextlib.ExitStack() as stack:
        for generator, _ in first.generators.values():
            stack.callback(bookmark(generator))
        for outer in running_watches():
            stack.callback(setattr, outer, "is_muted", outer.is_muted)
            outer.is_muted = True
        stack.callback(lambda: [rewind() for _, rewind in watch.generators.values()])  # Any others.
        stack.callback(log.undo)
        with changed_mode(rehearsal=log, nan_detector=None, profiles=()), watch:
            yield watch, log.start_again


def _dropped(*args: Any, **kwargs: Any) -> None:
    return None


def _open_unwritten(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if any(letter in mode for letter in "wax"):
        file, mode = os.devnull, mode.replace("x", "w")
    return open(file, mode, *args, **kwargs)


def is_rehearsing() -> bool:
    return (reads := current_reads()) is not None and reads.is_rehearsal


def is_dropped(name: str) -> bool:
    """Whether NumPy's function or method `name` is to do nothing now."""
    return name in _SAVING and is_rehearsing()


def repeatable(callee: Any, module: str) -> Any:
    """What to call for a library's `callee`, which is not followed."""
    if module.startswith(GENERATORS) and current_watch() is not None:
        if is_generator(owner := getattr(callee, "__self__", None)):
            note_generator(owner)
        elif "." in getattr(callee, "__qualname__", ""):  # A method that is not yet bound.
            return functools.update_wrapper(functools.partial(_drawing, callee), callee, updated=())
    elif is_rehearsing():
        if callee is open:
            return _open_unwritten
        if module.partition(".")[0] in _WRITERS and getattr(callee, "__name__", "") in _DROPPED:
            return _dropped
    return callee


def is_generator(thing: Any) -> bool:
    is_pythons = isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom)
    return is_pythons or isinstance(thing, np.random.Generator | np.random.RandomState)


def _drawing(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    if args and is_generator(args[0]):
        note_generator(args[0])
    return method(*args, **kwargs)


def next_item(iterator: Any, take: Callable[[], Any]) -> Any:
    """``take()``, the next item of `iterator`; in a rehearsal, the one that the first run got."""
    reads = current_reads()
    left = reads.item_of(iterator) if isinstance(reads, Rehearsal) else None
    item = left.pop(0) if left else take()
    for watch in running_watches():
        if len(watch.items) < _MAX_KEPT and not isinstance(item, Handle):
            taken = watch.items.setdefault(id(iterator), (iterator, []))[1]
            taken += [item][: len(taken) < _MAX_KEPT]
    return item
