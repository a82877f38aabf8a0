"""``np.nditer`` and ``np.broadcast`` over Arrays. NumPy's own walk over their positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from arraygrad._follow import conversions, items, unseen
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.lifting import Lifter
from arraygrad._follow.table import replaces
from arraygrad._numpy._common import layout

#: With any other flag, NumPy hands out buffers or runs of memory.
_FLAGS = frozenset({"c_index", "f_index", "multi_index", "refs_ok", "zerosize_ok"})
_COUNTERS = frozenset({
    "finished", "has_index", "has_multi_index", "index", "iterindex", "iternext", "itersize",
    "multi_index", "nd", "ndim", "nop", "numiter", "reset", "shape", "size",
})  # fmt: skip


def _positions(x: Any) -> Any:
    """An array that is laid out like `x`, with the row-major position of each element."""
    like = layout(x) if type(x) in ARRAYS else x
    found = np.empty_like(like, np.intp, subok=False)
    found[...] = np.arange(found.size).reshape(found.shape)
    backwards = tuple(axis for axis, stride in enumerate(like.strides) if stride < 0)
    return np.flip(np.flip(found, backwards).copy("K"), backwards) if backwards else found


class _Walk:
    """`walker` goes over the `_positions` of `operands`."""

    def __init__(self, walker: Any, operands: Sequence[Any]) -> None:
        self._walker, self.operands = walker, tuple(operands)

    def __getattr__(self, name: str) -> Any:
        if name not in _COUNTERS:
            raise AttributeError(f"an iterator over tracked values has no attribute {name!r}")
        return getattr(self._walker, name)

    def __iter__(self) -> Self:
        return self

    def _index(self, operand: int, position: Any) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(position, self.operands[operand].shape)))


class _Broadcast(_Walk):
    def __next__(self) -> tuple[Any, ...]:
        pairs = enumerate(next(self._walker))
        return tuple(items.get_item(self.operands[k], self._index(k, at)) for k, at in pairs)

    @property
    def iters(self) -> tuple[Any, ...]:
        return tuple(np.broadcast_to(x, self.shape).flat for x in Lifter()(self.operands))


class _Nditer(_Walk):
    def __getitem__(self, operand: int) -> Any:
        index = self._index(operand, self._walker[operand])
        return items.get_item(self.operands[operand], (*index, ...))

    def __setitem__(self, operand: int, value: Any) -> None:
        self._walker[operand] = self._walker[operand]  # It raises if that is read-only.
        items.set_item(self[operand], ..., value)

    def __len__(self) -> int:
        return len(self.operands)

    @property
    def value(self) -> Any:
        return self[0] if len(self) == 1 else tuple(map(self.__getitem__, range(len(self))))

    def __next__(self) -> Any:
        next(self._walker)
        return self.value

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._walker.close()


def _operands(given: Sequence[Any]) -> list[Any]:
    """Raw arrays stay as they are, so that a write of a tracked value can still reach them."""
    return [
        x if type(x) is np.ndarray else conversions.to_array(conversions.numeric(x)) for x in given
    ]


def _is_traced(given: Any) -> bool:
    lifter = Lifter(conversions.to_ndarray)
    lifter(given)
    return lifter.is_traced()


@replaces(np.broadcast)
def _broadcast(original: Any, /, *given: Any) -> Any:
    if not _is_traced(given):
        return unseen.call_compiled(original, "numpy", *given)
    operands = _operands(given)
    return _Broadcast(original(*map(_positions, operands)), operands)


def _converting_first(op: Any, *args: Any, **options: Any) -> Any:
    """The nditer of NumPy 2.1 crashes if an operand refuses conversion, so each is tried first."""
    for operand in op if isinstance(op, list | tuple) else [op]:
        np.asarray(operand)
    return np.nditer(op, *args, **options)


_converting_first.__qualname__ = "nditer"


@replaces(np.nditer)
def _nditer(original: Any, /, op: Any, *args: Any, **kwargs: Any) -> Any:
    given = list(op) if isinstance(op, list | tuple) else [op]
    options = dict(zip(("flags", "op_flags", "op_dtypes", "order"), args)) | kwargs
    is_plain = len(args) < 3 and options.keys() <= {"flags", "op_flags", "order"}
    is_plain = is_plain and _FLAGS.issuperset(options.get("flags") or ())
    if not is_plain or any(x is None for x in given) or not _is_traced(given):
        return unseen.call_compiled(_converting_first, "numpy", op, *args, **kwargs)
    operands = _operands(given)
    return _Nditer(original(list(map(_positions, operands)), **options), operands)
