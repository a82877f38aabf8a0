"""Turning a code object into that of its twin. All that differs between Pythons is here.

A hook is a `Site`. The twin hands it an instruction's operands by subscription, gets others back,
and then runs the original instruction on those. So the work happens in the user's frame, on the
user's line. Where speed matters, a test of the operands' classes skips the hook.
"""

import dis
import sys
from collections.abc import Iterator
from operator import call
from types import CodeType, MethodType
from typing import Any

from bytecode import Bytecode, CellVar, FreeVar, Instr, Label

from arraygrad._follow import sites
from arraygrad._follow.loop_code import Loop, loops_in

_VERSION = sys.version_info[:2]
_JUMP_IF = "POP_JUMP_FORWARD_IF" if _VERSION == (3, 11) else "POP_JUMP_IF"
#: A call's two slots hold NULL and the callee in this order, and from 3.13 on in the other.
_NULL_IS_FIRST = _VERSION < (3, 13)
_OPERATORS = [symbol for _, symbol in dis._nb_ops]  # type: ignore[attr-defined]
_COMPARISONS = {"LT": "<", "LE": "<=", "EQ": "==", "NE": "!=", "GT": ">", "GE": ">="}
_UNARY = {"UNARY_NEGATIVE": "neg", "UNARY_POSITIVE": "pos", "UNARY_INVERT": "invert"}
_CONSTANTS = frozenset({"LOAD_CONST", "LOAD_SMALL_INT"})
_GIVE_BOOLEANS = frozenset({"IS_OP", "CONTAINS_OP", "CHECK_EXC_MATCH", "UNARY_NOT"})
_ITERATE = frozenset({
    "GET_ITER", "GET_YIELD_FROM_ITER", "UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "SET_UPDATE",
})  # fmt: skip
#: With the depth of the operand whose contents the interpreter reads.
_READ_CONTENTS = {
    "DICT_MERGE": 1, "DICT_UPDATE": 1, "GET_LEN": 1, "MATCH_KEYS": 2, "MAP_ADD": 2, "SET_ADD": 1,
}  # fmt: skip
_CALLS = frozenset({"KW_NAMES", "PRECALL", "CALL", "CALL_KW", "CALL_FUNCTION_EX"})

# What is known of the first slot of a call whose arguments are being computed.
_NULL, _RESOLVED, _APPEND = "null", "resolved", "append"


def _in_loops(items: list[Any]) -> set[int]:
    """The positions that a backward jump repeats."""
    labels: dict[Label, int] = {}
    repeated: set[int] = set()
    for position, item in enumerate(items):
        if type(item) is Label:
            labels[item] = position
        elif type(item) is Instr and item.has_jump() and item.arg in labels:
            if item.name != "JUMP_BACKWARD_NO_INTERRUPT":
                repeated.update(range(labels[item.arg], position))
    return repeated


def _is_method_load(instr: Instr) -> bool:
    return instr.name == "LOAD_METHOD" or (
        instr.name in ("LOAD_ATTR", "LOAD_SUPER_ATTR") and type(instr.arg) is tuple and instr.arg[0]
    )


def _name_in(instr: Instr) -> str:
    return instr.arg[-1] if type(instr.arg) is tuple else instr.arg


def _depth_of_call(instr: Instr) -> int:
    """How deep the first slot of a call lies."""
    if instr.name == "CALL_FUNCTION_EX":
        return 4 if _VERSION >= (3, 14) else 3 + (instr.arg & 1)
    return instr.arg + (3 if instr.name == "CALL_KW" else 2)


def _with_calls(items: list[Any]) -> Iterator[tuple[Any, tuple[Instr, str | None] | None]]:
    """Each item, and where a call begins, that call with what is known of its first slot."""
    marks: dict[int, str] = {}  # By depth.
    at_label: dict[Label, dict[int, str]] = {}
    falls_through, calling = True, False
    for position, item in enumerate(items):
        found = None
        if type(item) is Label:
            marks, falls_through = marks if falls_through else at_label.get(item, {}), True
        elif type(item) is Instr:
            name = item.name
            if name in _CALLS and not calling:
                later = (i for i in items[position : position + 4] if type(i) is Instr)
                begun = next(i for i in later if i.name != "KW_NAMES")
                marks = dict(marks)
                found = begun, marks.pop(_depth_of_call(begun), None)
            calling = name in ("KW_NAMES", "PRECALL")
            if marks:
                if item.has_jump():
                    effect = item.stack_effect(jump=True)
                    at_label[item.arg] = {depth + effect: mark for depth, mark in marks.items()}
                effect = item.stack_effect(jump=False)
                marks = {depth + effect: mark for depth, mark in marks.items()}
            if _is_method_load(item):
                marks = {**marks, 2: _APPEND if _name_in(item) == "append" else _RESOLVED}
            elif _NULL_IS_FIRST and name == "PUSH_NULL":
                marks = {**marks, 1: _NULL}
            elif _NULL_IS_FIRST and name == "LOAD_GLOBAL" and item.arg[0]:
                marks = {**marks, 2: _NULL}
            falls_through = not item.is_final()
        yield item, found


class _Rewriter:
    def __init__(self, watching: bool) -> None:
        self.items: list[Any] = []
        #: Whether the twin reports all that it reads and writes, for jit.
        self._watching = watching
        #: Whether the present instruction gets the tests that skip its hook.
        self.is_hot = False
        self._location: Any = None
        #: The instruction before, unless a jump may lead here.
        self.previous = ""

    # Pieces

    def _emit(self, name: str, *arg: Any) -> None:
        self.items.append(Instr(name, *arg, location=self._location))

    def _attribute(self, name: str) -> None:
        self._emit("LOAD_ATTR", name if _VERSION == (3, 11) else (False, name))

    def _subscribe(self) -> None:
        if _VERSION >= (3, 14):
            self._emit("BINARY_OP", _OPERATORS.index("[]"))
        else:
            self._emit("BINARY_SUBSCR")

    def _push_null(self) -> None:
        """Complete the slots of a call, given the callee."""
        self._emit("PUSH_NULL")
        if _NULL_IS_FIRST:
            self._emit("SWAP", 2)

    def _test_class(self, depth: int, holder: Any, slot: str | None) -> None:
        self._emit("COPY", depth)
        self._attribute("__class__")
        self._emit("LOAD_CONST", holder)
        if slot is not None:
            self._attribute(slot)
        self._emit("IS_OP", 0)

    def _ask(self, site: sites.Site, count: int = 1) -> None:
        """Replace the top `count` operands by the site's one answer."""
        if count > 1:
            self._emit("BUILD_TUPLE", count)
        self._emit("LOAD_CONST", site)
        self._emit("SWAP", 2)
        self._subscribe()

    def _skip_if_known(self, site: sites.Site, depths: tuple[int, ...]) -> Label:
        """Jump to the label if the operands at `depths` have the classes that `site` holds."""
        hook, done = Label(), Label()
        if self.is_hot and depths:
            for depth, slot in zip(depths, ("first", "second")):
                self._test_class(depth, site, slot)
                is_last = depth == depths[-1]
                self._emit(
                    f"{_JUMP_IF}_{'TRUE' if is_last else 'FALSE'}", done if is_last else hook
                )
            self.items.append(hook)
        return done

    def _swap(self, site: sites.Site, count: int, *tested: int) -> None:
        """Replace the top `count` operands by those that `site` gives for them."""
        done = self._skip_if_known(site, tested)
        self._ask(site, count)
        if count > 1:
            self._emit("UNPACK_SEQUENCE", count)
            self._emit("SWAP", count)  # Unpacking leaves the first on top, and count is 2 or 3.
        self.items.append(done)

    def _swap_beneath(self, site: sites.Site, depth: int) -> None:
        if depth == 1:
            return self._swap(site, 1, 1)
        done = self._skip_if_known(site, (depth,))
        self._emit("COPY", depth)
        self._ask(site)
        self._emit("SWAP", depth + 1)
        self._emit("POP_TOP")
        self.items.append(done)

    def _resolve(self, depth: int) -> None:
        """Replace the callee at `depth` by what is to be called in its place."""
        site, known = sites.Callee(remembers=self.is_hot), Label()
        if self.is_hot:
            self._emit("LOAD_CONST", site)
            self._attribute("known")
            self._emit("UNPACK_SEQUENCE", 2)
            self._emit("COPY", depth + 2)
            self._emit("IS_OP", 0)
            self._emit(f"{_JUMP_IF}_TRUE", known)
            self._emit("POP_TOP")
        self._emit("LOAD_CONST", site)
        self._emit("COPY", depth + 1)
        self._subscribe()
        self.items.append(known)
        self._emit("SWAP", depth + 1)
        self._emit("POP_TOP")

    def _load_cell(self, variable: FreeVar | CellVar) -> None:
        self._emit("LOAD_CLOSURE" if _VERSION < (3, 13) else "LOAD_FAST", variable)

    # Instructions

    def before_call(self, instr: Instr, mark: str | None) -> None:
        self._location = instr.location
        depth = _depth_of_call(instr)
        if mark == _APPEND and depth == 3:
            self._swap(sites.Append(), 2, 1)
        elif mark not in (_RESOLVED, _APPEND):
            self._resolve(depth - (mark == _NULL))
        if instr.name == "CALL_FUNCTION_EX":
            self._swap_beneath(sites.Iteration(), depth - 2)

    def _method(self, instr: Instr) -> None:
        name = _name_in(instr)
        site, general, unbound, done = sites.Attribute(name), Label(), Label(), Label()
        if self.is_hot and instr.name != "LOAD_SUPER_ATTR":
            self._test_class(1, site, "second")
            self._emit(f"{_JUMP_IF}_FALSE", general)
            self.items.append(instr)
            self._emit("JUMP_FORWARD", done)
            self.items.append(general)
        self._swap(site, 1, 1)
        self._attribute(name)
        if self.is_hot:  # A bound method is a new object each time, but its function is not.
            self._test_class(1, MethodType, None)
            self._emit(f"{_JUMP_IF}_FALSE", unbound)
            self._emit("COPY", 1)
            self._attribute("__func__")
            self._resolve(1)
            self._emit("SWAP", 2)
            self._attribute("__self__")
            self._emit("JUMP_FORWARD", done)
            self.items.append(unbound)
        self._resolve(1)
        if name == "append":  # Its hook looks at the second slot, which must not be NULL.
            self._emit("LOAD_CONST", call)
            self._emit("SWAP", 2)
        else:
            self._push_null()
        self.items.append(done)

    def _super(self, instr: Instr) -> None:
        is_method, has_arguments, name = instr.arg
        self._ask(sites.Super(has_arguments), 3)
        if is_method:
            return self._method(instr)
        self._swap(sites.Attribute(name), 1)
        self._attribute(name)

    def _binary(self, symbol: str) -> None:
        tested = (2,) if self.previous in _CONSTANTS else (2, 1)
        self._swap(sites.Operator(symbol), 2, *tested)

    def _truth(self) -> None:
        if self.previous not in _GIVE_BOOLEANS and (
            self._watching or self.previous != "COMPARE_OP"
        ):
            self._swap(sites.Truth(), 1, 1)

    def _replaces(self, instr: Instr) -> bool:
        """Emit what stands for `instr`, if it does not stay as it is."""
        name = instr.name
        if name == "LOAD_SUPER_ATTR":
            self._super(instr)
        elif _is_method_load(instr):
            self._method(instr)
        elif name in ("BINARY_SLICE", "STORE_SLICE"):
            self._emit("BUILD_SLICE", 2)
            if name == "STORE_SLICE":
                self._swap(sites.StoreItem(), 3, 3, 2)
                self._emit("STORE_SUBSCR")
            else:
                self._swap(sites.Item(), 2, 2)
                self._subscribe()
        elif name in ("JUMP_IF_TRUE_OR_POP", "JUMP_IF_FALSE_OR_POP"):
            self._emit("COPY", 1)
            self._truth()
            self._emit(f"{_JUMP_IF}_{name.split('_')[2]}", instr.arg)
            self._emit("POP_TOP")
        elif self._watching and name in ("LOAD_GLOBAL", "LOAD_NAME"):
            self._emit(name, (False, instr.arg[1]) if name == "LOAD_GLOBAL" else instr.arg)
            self._ask(sites.Global(_name_in(instr), is_local=name == "LOAD_NAME"))
            if name == "LOAD_GLOBAL" and instr.arg[0]:
                self._push_null()
        elif self._watching and name == "LOAD_DEREF" and type(instr.arg) is FreeVar:
            self.items.append(instr)
            self._load_cell(instr.arg)
            self._ask(sites.Cell(instr.arg.name), 2)
        elif self._watching and name in ("IMPORT_NAME", "PUSH_EXC_INFO"):
            self.items.append(instr)
            self._ask(sites.Import() if name == "IMPORT_NAME" else sites.Caught())
        else:
            return False
        return True

    def _hook(self, instr: Instr) -> None:
        """Emit what goes before `instr`."""
        name, arg = instr.name, instr.arg
        if name == "BINARY_SUBSCR" or (name == "BINARY_OP" and _OPERATORS[arg] == "[]"):
            self._swap(sites.Item(), 2, 2)
        elif name == "BINARY_OP":
            self._binary(_OPERATORS[arg])
        elif name == "COMPARE_OP":
            self._binary(_COMPARISONS[arg.name[:2]])
        elif name == "IS_OP" and (self._watching or self.previous in _CONSTANTS):
            self._swap(sites.Identity(), 2)
        elif name == "CONTAINS_OP":
            self._swap(sites.Contains(), 2, 1)
        elif name in _UNARY or (name == "CALL_INTRINSIC_1" and arg.name.endswith("POSITIVE")):
            self._swap(sites.Unary(_UNARY.get(name, "pos")), 1, 1)
        elif name == "TO_BOOL" or (
            _NULL_IS_FIRST and (name == "UNARY_NOT" or name.endswith(("_IF_TRUE", "_IF_FALSE")))
        ):
            self._truth()
        elif name == "LOAD_ATTR":
            self._swap(sites.Attribute(_name_in(instr)), 1, 1)
        elif name == "STORE_ATTR":
            self._swap(sites.StoreAttribute(arg), 2, 2, 1)
        elif name == "DELETE_ATTR":
            self._swap(sites.DeleteAttribute(arg), 1)
        elif name == "STORE_SUBSCR":
            self._swap(sites.StoreItem(), 3, 3, 2)
        elif name == "DELETE_SUBSCR":
            self._swap(sites.DeleteItem(), 2)
        elif name == "GET_ITER" and self._watching:
            self._swap(sites.Source(), 1)
        elif name in _ITERATE:
            self._swap(sites.Iteration(), 1, 1)
        elif name == "BEFORE_WITH" or (name == "LOAD_SPECIAL" and arg < 2):
            self._swap(sites.Context(), 1)
        elif name in ("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC", "CONVERT_VALUE"):
            has_spec = name == "FORMAT_WITH_SPEC" or (name == "FORMAT_VALUE" and arg & 4)
            self._swap_beneath(sites.Text(), 2 if has_spec else 1)
        elif name == "MATCH_CLASS":
            self._swap(sites.Match(), 3)
        elif name == "STORE_GLOBAL":
            self._swap(sites.StoreGlobal(arg), 1, 1)
        elif name == "STORE_DEREF" and type(arg) is FreeVar:
            site = sites.StoreCell(arg.name)
            done = self._skip_if_known(site, (1,))
            self._load_cell(arg)
            self._ask(site, 2)
            self.items.append(done)
        elif self._watching and name in _READ_CONTENTS:
            self._swap_beneath(sites.Contents(), _READ_CONTENTS[name])
        elif self._watching and name == "IMPORT_FROM":
            self._swap(sites.ImportFrom(arg), 1)
        elif self._watching and name == "DELETE_GLOBAL":
            self._emit("LOAD_CONST", None)
            self._ask(sites.StoreGlobal(arg))
            self._emit("POP_TOP")

    def at_head(
        self, loop: Loop, instr: Instr, again: Label, exits: list[tuple[str, Label]]
    ) -> None:
        """Offer the remaining steps to the trace. If it rolls them, go on where they end."""
        self._location, site, step = instr.location, sites.Head(loop), Label()
        self._emit("LOAD_CONST", None)
        self._ask(site)
        self._emit("POP_TOP")
        self.items.append(again)
        for above, depth in enumerate((int(loop.is_for), loop.list_depth)):
            self._emit("COPY", depth + above) if depth else self._emit("LOAD_CONST", None)
        for cell in loop.cells:
            self._load_cell(cell)
        self._emit("BUILD_TUPLE", len(loop.cells))
        self._ask(site, 3)
        self._emit("COPY", 1)
        self._emit(f"{_JUMP_IF}_NONE", step)
        self._emit("UNPACK_SEQUENCE", len(loop.outputs) + 1)
        for name in loop.outputs:
            self._emit("STORE_FAST", name)
        for number, (jump, label) in enumerate(exits):
            other = Label()
            self._emit("COPY", 1)
            self._emit("LOAD_CONST", number)
            self._emit("IS_OP", 0)
            self._emit(f"{_JUMP_IF}_FALSE", other)
            self._emit("POP_TOP")
            self._emit(jump, label)
            self.items.append(other)
        self.items.append(step)
        self._emit("POP_TOP")

    def rewrite(self, instr: Instr) -> None:
        self._location = instr.location
        if not self._replaces(instr):
            self._hook(instr)
            self.items.append(instr)


def _jump_to(target: int, position: int) -> str:
    return "JUMP_FORWARD" if target > position else "JUMP_BACKWARD"


def _label_at(
    target: int, loop: Loop, heads: dict[int, tuple[Loop, Label]], exits: dict[int, Label]
) -> Label:
    """An exit may lead straight to the next step of a loop around `loop`."""
    is_next_step = target in heads and loop.head in heads[target][0].members
    return heads[target][1] if is_next_step else exits[target]


def rewritten(code: CodeType, *, watching: bool, is_hot: bool) -> CodeType:
    """The twin's code. Nested functions stay as they are, and get twins when they are called."""
    original = Bytecode.from_code(code)
    items = list(original)
    repeated = () if watching or is_hot else _in_loops(items)
    rewriter = _Rewriter(watching)
    flow, loops = loops_in(code, items) if watching else (None, [])
    heads = {loop.head: (loop, Label()) for loop in loops}
    exits = {target: Label() for loop in loops for target in loop.exits}
    for position, (item, begun) in enumerate(_with_calls(items)):
        if type(item) is not Instr:
            rewriter.items.append(item)
            rewriter.previous = ""
            continue
        rewriter.is_hot = is_hot or position in repeated
        if position in exits:
            rewriter.items.append(exits[position])
        if position in heads:
            loop, again = heads[position]
            jumps = [(_jump_to(t, position), _label_at(t, loop, heads, exits)) for t in loop.exits]
            rewriter.at_head(loop, item, again, jumps)
        if flow is not None and item.has_jump() and (head := heads.get(flow.at[item.arg])):
            if position in head[0].members:
                item = Instr(item.name, head[1], location=item.location)
        if begun is not None:
            rewriter.before_call(*begun)
        rewriter.rewrite(item)
        rewriter.previous = item.name
    original[:] = rewriter.items
    return original.to_code()
