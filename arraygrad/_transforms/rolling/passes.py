"""Tracing a loop's body once for each path through its branches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from arraygrad._array.handle import Handle, resolve
from arraygrad._core.mode import changed_mode
from arraygrad._core.value import Value
from arraygrad._devices.lengths import on_open_length
from arraygrad._errors import CannotCompileError
from arraygrad._follow import attributes
from arraygrad._follow.lifting import lifted
from arraygrad._follow.loop_code import LeavesOddly, Raises
from arraygrad._follow.tally import Tally
from arraygrad._graph.graph import Node
from arraygrad._graph.tracing import GraphLevel, Traced
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import result_value
from arraygrad._transforms.jit.liberties import Retrace, is_own_fault
from arraygrad._transforms.jit.trace import Trace
from arraygrad._transforms.rolling.state import CannotRoll, Held, Kind

#: Each path is traced and compiled.
MAX_PATHS = 32
#: No loop lives to take this many, so simple arithmetic on its counter cannot overflow.
_MAX_STEPS = 2**42


class Decision(NamedTuple):
    #: How many nodes came before it.
    position: int
    condition: Node
    answer: bool


class Leaf(NamedTuple):
    """Something that a step left. `thing` is a stand-in, or was there before the step."""

    thing: Any
    kind: Kind | None
    node: Node | None
    #: What has its memory: the key of an input, or else the identity of a new array.
    root: Hashable


class Tree(NamedTuple):
    leaves: list[Leaf]
    structure: trees.Structure

    def rebuilt(self) -> Any:
        return self.structure.unflatten([leaf.thing for leaf in self.leaves])


@dataclass
class Pass:
    """One path. Inputs have keys: a carry its position, and a captured array ``("id", n)``."""

    nodes: Sequence[Node]
    decisions: list[Decision]
    keys: dict[Node, Hashable]
    sources: dict[Hashable, Any]
    #: How the step ended. None if it raised.
    exit: int | None = None
    #: What it left in each place that is carried or that it stored to.
    stored: dict[Hashable, tuple[Held, Tree]] = field(default_factory=dict)
    appended: dict[int, tuple[list[Any], list[Tree]]] = field(default_factory=dict)
    #: The new contents of inputs that it wrote to.
    written: dict[Hashable, Node] = field(default_factory=dict)
    frozen: set[Hashable] = field(default_factory=set)


class StepTrace(Trace):
    """It gives each branch the next of `answers`, and then True."""

    decides_freely = False

    def __init__(self, answers: Sequence[bool], merged: Collection[int]) -> None:
        super().__init__(merged=merged, is_step=True)
        self._answers = answers
        self._decisions: list[Decision] = []

    def decide(self, value: Traced, purpose: str) -> Any:
        if not value.dynamic and (value.dtype.kind != "b" or self._is_fixed(value)):
            return super().decide(value, purpose)
        if value.dtype.kind != "b":
            self.refuse_value(purpose)
        asked = len(self._decisions)
        if asked >= MAX_PATHS:
            self.refuse(f"a step takes over {MAX_PATHS} branches")
        answer = self._answers[asked] if asked < len(self._answers) else True
        self._decisions.append(Decision(len(self.nodes), value.node, answer))
        self.note_branch()
        return answer

    def require(self, condition: Traced) -> None:
        GraphLevel.require(self, condition)

    def shown(self, value: Traced) -> Value:
        return GraphLevel.shown(self, value)

    def ask(self, name: str, question: Callable[..., Any], values: Sequence[Value]) -> Any:
        return GraphLevel.ask(self, name, question, values)

    def _key(self, position: int) -> Hashable:
        return position if position < self._count else ("id", id(self._inputs[position].source))

    def _leaf(self, thing: Any) -> Leaf:
        if type(thing) is Tally or (kind := Kind.of(thing)) is None:
            return Leaf(thing, None, None, None)
        node, root = self.lift(result_value(thing)).node, None
        if not kind.is_scalar:
            array = lifted(thing) if not isinstance(thing, Handle) else thing
            handle = resolve(array)[0] if isinstance(array, Handle) else thing
            position = self.position_of_input(handle)
            root = ("new", id(handle)) if position is None else self._key(position)
        return Leaf(thing, kind, node, root)

    def _tree(self, thing: Any) -> Tree:
        self.reads.hand_over(thing, with_attributes=False)
        leaves, structure = trees.flatten(thing)
        return Tree(list(map(self._leaf, leaves)), structure)

    def _outcome(self, found: Pass, carried: Collection[Held]) -> None:
        stores = self.reads.stores
        places = {held.key: (held.owner, held.place, held.label) for held in carried}
        try:
            places |= {(id(p[0]), p[1]): p for p in stores.places(self.reads.tails)}
        except ValueError as error:
            raise CannotRoll(error) from None
        trees_left = {
            key: self._tree(place.get(owner)) for key, (owner, place, _) in places.items()
        }
        for container, length in stores.appended():
            self.reads.pending.fill(container)
            found.appended[id(container)] = container, list(map(self._tree, container[length:]))
        self._check_factorisations([])
        for position, entry in enumerate(self._inputs):
            if entry.untracked_write:
                raise CannotRoll("it writes under no_grad")
            if entry.is_written:
                found.written[self._key(position)] = self.lift(result_value(entry.stand_in)).node
        found.stored = {key: (places[key], tree) for key, tree in trees_left.items()}  # type: ignore[misc]

    def _step(self, step: Callable[[Any], int], counter: Any) -> int | None:
        try:
            return step(counter)
        except Raises:
            return None
        except LeavesOddly:
            raise CannotRoll("it is left from within an inner loop or a with block") from None
        except CannotCompileError:
            raise
        except Exception as error:
            # Where one side of a branch raises, eager mode will say what follows.
            if is_own_fault(error) or not self._decisions or self.failure is not None:
                raise
            return None
        finally:
            while self.reads.entered:
                attributes.special(self.reads.entered.pop(), "__exit__")(None, None, None)

    def trace_step(
        self, step: Callable[[Any], int], counter: Kind, carried: Collection[Held], roots: Any
    ) -> Pass:
        """Trace ``step(counter)``, with stand-ins for what is carried, and take its stores back."""
        kinds = [counter, *(kind for held in carried for kind in held.kinds.values())]
        self._count = len(kinds)
        before = [held.place.get(held.owner) for held in carried]
        found = Pass(self.nodes, self._decisions, {}, {})
        token = on_open_length.set(self.take_back)
        try:
            with self, changed_mode(trace=self, suspended_rank=0):
                stand_ins = iter([self.new_carry(*kind) for kind in kinds])
                first = next(stand_ins)
                self.inputs[0].params["below"] = _MAX_STEPS
                for held in carried:
                    held.place.put(
                        held.owner, held.with_leaves([next(stand_ins) for _ in held.kinds])
                    )
                    self.reads.hidden.add(held.key)
                for thing in roots:
                    self.reads.add_fixed(thing)
                found.exit = self._step(step, first)
                if found.exit is not None:
                    self._outcome(found, carried)
        finally:
            on_open_length.reset(token)
            self.reads.stores.undo()
            for held, value in zip(carried, before):
                held.place.put(held.owner, value)
        found.keys = {node: self._key(k) for k, node in enumerate(self.inputs)}
        found.sources = {
            self._key(k): e.source for k, e in enumerate(self._inputs) if k >= self._count
        }
        found.frozen = {found.keys[node] for node in self._frozen}
        return found


def all_passes(merged: Collection[int], *arguments: Any) -> Iterator[Pass]:
    """A pass for each path, as `StepTrace.trace_step` gives it."""
    waiting: list[list[bool]] = [[]]
    for _ in range(MAX_PATHS + 1):
        if not waiting:
            return
        trace = StepTrace(waiting[-1], merged)
        try:
            found = trace.trace_step(*arguments)
        except Retrace as retrace:
            if retrace.trace is not trace:
                raise
            raise CannotRoll(retrace.reason) from None
        except CannotCompileError as error:
            raise CannotRoll(error.obstacle) from None
        except CannotRoll:
            raise
        except Exception as error:
            raise CannotRoll(f"tracing a step raised {error!r}") from None
        given, answers = waiting.pop(), [decision.answer for decision in found.decisions]
        waiting += [[*answers[:k], False] for k in range(len(given), len(answers))]
        yield found
    raise CannotRoll(f"its branches take over {MAX_PATHS} paths")
