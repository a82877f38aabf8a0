"""The loops in a function's bytecode, and the body of each as a function of its own."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import CodeType
from typing import Any

from bytecode import Bytecode, CellVar, FreeVar, Instr, Label, TryBegin, TryEnd

_VERSION = sys.version_info[:2]
_SEE_LOCALS = frozenset({"locals", "vars", "eval", "exec", "_getframe", "currentframe"})
_NO_BODY_HAS = frozenset({"YIELD_VALUE", "SEND", "MAKE_CELL"})
_ADD_TO_DEPTH = frozenset({"LIST_APPEND", "SET_ADD", "MAP_ADD"})
_TIDYING = frozenset({"POP_TOP", "END_FOR", "POP_ITER", "NOP", "NOT_TAKEN"})
#: How a body ends, unless by the number of an exit.
AGAIN = -1


class Raises(Exception):
    """The body has left its loop for code that always raises."""


class LeavesOddly(Exception):
    """The body has left its loop from within an inner loop or a ``with`` block."""


def _locals_in(instr: Instr) -> Iterator[tuple[str, bool]]:
    """The local variables that an instruction uses, each with whether it sets that."""
    if "FAST" in instr.name:
        verbs = [word for word in instr.name.split("_") if word in ("LOAD", "STORE", "DELETE")]
        names = instr.arg if type(instr.arg) is tuple else (instr.arg,)
        yield from ((n, verb == "STORE") for n, verb in zip(names, verbs) if type(n) is str)


class Flow:
    """Where each instruction leads. Positions are those in `items`."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        #: The instruction that each label stands before.
        self.at: dict[Label, int] = {}
        self.handlers: dict[int, Label | None] = {}
        self.following: dict[int, int] = {}
        waiting, handler, last = [], None, -1
        for position, item in enumerate(items):
            if type(item) is Label:
                waiting.append(item)
            elif type(item) in (TryBegin, TryEnd):
                handler = item.target if type(item) is TryBegin else None
            elif type(item) is Instr:
                self.at.update(dict.fromkeys(waiting, position))
                self.handlers[position], self.following[last] = handler, position
                waiting, last = [], position
        self.sources: dict[int, list[int]] = {}
        #: The depth of the stack before each instruction that runs without an exception.
        self.depths = {self.following[-1]: 0}
        for position in (todo := [self.following[-1]]):
            for target, jumps in self.edges(position):
                self.sources.setdefault(target, []).append(position)
                if target not in self.depths:
                    effect = items[position].stack_effect(jump=jumps)
                    self.depths[target] = self.depths[position] + effect
                    todo.append(target)

    def edges(self, position: int) -> Iterator[tuple[int, bool]]:
        instr = self.items[position]
        if instr.has_jump():
            yield self.at[instr.arg], True
        if not instr.is_final() and position in self.following:
            yield self.following[position], False

    def reachable(self, starts: Iterable[int], step: Any, stop: int = -1) -> set[int]:
        found = set(todo := list(starts))
        for position in todo:
            new = [] if position == stop else [p for p in step(position) if p not in found]
            found.update(new)
            todo += new
        return found

    def targets(self, position: int) -> list[int]:
        return [target for target, _ in self.edges(position)]

    def always_raises(self, start: int) -> bool:
        reached = self.reachable([start], self.targets)
        ends = ("RETURN", "JUMP_BACKWARD", "POP_JUMP_BACKWARD")
        return not any(self.items[position].name.startswith(ends) for position in reached)

    def after_tidying(self, position: int) -> int:
        """Where control comes to, past jumps and instructions that only drop an iterator."""
        for _ in range(8):
            instr = self.items[position]
            if instr.name in _TIDYING or instr.is_uncond_jump():
                position = self.targets(position)[0]
        return position

    @cached_property
    def live(self) -> dict[int, frozenset[str]]:
        """Before each instruction, the variables whose present value may still be read."""
        live = dict.fromkeys(self.handlers, frozenset[str]())
        is_settled = False
        while not is_settled:
            is_settled = True
            for position, handler in reversed(self.handlers.items()):
                names = frozenset[str]().union(*(live[t] for t in self.targets(position)))
                for name, is_set in reversed(list(_locals_in(self.items[position]))):
                    names = names - {name} if is_set else names | {name}
                names |= live[self.at[handler]] if handler is not None else frozenset()
                is_settled = is_settled and names == live[position]
                live[position] = names
        return live


class Loop:
    """`members` are the instructions from which control can come back to the one at `head`."""

    def __init__(self, code: CodeType, flow: Flow, head: int, members: set[int]) -> None:
        self._flow, self.head, self.members = flow, head, members
        self._name, self._first = code.co_name, code.co_varnames[: min(code.co_argcount, 1)]
        instrs = [flow.items[position] for position in sorted(members)]
        self.is_for = instrs[0].name == "FOR_ITER" and min(members) == head
        lines = [instr.lineno for instr in instrs if instr.lineno is not None]
        self.file, self.lines = code.co_filename, range(min(lines), max(lines) + 1)
        leaving = {t for p in members for t in flow.targets(p) if t not in members}
        self._end = flow.targets(head)[0] if self.is_for else None
        #: Where the function goes on after the body has left the loop.
        self.exits = [target for target in sorted(leaving) if self._is_plain_exit(target)]
        used = [use for instr in instrs for use in _locals_in(instr)]
        #: The variables that the body takes, and those that it may read before it sets them.
        self.names = list(dict.fromkeys([*self._first, *(name for name, _ in used)]))
        self.inputs = [name for name in self.names if name in flow.live[head]]
        needed = flow.live[head].union(*(flow.live[target] for target in self.exits))
        #: The variables that it gives back.
        self.outputs = sorted(needed & {name for name, is_set in used if is_set})
        cells = [i.arg for i in instrs if isinstance(i.arg, CellVar | FreeVar)]
        cells += [FreeVar("__class__")] if "__class__" in code.co_freevars else []
        self.cells = list({cell.name: cell for cell in cells}.values())
        #: For a comprehension, how far down the stack its list is. Otherwise 0.
        self.list_depth = max(0, *map(self._reach, members))
        self.has_body = _NO_BODY_HAS.isdisjoint(instr.name for instr in instrs) and not any(
            self._reach(p) > 0 and flow.items[p].name != "LIST_APPEND" for p in members
        )

    def _reach(self, position: int) -> int:
        instr, depths = self._flow.items[position], self._flow.depths
        if instr.name not in _ADD_TO_DEPTH:
            return 0
        return depths[self.head] - depths[position] + instr.arg + 1 + (instr.name == "MAP_ADD")

    def _is_plain_exit(self, target: int) -> bool:
        flow = self._flow
        return (
            target != self._end
            and flow.depths[target] == flow.depths[self.head]
            and flow.handlers[target] is flow.handlers[self.head]
            and not flow.always_raises(target)
        )

    def is_break(self, exit: int) -> bool:
        """Whether an exit leads where running out of items does."""
        after = self._flow.after_tidying
        return self._end is not None and after(self.exits[exit]) == after(self._end)

    def _ending(self, target: int) -> list[Instr]:
        if target != self.head and target not in self.exits:
            kind: Any = Raises if self._flow.always_raises(target) else LeavesOddly
            return [Instr("LOAD_CONST", kind), Instr("RAISE_VARARGS", 1)]
        load = "LOAD_FAST" if _VERSION == (3, 11) else "LOAD_FAST_CHECK"
        return [
            *(Instr("POP_TOP") for _ in range(max(self.list_depth, self.is_for))),
            Instr("LOAD_CONST", AGAIN if target == self.head else self.exits.index(target)),
            *(Instr(load, name) for name in self.outputs),
            Instr("BUILD_TUPLE", 1 + len(self.outputs)),
            Instr("RETURN_VALUE"),
        ]

    def _beginning(self) -> list[Instr]:
        begun = [Instr("COPY_FREE_VARS", len(self.cells))] if self.cells else []
        begun.append(Instr("RESUME", 0))
        # The list lies deepest, and the other slots of iterators are only filled.
        begun += [Instr("LOAD_FAST", ".list") for _ in range(max(self.list_depth, self.is_for))]
        return [*begun, Instr("LOAD_FAST", ".item")] if self.is_for else begun

    @cached_property
    def body(self) -> CodeType:
        """``(*names, item, list) -> (AGAIN or an exit, *outputs)``, without handlers."""
        flow, items = self._flow, [*self._beginning()]
        outside = {
            t: Label() for p in self.members for t in flow.targets(p) if t not in self.members
        }
        outside[self.head] = Label()
        labels = {position: Label() for position in self.members} | outside
        start = flow.following[self.head] if self.is_for else self.head
        labels[start] = labels[start] if self.is_for else Label()
        order = sorted(self.members - {self.head} if self.is_for else self.members)
        if order[:1] != [start]:
            items.append(Instr("JUMP_FORWARD", labels[start]))
        for position in order:
            instr = copy.copy(flow.items[position])
            items.append(labels[position])
            if instr.has_jump():
                target = flow.at[instr.arg]
                name = (
                    instr.name.replace("BACKWARD", "FORWARD") if target in outside else instr.name
                )
                instr = Instr(name, (labels | outside)[target], location=instr.location)
            elif type(instr.arg) is CellVar:
                instr.arg = FreeVar(instr.arg.name)
            items.append(instr)
            if not instr.is_final() and (target := flow.following[position]) in outside:
                items.append(Instr("JUMP_FORWARD", outside[target], location=instr.location))
        outside.pop(self._end, None)  # type: ignore[arg-type]
        for target, label in outside.items():
            items += [label, *self._ending(target)]
        body = Bytecode(items)
        body.name = body.qualname = self._name
        body.filename, body.first_lineno = self.file, self.lines[0]
        body.argnames, body.argcount = [*self.names, ".item", ".list"], len(self.names) + 2
        body.freevars = [cell.name for cell in self.cells]
        body.flags = inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS
        return body.to_code()


def loops_in(code: CodeType, items: list[Any]) -> tuple[Flow | None, list[Loop]]:
    """The loops that have a body."""
    is_jump_back = (type(item) is Instr and "BACKWARD" in item.name for item in items)
    is_function = code.co_flags & inspect.CO_OPTIMIZED and _SEE_LOCALS.isdisjoint(code.co_names)
    if not is_function or not any(is_jump_back):
        return None, []
    flow, loops = Flow(items), []
    for head, sources in flow.sources.items():
        if back := [position for position in sources if position >= head]:
            members = flow.reachable([head, *back], lambda p: flow.sources.get(p, ()), stop=head)
            if flow.following[-1] not in members:  # Not each jump back closes a loop.
                loops.append(Loop(code, flow, head, members))
    return flow, [loop for loop in loops if loop.has_body]
