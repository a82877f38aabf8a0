"""Gathering statements into stages, and stages into kernels."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

from arraygrad._compiler.fusion.ir import Access, Allocation
from arraygrad._compiler.fusion.lowering import Statement
from arraygrad._compiler.fusion.roots import is_serial

#: Up to this many iterations, the order of loops does not matter to the cache.
_TINY = 64
#: How far past the last statement that joined a kernel the search for more goes on.
_LOOKAHEAD = 48
_MAX_STAGES = 48
_MAX_EXPRS = 240
#: Short bodies recur in an unrolled loop, and each distinct one is compiled only once.
_MAX_TINY_EXPRS = 32


class Bundle:
    """The statements of one stage."""

    def __init__(self, first: Statement) -> None:
        self.space = first.space
        self.statements: list[Statement] = []
        self._members: set[Statement] = set()
        self._stored: set[Access] = set()
        self._exprs: set[object] = set()
        self.add(first)

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)
        self._members.add(statement)
        self._stored.update(store.access for store in statement.stores if store.is_plain)
        self._exprs.update(statement.exprs)

    def accepts(self, statement: Statement, limit: int) -> bool:
        """Whether each iteration of `statement` needs only the same iteration of the members."""
        if statement.space != self.space or len(self._exprs.union(statement.exprs)) > limit:
            return False
        return not self.space or (
            self._members.isdisjoint(statement.after)
            and all(at in self._stored for at, writer in statement.loads if writer in self._members)
        )


def row_axis(access: Access) -> int | None:
    """The axis of the buffer along which an access moves with the first loop."""
    if access.shape != access.buffer.shape:
        return None
    return next((axis for axis, position in enumerate(access.at) if position[0] == 0), None)


def _reads_own_row(access: Access, writer: Statement) -> bool:
    axis = row_axis(access)
    return axis is not None and all(s.access.at[axis] == access.at[axis] for s in writer.stores)


class Group:
    """The statements of one kernel."""

    def __init__(self, first: Statement, rows: int) -> None:
        self.rows = rows
        self.bundles = [Bundle(first)]
        self.position = {first: 0}
        self._read = self._large_inputs(first)
        self._is_serial = is_serial(first.node)

    @staticmethod
    def _large_inputs(statement: Statement) -> set[Allocation]:
        return {access.buffer for access, _ in statement.loads if access.buffer.size > _TINY}

    def join(self, statement: Statement) -> bool:
        """Add a statement if it may run row by row with the others, and gains from that."""
        if statement.space[:1] != (self.rows,) or not statement.after.isdisjoint(self.position):
            return False
        if self._is_serial or is_serial(statement.node):
            return False
        inner = [(at, writer) for at, writer in statement.loads if writer in self.position]
        if not all(writer and _reads_own_row(at, writer) for at, writer in inner):
            return False
        read = self._large_inputs(statement)
        if not inner and read.isdisjoint(self._read):
            return False
        earliest = max((self.position[writer] for _, writer in inner if writer), default=0)
        for position in range(earliest, len(self.bundles)):
            if self.bundles[position].accepts(statement, _MAX_EXPRS):
                self.bundles[position].add(statement)
                break
        else:
            position = len(self.bundles)
            if position == _MAX_STAGES:
                return False
            self.bundles.append(Bundle(statement))
        self.position[statement] = position
        self._read |= read
        return True


def _grow(group: Group, queue: deque[Statement]) -> list[Statement]:
    """Move what can join `group` out of `queue`; return what has to run ahead of it for that."""
    passed: list[Statement] = []
    blocked: set[Statement] = set()
    misses = 0
    while queue and misses < _LOOKAHEAD:
        statement = queue.popleft()
        free = statement.needs.isdisjoint(blocked)
        if free and statement.call is None and group.join(statement):
            misses = 0
            continue
        misses += 1
        passed.append(statement)
        if not free or not statement.needs.isdisjoint(group.position):
            blocked.add(statement)
    needed = set().union(*(member.needs for member in group.position))
    ahead = []
    for statement in reversed(passed):
        if statement in needed:
            needed |= statement.needs
            ahead.append(statement)
        else:
            queue.appendleft(statement)
    return ahead[::-1]


def schedule(statements: Sequence[Statement]) -> list[Group | Statement]:
    """Groups and calls, in an order that respects every dependency and stays near the program's."""
    steps: list[Group | Statement] = []
    queue = deque(statements)
    while queue:
        statement = queue.popleft()
        last = steps[-1] if steps else None
        if statement.call is not None:
            steps.append(statement)
        elif math.prod(statement.space) > _TINY:
            group = Group(statement, statement.space[0])
            steps += schedule(_grow(group, queue))
            steps.append(group)
        elif not isinstance(last, Group) or last.rows:
            steps.append(Group(statement, 0))
        elif last.bundles[-1].accepts(statement, _MAX_TINY_EXPRS):
            last.bundles[-1].add(statement)
        else:
            last.bundles.append(Bundle(statement))
    return steps
