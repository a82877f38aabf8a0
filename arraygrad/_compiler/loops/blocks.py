"""Building a list of statements in which each nest merges with an earlier one where it can.

Lowering gives every operation a nest and memory of its own. Merging hands values over in registers,
and `without_dead_stores` then drops the memory that nothing reads any more.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from arraygrad._compiler.fusion.expressions import Expr, Expressions
from arraygrad._compiler.loops.ir import (
    Cells,
    Effect,
    Nest,
    Statement,
    bodies_of,
    expressions_of,
    touched,
    walk,
)
from arraygrad._core.value import Shape

#: How many statements back a nest looks for one to merge with.
_REACH = 48
#: A loop with more effects than this would keep its values on the stack anyway.
_MAX_EFFECTS = 160

#: For each stretch of memory, its loads and places. None stands for any elements at all.
_Accesses = dict[Cells, set[Hashable]]


@dataclass
class _Entry:
    statement: Statement
    reads: _Accesses = field(default_factory=dict)
    writes: _Accesses = field(default_factory=dict)
    #: What a nest has last stored at each place.
    stored: dict[Expr, Expr] = field(default_factory=dict)


def _identity(place: Expr) -> Expr | None:
    """Equal for accesses that meet within an iteration, and nowhere else."""
    if all(shift.op == "load" and not any(shift.detail.strides) for shift in place.args):
        return place
    return None


def _entry_of(nest: Nest) -> _Entry:
    entry = _Entry(nest)
    for expr in expressions_of(nest.effects):
        if expr.op == "load":
            entry.reads.setdefault(expr.detail.cells, set()).add(_identity(expr))
    for place, _, combine in nest.effects:
        if place is not None:
            identity = None if combine or nest.in_order else _identity(place)
            entry.writes.setdefault(place.detail.cells, set()).add(identity)
    return entry


def _meet(first: _Accesses, second: _Accesses) -> bool:
    return not first.keys().isdisjoint(second)


def _meet_in_step(first: _Accesses, second: _Accesses) -> bool:
    shared = (first[cells] | second[cells] for cells in second if cells in first)
    return all(len(places) == 1 and None not in places for places in shared)


def _can_merge(old: _Entry, new: _Entry) -> bool:
    first, second = old.statement, new.statement
    if not (isinstance(first, Nest) and isinstance(second, Nest)) or first.space != second.space:
        return False
    if first.in_order or second.in_order or not _meet_in_step(old.writes, new.reads):
        return False
    return not first.space or (
        len(first.effects) < _MAX_EFFECTS
        and _meet_in_step(old.reads, new.writes)
        and _meet_in_step(old.writes, new.writes)
    )


class Block:
    def __init__(self, expressions: Expressions) -> None:
        self._e = expressions
        self._entries: list[_Entry] = []

    def statements(self) -> list[Statement]:
        return [entry.statement for entry in self._entries]

    def append(self, statement: Statement) -> None:
        entry = _Entry(statement)
        for reads, writes in map(touched, walk([statement])):
            entry.reads.update((cells, {None}) for cells in reads)
            entry.writes.update((cells, {None}) for cells in writes)
        self._entries.append(entry)

    def add_nest(self, space: Shape, effects: Sequence[Effect], in_order: bool = False) -> None:
        new = _entry_of(Nest(space, list(effects), in_order))
        host, position = None, len(self._entries)
        for k in reversed(range(max(position - _REACH, 0), position)):
            old = self._entries[k]
            depends = (
                _meet(old.writes, new.reads)
                or _meet(old.reads, new.writes)
                or _meet(old.writes, new.writes)
            )
            if (depends or host is None) and _can_merge(old, new):
                host = old
            if depends:
                break
            # Small nests go first, where they do not keep larger ones apart.
            if position == k + 1 and isinstance(old.statement, Nest):
                position -= math.prod(old.statement.space) > math.prod(space)
        if host is None:
            self._entries.insert(position, host := _Entry(Nest(space, [], in_order)))
        self._merge(host, new, effects)

    def _merge(self, host: _Entry, new: _Entry, effects: Sequence[Effect]) -> None:
        assert isinstance(host.statement, Nest)
        now: dict[Expr, Expr] = {}

        def moved(expr: Expr) -> Expr:
            return self._e.make(expr.op, expr.dtype, tuple(now[a] for a in expr.args), expr.detail)

        for expr in expressions_of(effects):
            now[expr] = host.stored.get(expr) or moved(expr)
        for place, value, combine in effects:
            host.statement.effects.append(Effect(place and moved(place), now[value], combine))
            if place is not None and combine is None:
                host.stored[place] = now[value]
        for accesses, more in (host.reads, new.reads), (host.writes, new.writes):
            for cells, places in more.items():
                accesses.setdefault(cells, set()).update(places)


def without_dead_stores(body: list[Statement]) -> list[Statement]:
    """`body`, changed in place, without the stores to memory that no result depends on."""
    stores: dict[Cells, list[Effect]] = defaultdict(list)
    pending: list[Expr | Cells] = []
    for statement in walk(body):
        if not isinstance(statement, Nest):
            pending += touched(statement)[0]
            continue
        for effect in statement.effects:
            if effect.place is None or effect.place.detail.cells.slot is not None:
                pending += effect.roots()
            else:
                stores[effect.place.detail.cells].append(effect)
    live: set[Expr | Cells] = set()
    while pending:
        if (item := pending.pop()) in live:
            continue
        live.add(item)
        if isinstance(item, Cells):
            pending += (root for effect in stores[item] for root in effect.roots())
        else:
            pending += (*item.args, item.detail.cells) if item.op == "load" else item.args

    def is_needed(effect: Effect) -> bool:
        cells = None if effect.place is None else effect.place.detail.cells
        return cells is None or cells in live or cells.slot is not None

    def sweep(statements: list[Statement]) -> list[Statement]:
        for statement in statements:
            if isinstance(statement, Nest):
                statement.effects = list(filter(is_needed, statement.effects))
            for inner in bodies_of(statement):
                sweep(inner)
        statements[:] = [s for s in statements if not isinstance(s, Nest) or s.effects]
        return statements

    return sweep(body)
