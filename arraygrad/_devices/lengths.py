"""Shapes of arrays that are split up: they remember how, and may hold unknown lengths."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np

from arraygrad._concurrency import PerThread

_OWN = "arraygrad."


#: What a running trace does about a length that it left open, before anything is refused for it.
on_open_length: PerThread[Callable[[], None] | None] = PerThread("on_open_length", None)


def needs_lengths(what: str) -> ValueError:
    if (settle := on_open_length.get()) is not None:
        settle()
    return ValueError(
        f"{what} needs the length of an axis whose chunk sizes are unknown. Call "
        "compute_chunk_sizes() on the Dask array first, or select with xp.where in place of a mask."
    )


class UnknownLength:
    """The length of an axis of `source`, which only computing it can tell.

    It is no number, so nothing can use a made-up length: arithmetic and order raise. Two are equal
    if their axes have as many chunks, and tasks check that the chunks which meet are equally long.
    In a trace `source` is a selection, and `key` says which are equal.
    A multiple of one has no `source`, and equals nothing else.
    """

    #: Until the first one is made, no shape has to be searched for them.
    in_use: ClassVar[bool] = False

    def __init__(self, source: Any = None, axis: int = 0, key: object = None) -> None:
        UnknownLength.in_use = True
        self.source = source
        self.axis = axis
        self._key = key or (object() if source is None else source.numblocks[axis])

    def __repr__(self) -> str:
        return "None"

    def __eq__(self, other: object) -> bool:
        return type(other) is UnknownLength and other._key == self._key

    def __hash__(self) -> int:
        return hash((UnknownLength, self._key))

    def __mul__(self, other: object) -> Any:
        if type(other) is int and other in (0, 1):
            return self if other else 0
        return UnknownLength() if type(other) in (int, UnknownLength) else self._refuse()

    __rmul__ = __mul__

    def _refuse(self, *args: object, **options: object) -> NoReturn:
        raise needs_lengths("this operation")

    __index__ = __int__ = __float__ = __array__ = __neg__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __add__ = __radd__ = __sub__ = __rsub__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refuse
    __pow__ = __rpow__ = _refuse


class ChunkedShape(tuple[Any, ...]):
    """A shape that passes its chunks on to the arrays that are made in it, such as cotangents."""

    chunks: tuple[tuple[Any, ...], ...]

    @staticmethod
    def of(lengths: Sequence[Any], chunks: Sequence[tuple[Any, ...]]) -> ChunkedShape:
        shape = ChunkedShape(lengths)
        shape.chunks = tuple(chunks)
        return shape


class ShardedShape(tuple[int, ...]):
    """As `ChunkedShape`, for an array that JAX spreads over several devices."""

    sharding: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)  # JAX's devices do not pickle.


def has_unknown(shape: Sequence[Any]) -> bool:
    return UnknownLength.in_use and UnknownLength in map(type, shape)


def shown(shape: tuple[Any, ...]) -> tuple[Any, ...]:
    """For a property of an Array: `shape` with None for unknown lengths, as the standard has it.

    The library's own functions read those properties too. They get the lengths themselves, which
    pass through whatever can work without them, and otherwise say what to do.
    """
    if not has_unknown(shape) or sys._getframe(2).f_globals.get("__name__", "").startswith(_OWN):
        return shape
    if (settle := on_open_length.get()) is not None:  # In NumPy the length would be a number.
        settle()
    return tuple(None if type(n) is UnknownLength else n for n in shape)


def broadcast_lengths(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    """As NumPy's ``broadcast_shapes``, for shapes that may hold unknown lengths."""
    if not (UnknownLength.in_use and any(map(has_unknown, shapes))):
        return np.broadcast_shapes(*shapes)
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        lengths = list(dict.fromkeys(s[axis] for s in shapes if len(s) >= -axis and s[axis] != 1))
        if len(lengths) > 1:
            if has_unknown(lengths):
                raise needs_lengths(f"broadcasting the shapes {' and '.join(map(str, shapes))}")
            raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast")
        result.append(lengths[0] if lengths else 1)
    return tuple(result)
