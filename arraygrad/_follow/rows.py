"""Lists that a rolled loop appended to. Their items are made only when somebody looks at them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from arraygrad._array.array import Array
from arraygrad._array.numbers import as_number, as_scalar
from arraygrad._array.operands import is_array
from arraygrad._core.mode import changed_mode, current_trace


class Rows:
    """It fills `length` places of a list from `start` on. Each of `stacks` has a row for each."""

    def __init__(
        self,
        start: int,
        length: int,
        stacks: Sequence[Array],
        numbers: Sequence[bool],
        build: Callable[[list[Any]], Any] | None,
    ) -> None:
        """`numbers` marks the stacks of Python numbers. Without `build`, an item is one row."""
        self.start, self.length = start, length
        self.stacks, self.numbers, self.build = stacks, numbers, build
        self._trace = current_trace()

    def item(self, position: int) -> Any:
        with changed_mode(trace=self._trace):
            found = [stack[position - self.start] for stack in self.stacks]
            leaves = [as_number(x) if flag else x for x, flag in zip(found, self.numbers)]
        return leaves[0] if self.build is None else self.build(leaves)


class Pending:
    """The lists of one trace that hold `Rows`."""

    def __init__(self) -> None:
        self._lists: dict[int, tuple[list[Any], list[Rows]]] = {}

    def __bool__(self) -> bool:
        return bool(self._lists)

    def extend(self, container: list[Any], rows: Rows) -> None:
        container += [rows] * rows.length
        self._lists.setdefault(id(container), (container, []))[1].append(rows)

    def of(self, container: Any) -> list[Rows]:
        return self._lists[id(container)][1] if id(container) in self._lists else []

    def fill(self, container: Any) -> None:
        """Put the real items into `container`."""
        if self._lists.pop(id(container), None) is not None:
            container[:] = [x.item(k) if type(x) is Rows else x for k, x in enumerate(container)]

    def item(self, container: list[Any], position: int) -> Any:
        if type(found := container[position]) is Rows:
            found = container[position] = found.item(position % len(container))
        return found


def _runs(container: Any) -> list[Rows]:
    trace = current_trace()
    if trace is None or trace.reads is None or trace.reads.is_known(container):
        return []
    return trace.reads.pending.of(container)


def _row_of(rows: Rows) -> Array | None:
    """The stack, where an item may also be a flat tuple or list of numbers or like arrays."""
    if rows.build is None:
        return rows.stacks[0]
    sample = rows.build(list(rows.stacks))
    if type(sample) not in (tuple, list) or {*map(type, sample)} != {Array}:
        return None
    is_even = len({stack.shape for stack in sample}) == 1
    return sample[0].__array_namespace__().stack(sample, axis=1) if is_even else None


def as_array(container: Any) -> Array | None:
    """``np.array(container)`` for a list that holds `Rows`, without making their items."""
    pieces: list[Array] = []
    runs, done = _runs(container), 0
    for rows in (*runs, None) if runs else ():
        stack = pieces[-1] if rows is None else _row_of(rows)
        if stack is None:
            return None
        xp = stack.__array_namespace__()
        for item in container[done : None if rows is None else rows.start]:
            if not (is_array(item) or type(item) in (int, float, tuple)):
                return None
            given = tuple(map(as_scalar, item)) if type(item) is tuple else as_scalar(item)
            pieces.append(xp.asarray(given, device=stack.device)[None])
        if rows is not None:
            pieces.append(stack)
            done = rows.start + rows.length
    if len({piece.shape[1:] for piece in pieces}) != 1:
        return None
    return pieces[0].__array_namespace__().concat(pieces)


def holds_arrays(container: list[Any]) -> bool:
    return all(rows.build is None for rows in _runs(container))


def item_like(container: list[Any], row: Array) -> Any:
    """A row of `as_array`, as the list has it."""
    return as_number(row) if _runs(container)[0].numbers[0] else row


def joined(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Array | None:
    """The result of the function `name` that joins arrays, if it is given such a list."""
    if name not in _JOINING or not args or len(args) + len(kwargs) > 1 + (name in _WITH_AXIS):
        return None
    if kwargs.keys() - {"axis"} or (array := as_array(args[0])) is None:
        return None
    xp, axis = array.__array_namespace__(), (*args[1:], *kwargs.values(), 0)[0]
    if name == "stack" or (name == "column_stack" and array.ndim == 2):
        return xp.moveaxis(array, 0, axis if name == "stack" else 1)
    if array.ndim <= {"vstack": 2, "hstack": 1}.get(name, 0):
        return array[:, None] if (name, array.ndim) == ("vstack", 1) else array
    axis = int(name == "column_stack" or (name == "hstack" and array.ndim > 2)) or axis
    if axis is None or not -array.ndim + 1 <= axis < array.ndim - 1:
        return None
    shape, axis = list(array.shape[1:]), axis % (array.ndim - 1)
    shape[axis] *= array.shape[0]
    return xp.reshape(xp.moveaxis(array, 0, axis), shape)


_WITH_AXIS = ("stack", "concat", "concatenate")
_JOINING = (*_WITH_AXIS, "vstack", "hstack", "column_stack")
