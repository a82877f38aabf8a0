"""Rolling the remaining steps of one loop, and leaving Python's state as they would."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from arraygrad._core.mode import current_trace
from arraygrad._devices.numpy_backend import memory_owner
from arraygrad._follow import callees
from arraygrad._follow.kinds import ATOMS, MISSING
from arraygrad._follow.loop_code import AGAIN, Loop
from arraygrad._follow.places import Place
from arraygrad._follow.reads import current_reads
from arraygrad._follow.sequences import Steps
from arraygrad._follow.tally import Tally
from arraygrad._transforms.jit import aliasing
from arraygrad._transforms.jit.trace import source_value
from arraygrad._transforms.rolling.passes import Pass, Tree, all_passes
from arraygrad._transforms.rolling.plan import COUNTER, Plan
from arraygrad._transforms.rolling.state import CannotRoll, Held

#: Each round traces all paths, and finds more that has to be carried.
_MAX_ROUNDS = 6
#: How many steps it may take for buffers that are swapped to be back in their places.
_MAX_PERIOD = 6


class Roller:
    def __init__(
        self,
        loop: Loop,
        steps: Steps | None,
        collected: list[Any] | None,
        cells: tuple[Any, ...],
        frame: FrameType,
        steps_taken: int,
    ) -> None:
        self._loop, self._steps, self._collected = loop, steps, collected
        self._steps_taken = steps_taken
        self._body = FunctionType(loop.body, frame.f_globals, None, None, cells)
        found = frame.f_locals
        self._variables = {name: found.get(name, MISSING) for name in loop.names}
        self._carried: dict[Hashable, Held] = {}
        self._merged: set[int] = set()
        #: How many of Python's steps make one of the rolled loop.
        self._period = 1

    def _step(self, counter: Any) -> int:
        loop, variables, reads = self._loop, self._variables, current_reads()
        assert reads is not None
        if self._collected is not None:
            reads.appending(self._collected)
        for phase in range(self._period):
            item = None
            if self._steps is not None:
                offset = self._steps.position + phase
                taken = counter if self._period == 1 else counter * self._period
                item = self._steps.item(taken + offset if offset else taken)
            for name in loop.inputs:
                reads.read(variables, Place(name, True))
            exit, *values = callees.twin(self._body)(*variables.values(), item, self._collected)
            for name, value in zip(loop.outputs, values):
                if value is not variables[name]:
                    reads.storing(variables, Place(name, True))
                    variables[name] = value
            if exit != AGAIN:
                return exit
        return AGAIN

    def _passes(self) -> list[Pass]:
        sources = () if self._steps is None else self._steps.sources
        roots = [self._body, self._variables, self._collected, *sources]
        carried = [held for held in self._carried.values() if held.kinds]
        paths = [*all_passes(self._merged, self._step, COUNTER, carried, roots)]
        if all(path.exit != AGAIN for path in paths):
            raise CannotRoll("it never takes a second step")
        for path in paths:
            for key, (place, tree) in path.stored.items():
                path.stored[key] = self._carried.get(key) or Held.at(*place), tree  # type: ignore[misc]
            owners = [*(held.owner for held, _ in path.stored.values()), *path.appended.values()]
            changed = {id(owner[0] if type(owner) is tuple else owner) for owner in owners}
            if not changed.isdisjoint(map(id, sources)):
                raise CannotRoll("it changes the list that it iterates over")
        return paths

    def _merges_aliases(self, paths: Sequence[Pass]) -> bool:
        """Whether memory that is written under one name and read under another is now one input."""
        sources = {key: source for path in paths for key, source in path.sources.items()}
        written = [k for k, key in enumerate(sources) if any(key in p.written for p in paths)]
        raws = [x if type(x) is np.ndarray else source_value(x) for x in sources.values()]
        aliased = aliasing.written_aliases(written, list(sources.values()), raws)
        owners = {id(memory_owner(raws[k])) for k in aliased}
        if aliased and owners <= self._merged:
            raise CannotRoll("it writes to memory that it also reaches by another name")
        self._merged |= owners
        return bool(aliased)

    def _swaps_buffers(self, paths: Sequence[Pass]) -> bool:
        """Whether steps write to arrays that they also move among their places."""
        for path in paths:
            stored = path.stored.values() if path.exit == AGAIN else ()
            moves = [
                (old, new)
                for held, tree in stored
                if tree.structure == held.structure
                for old, new in zip(held.leaves, tree.leaves)
                if new.root is not None and old is not new.thing
            ]
            before = {id(old) for old, _ in moves}
            if any(id(new.thing) in before and new.root in path.written for _, new in moves):
                return True
        return False

    def _is_left_as_it_stands(self, path: Pass, held: Held, tree: Tree) -> bool:
        """Whether the last step stores something that needs no graph: a flag, or a swap."""
        return (
            path.exit != AGAIN
            and not self._carried.get(held.key, held).kinds
            and all(
                type(x.thing) in ATOMS or (x.root in path.sources and self._is_old(x.thing))
                for x in tree.leaves
            )
        )

    def _is_old(self, thing: Any) -> bool:
        return id(thing) in self._old

    def _carries_more(self, paths: Sequence[Pass]) -> bool:
        self._old = {id(x) for p in paths for held, _ in p.stored.values() for x in held.leaves}
        is_more = False
        for path in sorted(paths, key=lambda path: path.exit != AGAIN):
            for key, (held, tree) in path.stored.items():
                things = [leaf.thing for leaf in tree.leaves]
                is_tally = type(things[0] if len(things) == 1 else None) is Tally
                if not is_tally and not self._is_left_as_it_stands(path, held, tree):
                    held = self._carried.setdefault(key, held)
                    is_more = held.widen(things, tree.structure) or is_more
        return is_more

    def planned(self) -> Plan:
        """How to roll the loop. Nothing has been changed if this raises `CannotRoll`."""
        for _ in range(_MAX_ROUNDS + _MAX_PERIOD):
            paths = self._passes()
            if not self._carried and self._swaps_buffers(paths):
                self._period += 1
                if self._period > _MAX_PERIOD:
                    raise CannotRoll("it writes to arrays that it also moves between variables")
            elif not self._merges_aliases(paths) and not self._carries_more(paths):
                carried = [held for held in self._carried.values() if held.kinds]
                return Plan(paths, carried, self._count(), self._steps_taken)
        raise CannotRoll("its state does not settle")

    def _count(self) -> Any:
        if self._steps is None:
            return None
        left = (
            self._steps.count() - self._steps.position
            if self._steps.position
            else self._steps.count()
        )
        return left if self._period == 1 else left // self._period

    def run(self, plan: Plan, site: Hashable) -> tuple[Any, ...]:
        """The loop's variables, and then the exit that it takes, or `AGAIN` for its head."""
        exit = plan.run(site, self._loop.is_break if self._period == 1 else lambda exit: False)
        if self._steps is not None and exit == AGAIN:
            if self._period == 1:
                self._steps.when_spent = _once(current_trace(), site, is_sure=not plan.exits)
            elif type(plan.count) is int:
                self._steps.position += plan.count * self._period
            else:
                current_trace().take_back()
        elif self._steps is not None:
            self._steps.when_spent = current_trace().take_back_or_refuse
        return (*(self._variables[name] for name in self._loop.outputs), exit)


def _once(trace: Any, site: Hashable, *, is_sure: bool) -> Callable[[], None]:
    """For an iterator that its loop may have left early: only that loop may find it empty."""
    requests: list[None] = []

    def note_request() -> None:
        if requests and not is_sure:
            trace.take_back(site)
        requests.append(None)

    return note_request
