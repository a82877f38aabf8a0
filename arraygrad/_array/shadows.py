"""NumPy's or CuPy's memory that a transform's values were written into.

Until the transform ends, a root called the memory's *shadow* has its contents, and every raw array
on that memory is a path into the root. The memory itself holds NaN meanwhile, so that code which
reads it behind our back cannot take the numbers without their derivatives.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

import numpy as np

from arraygrad._array.geometry import path_between
from arraygrad._array.steps import Broadcast, Path, extend
from arraygrad._concurrency import PerThread
from arraygrad._core import pins
from arraygrad._devices.addresses import outline
from arraygrad._devices.numpy_backend import memory_owner
from arraygrad._errors import GradientLostError

#: The roots that shadow parts of each block of memory, by the identity of its owner.
shadows: dict[int, list[Any]] = {}

#: Whether this thread's Python is followed, so that it finds the shadows of raw arrays.
followed: PerThread[bool] = PerThread("followed", False)

#: Arithmetic passes a NaN's payload on, and this one also survives single precision.
_MARK = np.uint32(0x7FE9A5C3)
_POISON = float(_MARK.view(np.float32))
#: Until this is true, no result has to be searched for that NaN.
has_poisoned = False


def is_poisoned(numbers: Any) -> bool:
    """Whether `numbers` were computed from memory that was read while it had a shadow."""
    with np.errstate(all="ignore"):
        bits = np.asarray(np.real(numbers), np.float32).view(np.uint32)
    return bool(np.any(bits & 0x7FFFFFFF == _MARK))


def home_for(raw: Any) -> Any:
    """The array whose contents a shadow of `raw` has: all of its memory, where that can be."""
    owner = memory_owner(raw)
    return owner if owner is raw or path_between(plain(owner), raw) is not None else raw


def plain(array: Any) -> Any:
    return np.ndarray.view(array, np.ndarray) if isinstance(array, np.ndarray) else array


class Shadow:
    """What a root knows of the memory that it shadows. The root lives as long as that memory."""

    __slots__ = ("__weakref__", "_geometry", "_is_poisoned", "_kept", "_key", "_owner", "_paths")

    def __init__(self, home: Any) -> None:
        owner = memory_owner(home)
        self._key = id(owner)
        self._owner = weakref.ref(owner, functools.partial(shadows.pop, self._key))
        self._kept = None if home is owner else home
        self._geometry = home.shape, home.dtype, home.strides
        self._is_poisoned = False
        self._paths: dict[int, tuple[Any, Any, Path]] = {}

    def home(self) -> Any:
        """The memory as an array of the root's shape, or None if it is gone."""
        home = self._owner() if self._kept is None else self._kept
        if home is None:
            return None
        return (
            home
            if type(home) is np.ndarray and home.shape == self._geometry[0]
            else plain(home).reshape(self._geometry[0])
        )

    def path_to(self, raw: Any) -> Path | None:
        """The path to a raw array; None if it lies elsewhere in the memory."""
        geometry = raw.shape, raw.dtype, raw.strides
        if raw is self._owner() and geometry == self._geometry and self._kept is None:
            return ()
        known = self._paths.get(id(raw))
        if known is not None and known[1] == geometry:
            return known[2]
        home, place = outline(self.home()), outline(raw)
        if not raw.size or raw.dtype.names or not np.shares_memory(home, place, max_work=-1):
            return None
        if (path := path_between(home, raw)) is None:
            raise GradientLostError(
                f"an array of dtype {raw.dtype} shares memory with one of dtype {home.dtype} that "
                "holds tracked values, and cannot see them. Convert with astype in place of view."
            )
        if not place.flags.writeable:
            path = (*path, Broadcast(raw.shape))
        reference = weakref.ref(raw, functools.partial(self._paths.pop, id(raw)))
        self._paths[id(raw)] = reference, geometry, path
        return path

    def begin(self, root: Any, *, poison: bool) -> None:
        """From now on `root` has the contents."""
        global has_poisoned
        shadows.setdefault(self._key, []).append(root)
        home = self.home()
        if poison and home.dtype.kind in "fc" and not isinstance(home, np.ndarray):
            pins.release(root._value)
            with home.device:  # Looking for this NaN later would make the host wait.
                home.fill(_POISON)
        elif poison and home.dtype.kind in "fc":
            pins.release(home)
            home.fill(_POISON if home.dtype.kind == "f" else complex(_POISON, _POISON))
            self._is_poisoned = has_poisoned = True

    def was_overwritten(self) -> bool:
        home = self.home()
        return self._is_poisoned and home is not None and not np.isnan(home).all()

    def end(self, root: Any) -> None:
        roots = shadows.get(self._key, []) if self._owner() is not None else []
        roots[:] = [other for other in roots if other is not root]
        if not roots and self._owner() is not None:
            shadows.pop(self._key, None)
        self._paths.clear()


def shadowing(raw: Any) -> tuple[Any, Path] | None:
    """The root that has the contents of a raw array, and the path to them."""
    for root in shadows.get(id(raw if raw.base is None else memory_owner(raw)), ()):
        if (path := root._link.shadow.path_to(raw)) is not None:
            return root, path
    return None


def joined(first: Path, second: Path) -> Path:
    return functools.reduce(extend, second, first)
