"""The loop that stands for the traced paths of a body, and what becomes of its results."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from arraygrad._api._arguments import as_array
from arraygrad._array.array import wrap
from arraygrad._array.conditions import decide
from arraygrad._array.operands import array_operand
from arraygrad._array.writes import write
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow.loop_code import AGAIN
from arraygrad._follow.places import Item
from arraygrad._follow.rows import Rows
from arraygrad._follow.tally import Tally
from arraygrad._graph.arithmetic import constant_difference
from arraygrad._graph.graph import Graph, Node, ancestry
from arraygrad._ops.fitting import full
from arraygrad._ops.windows import write_window
from arraygrad._transforms.loops.control import run_loop
from arraygrad._transforms.loops.draws import can_draw_ahead
from arraygrad._transforms.rolling.merging import Known, merged_graph
from arraygrad._transforms.rolling.passes import Leaf, Pass, Tree
from arraygrad._transforms.rolling.state import CannotRoll, Held, Kind, Unsettled, is_unchanged

COUNTER = Kind((), np.dtype(np.int64), CPU, True, True)
_FLAG = Kind((), np.dtype(bool), CPU, False, True)


def _constant(fill: Any, kind: Kind = COUNTER) -> Value:
    return full(kind.shape, fill, kind.dtype, kind.device)


class _Collected:
    """A list that the steps append to."""

    def __init__(self, container: list[Any], paths: Sequence[Pass]) -> None:
        self.container = container
        items = [tree for path in paths for tree in self.items(path)]
        self.template = first = items[0]
        self.kinds: dict[int, Kind] = {k: x.kind for k, x in enumerate(first.leaves) if x.kind}
        for tree in items:
            is_alike = tree.structure == first.structure
            for k, (a, b) in enumerate(zip(first.leaves, tree.leaves)):
                if k in self.kinds:
                    kind = self.kinds[k].joined(b.kind)
                    self.kinds[k], is_alike = kind or self.kinds[k], is_alike and kind is not None
                else:
                    is_alike = is_alike and is_unchanged(a.thing, b.thing) and _is_inert(a.thing)
            if not is_alike:
                raise Unsettled("it appends items that are not all numbers or arrays of one shape")
        #: Whether each step appends one item, so that the loop itself can stack them.
        self.is_regular = all(len(self.items(path)) == 1 for path in paths)

    def items(self, path: Pass) -> list[Tree]:
        return path.appended.get(id(self.container), (None, []))[1]

    def rows(self, length: int, stacks: Sequence[Value]) -> Rows:
        def build(made: list[Any]) -> Any:
            given, leaves = dict(zip(self.kinds, made)), self.template.leaves
            things = [given.get(k, leaf.thing) for k, leaf in enumerate(leaves)]
            return self.template.structure.unflatten(things)

        is_row = self.template.structure.is_leaf() and bool(self.kinds)
        numbers = [kind.is_number for kind in self.kinds.values()]
        arrays = list(map(wrap, stacks))
        return Rows(len(self.container), length, arrays, numbers, None if is_row else build)


def _is_inert(thing: Any) -> bool:
    return type(thing) in (str, bytes) or current_trace().reads.is_known(thing)


class Plan:
    """Making one raises `CannotRoll` if values cannot stand for the arrays that the steps hand on.

    The loop's carries have keys: 0 for the counter and then the positions of the carried leaves,
    those of the captured arrays that are written, "go", "exit", and those for lists.
    """

    def __init__(self, paths: list[Pass], carried: list[Held], count: Any, taken: int) -> None:
        self._paths, self._carried, self.count = paths, carried, count
        self._ended = [path for path in paths if path.exit is not None]
        self.exits = [path for path in self._ended if path.exit != AGAIN]
        self._leaves = [(held, k) for held in carried for k in held.kinds]
        self._sources = {key: source for path in paths for key, source in path.sources.items()}
        self._written = list(dict.fromkeys(key for path in self._ended for key in path.written))
        lists = {
            key: found[0] for p in self._ended for key, found in p.appended.items() if found[1]
        }
        self._lists = [_Collected(container, self._ended) for container in lists.values()]
        self._is_plain = type(count) is int and not self.exits
        self._check_memory(taken)
        self._check_effects()

    def _after(self, path: Pass, position: int) -> Leaf:
        held, k = self._leaves[position - 1]
        return path.stored[held.key][1].leaves[k]

    def _check_memory(self, taken: int) -> None:
        """A carry is a value, so no write may have to show through another name."""
        positions = range(1, len(self._leaves) + 1)
        if any(key in path.frozen for path in self._paths for key in self._written):
            raise CannotRoll("Python needs the contents of an array that it writes to")
        for path in self._ended:
            items = [x for c in self._lists for tree in c.items(path) for x in tree.leaves]
            handed_on = [self._after(path, position) for position in positions]
            roots = [leaf.root for leaf in (*handed_on, *items)]
            if any(root in self._written and root in self._sources for root in roots):
                raise CannotRoll("it keeps an array, or a view of one, that it goes on writing to")
            for position in set(positions) & set(self._written):
                root = roots[position - 1]
                if type(self._leaves[position - 1][0].place) is Item or not (
                    type(root) is tuple and root[0] == "new" and roots.count(root) == 1
                ):
                    raise CannotRoll("it writes to an array that it also keeps under another name")
                if not taken:
                    raise Unsettled("it writes to the array that it starts from")
        initial = (held.leaves[k] for held, k in self._leaves if not held.kinds[k].is_scalar)
        written = [self._sources[key] for key in self._written if key in self._sources]
        if any(current_trace().share_memory(a, b) for a in initial for b in written):
            raise Unsettled("it starts from an array that it writes to under another name")

    def _check_effects(self) -> None:
        nodes = [node for path in self._ended for node in path.nodes if node.is_impure]
        is_straight = self._is_plain and len(self._ended) == 1
        if nodes and not (is_straight and can_draw_ahead(Graph([], self._ended[0].nodes, []))):
            raise CannotRoll("it draws random numbers in steps that depend on values")
        if not is_straight and self._tallies():
            raise CannotRoll("it counts steps that depend on values")
        if not current_trace().decides_freely and not all(map(self._is_stacked, self._lists)):
            raise CannotRoll("the number of items that it appends depends on values")

    def _tallies(self) -> list[tuple[Held, Tally]]:
        found = (pair for path in self._ended for pair in path.stored.values())
        pairs = ((held, tree.leaves[0].thing) for held, tree in found if len(tree.leaves) == 1)
        return [(held, thing) for held, thing in pairs if type(thing) is Tally]

    def _is_stacked(self, collected: _Collected) -> bool:
        return self._is_plain and collected.is_regular

    def _finish(self, path: Pass, value_of: Callable[[Node], Value], known: Known) -> list[Value]:
        """The next carries, and then the rows to stack."""

        def value(leaf: Leaf, kind: Kind) -> Value:
            assert leaf.node is not None
            return kind.value(value_of(leaf.node))

        new: Known = {key: value_of(node) for key, node in path.written.items()}
        for position, (held, k) in enumerate(self._leaves, 1):
            new[position] = value(self._after(path, position), held.kinds[k])
        new[0] = known[0] + 1
        if path.exit != AGAIN:
            number = next(k for k, other in enumerate(self.exits) if other is path)
            new |= {"go": _constant(False, _FLAG), "exit": _constant(number)}
        rows: list[Value] = []
        for n, collected in enumerate(self._lists):
            for tree in collected.items(path):
                values = {k: value(tree.leaves[k], kind) for k, kind in collected.kinds.items()}
                if self._is_stacked(collected):
                    rows += values.values()
                    continue
                used: Any = new.get(("used", n), known["used", n])
                for k, row in values.items():
                    if (key := ("rows", n, k)) in known:
                        new[key] = write_window((known | new)[key], [used], row)
                new["used", n] = used + 1
        now = known | new
        return [*(now[key] for key in self._order), *rows]

    def _looped(self, constants: Known, carries: Known, wanted: Any = None) -> tuple[Known, Any]:
        """The last carries and the stacks. With `wanted`, only what those carries need is run."""
        self._order = list(carries)
        body = merged_graph(self._paths, constants | carries, self._finish)
        if wanted is not None:
            body, constants, carries = _reduced(body, constants, carries, wanted)
        is_fixed = type(self.count) is int
        count = None if is_fixed or self.count is None else array_operand(self.count)
        results = run_loop(
            body, list(constants.values()), list(carries.values()), count=count,
            length=self.count if is_fixed else None, conditional=bool(self.exits),
        )  # fmt: skip
        return dict(zip(carries, results)), iter(results[len(carries) :])

    def _inputs(self) -> tuple[Known, Known]:
        reads = current_trace().reads
        carries: Known = (
            {"go": _constant(True, _FLAG), "exit": _constant(AGAIN)} if self.exits else {}
        )
        carries[0] = _constant(0)
        for held in self._carried:
            reads.read_place(held.owner, held.place)
        for position, (held, k) in enumerate(self._leaves, 1):
            carries[position] = held.kinds[k].value(held.leaves[k])
        captured = {key: array_operand(source) for key, source in self._sources.items()}
        carries |= {key: captured.pop(key) for key in self._written if key in captured}
        for n, collected in enumerate(self._lists):
            carries |= {} if self._is_stacked(collected) else {("used", n): _constant(0)}
        return captured, carries

    def run(self, site: Hashable, is_break: Callable[[int], bool]) -> int:
        """Add the loop to the running trace. Gives the exit that it takes, or `AGAIN`."""
        constants, carries = self._inputs()
        counted = [key for key in carries if type(key) is tuple and key[0] == "used"]
        # A first loop only counts the items, which has to be known to make room for them.
        totals = self._looped(constants, carries, counted)[0] if counted else {}
        lengths = {n: decide(totals[_, n], "the length of a list") for _, n in counted}
        for n, length in lengths.items():
            for k, kind in self._lists[n].kinds.items():
                carries["rows", n, k] = _constant(0, kind._replace(shape=(length + 1, *kind.shape)))
        last, stacks = self._looped(constants, carries)
        for key in self._written:
            if key in self._sources:
                write(as_array(self._sources[key]), last[key])
        self._store(last, site)
        for n, collected in enumerate(self._lists):
            found = [
                array_operand(wrap(last["rows", n, k])[:-1]) if n in lengths else next(stacks)
                for k in collected.kinds
            ]
            rows = collected.rows(lengths.get(n, self.count), found)
            current_trace().reads.append_rows(collected.container, rows)
        return self._exit(last, is_break)

    def _closed_form(self, position: int) -> int | None:
        """The last value of a Python integer to which each step adds the same."""
        held, k = self._leaves[position - 1]
        if not self._is_plain or type(held.leaves[k]) is not int or held.kinds[k] != COUNTER:
            return None
        inputs = [next(n for n, key in p.keys.items() if key == position) for p in self._ended]
        nodes = (self._after(path, position).node for path in self._ended)
        changes = set(map(constant_difference, nodes, inputs))
        return (
            None
            if len(changes) > 1 or None in changes
            else held.leaves[k] + changes.pop() * self.count
        )

    def _store(self, last: Known, site: Hashable) -> None:
        trace = current_trace()
        made: dict[Any, Any] = {}
        for position, (held, k) in enumerate(self._leaves, 1):
            after = [self._after(path, position) for path in self._ended]
            twins = (
                p
                for p in made
                if all(self._after(q, p).thing is x.thing for q, x in zip(self._ended, after))
            )
            if not held.kinds[k].is_scalar and (twin := next(twins, None)) is not None:
                made[position] = made[twin]
            elif (total := self._closed_form(position)) is not None:
                made[position] = total
            else:
                made[position] = held.kinds[k].leaf(last[position])
        for path in self._ended:  # These would share memory in Python, and do not in the graph.
            sharing: dict[Hashable, list[Any]] = {key: [x] for key, x in self._sources.items()}
            for position, thing in made.items():
                sharing.setdefault(self._after(path, position).root, []).append(thing)
            for root, things in sharing.items():
                if root is not None and len(set(map(id, things))) > 1:
                    trace.forbid_writes(things, site)
        leaves = iter(made.values())
        for held in self._carried:
            value = held.with_leaves([next(leaves) for _ in held.kinds])
            if not (type(held.place) is Item and held.place.key < 0):  # The rows bring that.
                trace.reads.store(held.owner, held.place, value)
        for held, tally in self._tallies():
            before = trace.reads.read_place(held.owner, held.place)
            step = tally.value - getattr(before, "value", before)
            trace.reads.store(held.owner, held.place, before + step * self.count)

    def _exit(self, last: Known, is_break: Callable[[int], bool]) -> int:
        carried = {held.key for held in self._carried}
        outcomes = []
        for path in self.exits:
            left = [pair for key, pair in path.stored.items() if key not in carried]
            changes = [(h, t) for h, t in left if not _is_same_tree(h, t)]
            assert path.exit is not None
            outcomes.append((AGAIN if is_break(path.exit) else path.exit, changes))
        # Without a count the loop ends only by an exit, so the last needs no test.
        usual = outcomes[-1] if self.count is None and outcomes else (AGAIN, [])
        for number, outcome in enumerate(outcomes):
            is_usual = outcome is usual or (outcome[0] == usual[0] and not outcome[1] + usual[1])
            if not is_usual and decide(last["exit"] == number, "how a loop ends"):
                usual = outcome
                break
        for held, tree in usual[1]:
            current_trace().reads.store(held.owner, held.place, tree.rebuilt())
        return usual[0]


def _is_same_tree(held: Held, tree: Tree) -> bool:
    things = (leaf.thing for leaf in tree.leaves)
    return tree.structure == held.structure and all(map(is_unchanged, held.leaves, things))


def _reduced(body: Graph, constants: Known, carries: Known, wanted: Any) -> Any:
    """The part of a loop that the carries `wanted` depend on, with its constants and carries."""
    inputs, outputs = (
        dict(zip([*constants, *carries], body.inputs)),
        dict(zip(carries, body.outputs)),
    )
    needed = {*wanted, *carries.keys() & {"go"}}
    while True:
        nodes = set(ancestry(outputs[key] for key in needed if key in outputs))
        if (found := {key for key, node in inputs.items() if node in nodes}) <= needed:
            break
        needed |= found
    constants, carries = ({k: v for k, v in d.items() if k in needed} for d in (constants, carries))
    kept = [node for node in body.nodes if node in nodes]
    graph = Graph([inputs[k] for k in (*constants, *carries)], kept, [outputs[k] for k in carries])
    return graph, constants, carries
