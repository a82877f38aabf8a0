"""What a function's code does with each name, as far as its bytecode shows.

An instruction's source span lies inside the span of the expression that takes its result. That
gives the expression tree without the source text, and without a model of each Python's stack.
Whatever is not recognised counts as an arbitrary use, which is always the safe answer.
"""

import dis
import functools
import types
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

#: First line, first column, last line and last column.
Span = tuple[int, int, int, int]
#: In a path, a subscript that is no constant, or an attribute.
ANY: Any = object()

_METADATA = frozenset({"shape", "ndim", "size", "dtype", "device"})
_COLLECTORS = frozenset({"append", "extend", "add"})
_GLOBAL = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"})
_ATTRIBUTE = frozenset({"LOAD_ATTR", "LOAD_METHOD"})
_CONSTANT = frozenset({"LOAD_CONST", "LOAD_SMALL_INT"})
_VARIABLE = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")
_OUTSIDE_STORES = frozenset({"STORE_ATTR", "STORE_SUBSCR", "STORE_DEREF", "STORE_GLOBAL"})
_IGNORED = frozenset({"PUSH_NULL", "EXTENDED_ARG", "COPY", "SWAP", "NOP"})
_LOOKAHEAD = 200


class Use(NamedTuple):
    """One load of a variable or attribute, followed through subscripts to what consumes it."""

    code: types.CodeType
    line: int
    is_local: bool
    path: tuple[Any, ...]
    #: "metadata" ignores the contents, "update" only changes them, "call" calls the value, and
    #: "bind" assigns it, or each of its items, to `targets`.
    kind: Literal["metadata", "update", "call", "bind", "other"]
    #: The expression that takes the value, if known.
    consumer: Span | None = None
    targets: frozenset[str] = frozenset()

    def concerns(self, keys: Sequence[Any]) -> bool:
        """Whether this may involve the item that `keys` lead to."""
        return all(a is ANY or b is ANY or a == b for a, b in zip(self.path, keys))


class Facts(NamedTuple):
    """About a code object and those nested in it."""

    codes: frozenset[types.CodeType]
    globals: frozenset[str]
    attributes: frozenset[str]
    uses: dict[str, list[Use]]
    imports: frozenset[str]
    #: How many calls make a random generator without a seed.
    unseeded: int


def _span(positions: Any) -> Span | None:
    if positions is None or None in positions:
        return None
    line, end_line, column, end_column = positions
    return line, column, end_line, end_column


@functools.lru_cache(maxsize=256)
def spans_of(code: types.CodeType) -> list[Span | None]:
    """The span of each instruction, indexed by half its offset."""
    return list(map(_span, code.co_positions()))


def _enclosing(code: Sequence[dis.Instruction], index: int) -> int | None:
    """The next instruction of the expression around the one that ends at `index`."""
    inner = _span(code[index].positions)
    for later in range(index + 1, min(index + _LOOKAHEAD, len(code))) if inner else ():
        outer = _span(code[later].positions)
        if inner and outer and outer != inner and outer[:2] <= inner[:2] and outer[2:] >= inner[2:]:
            return later
    return None


def _starts_with(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    a, b = _span(outer.positions), _span(inner.positions)
    return a is not None and b is not None and a[:2] == b[:2]


def _stored_names(code: Sequence[dis.Instruction]) -> frozenset[str]:
    """The local variables that an assignment or a ``for`` at the start of `code` binds."""
    names = set()
    for instruction in code:
        if instruction.opname == "STORE_FAST":
            names.add(instruction.argval)
        elif instruction.opname == "STORE_FAST_STORE_FAST":
            names.update(instruction.argval)
        elif instruction.opname not in ("GET_ITER", "FOR_ITER", "UNPACK_SEQUENCE"):
            break
    return frozenset(names)


def _is_stored_outside(code: Sequence[dis.Instruction]) -> bool:
    """Whether `code` begins by assigning to something other than a local variable."""
    for instruction in code:
        if not instruction.opname.startswith((*_VARIABLE, *_CONSTANT, *_ATTRIBUTE)):
            return instruction.opname in _OUTSIDE_STORES
    return False


def _only_iterates(code: Sequence[dis.Instruction], operand: int, call: int) -> bool:
    """Whether `call` is one such as ``zip(a, b)`` or ``a.items()``, which passes items on."""
    if code[call].opname not in ("PRECALL", "CALL"):
        return False
    if _starts_with(code[call], code[operand]):
        return code[operand].argval in ("items", "values")
    earlier = code[max(operand - _LOOKAHEAD, 0) : operand]
    callee = [i.argval for i in earlier if _starts_with(code[call], i)]
    return callee in (["zip"], ["enumerate"], ["reversed"])


def _follow(code: Sequence[dis.Instruction], start: int, use: Use) -> Use:
    index, path = start, list[Any]()
    while True:
        after = code[index + 1]
        if after.opname in _ATTRIBUTE:
            if after.argval in _METADATA | _COLLECTORS:
                kind: Any = "metadata" if after.argval in _METADATA else "update"
                return use._replace(path=tuple(path), kind=kind)
            index += 1
            path.append(ANY)
            continue
        use = use._replace(path=tuple(path))
        if targets := _stored_names(code[index + 1 : index + 12]):
            return use._replace(kind="bind", targets=targets)
        if after.opname.startswith("POP_JUMP") and after.opname.endswith("NONE"):
            return use._replace(kind="metadata")
        outer = _enclosing(code, index)
        if outer is None:
            return use
        taker = code[outer]
        is_first = _starts_with(taker, code[index])
        if is_first and (
            taker.opname in ("BINARY_SUBSCR", "BINARY_SLICE") or taker.argrepr == "[]"
        ):
            key = after.argval if outer == index + 2 and after.opname in _CONSTANT else ANY
            path.append(key if type(key) is str or (type(key) is int and key >= 0) else ANY)
        elif is_first and index > start and code[index].argval == "get" and "CALL" in taker.opname:
            outer += taker.opname == "PRECALL"  # As a subscript, whose step is in the path already.
        elif taker.opname in ("BUILD_LIST", "BUILD_TUPLE") or _only_iterates(code, index, outer):
            outer += taker.opname == "PRECALL"
            path += [ANY] * 8  # Later subscripts pick from the new sequence, not from the value.
        else:
            break
        index = outer
    is_call = taker.opname in ("PRECALL", "KW_NAMES") or taker.opname.startswith("CALL")
    is_length = is_call and outer == index + 1 and code[start - 1].argval == "len"
    if is_length or taker.opname == "IS_OP":
        return use._replace(kind="metadata")
    if (is_first and taker.opname in _OUTSIDE_STORES) or (
        taker.opname == "BINARY_OP" and is_first and _is_stored_outside(code[outer + 1 : outer + 6])
    ):
        return use._replace(kind="update")
    kind = "call" if is_call and is_first else "other"
    return use._replace(kind=kind, consumer=_span(taker.positions))


def _double_load(code: Sequence[dis.Instruction], index: int, use: Use) -> list[tuple[str, Use]]:
    """From Python 3.13 one instruction may handle two variables. It has the span of the first."""
    first, second = code[index].argval
    outer = _enclosing(code, index)
    if code[index].opname.startswith("STORE"):
        return [(second, use)]
    taken = use if outer is None else use._replace(consumer=_span(code[outer].positions))
    is_direct = all(i.opname.startswith(_VARIABLE) for i in code[index + 1 : outer])
    return [(first, taken), (second, (taken if is_direct else use)._replace())]


@functools.lru_cache(maxsize=1024)
def facts_of(code: types.CodeType) -> Facts:
    codes, global_names, attributes = {code}, set(), set()
    uses: dict[str, list[Use]] = {}
    cells = {*code.co_cellvars, *code.co_freevars}
    imports, unseeded = set(), 0
    instructions = [i for i in dis.get_instructions(code) if i.opname not in _IGNORED]
    for index, this in enumerate(instructions[:-1]):
        if this.opname in _GLOBAL:
            global_names.add(this.argval)
        elif this.opname in _ATTRIBUTE or this.opname in ("STORE_ATTR", "IMPORT_FROM"):
            attributes.add(this.argval)
        elif this.opname == "IMPORT_NAME":
            imports.add(this.argval)
        unknown = Use(
            code, getattr(this.positions, "lineno", None) or 0, "FAST" in this.opname, (), "other"
        )
        if "LOAD_FAST" in this.opname and isinstance(this.argval, tuple):
            for name, use in _double_load(instructions, index, unknown):
                if name not in cells:
                    uses.setdefault(name, []).append(use)
        elif "LOAD_FAST" in this.opname and this.argval in cells:
            continue  # This loads the cell for a closure, not its contents.
        elif this.opname in _ATTRIBUTE or this.opname.startswith(_VARIABLE):
            uses.setdefault(this.argval, []).append(_follow(instructions, index, unknown))
            if this.argval in ("default_rng", "RandomState", "Random"):
                unseeded += instructions[index + 1].opname in ("PRECALL", "CALL") and (
                    not instructions[index + 1].arg
                )
    for inner in (facts_of(c) for c in code.co_consts if isinstance(c, types.CodeType)):
        codes |= inner.codes
        global_names |= inner.globals
        attributes |= inner.attributes
        imports |= inner.imports
        unseeded += inner.unseeded
        for name, found in inner.uses.items():
            uses.setdefault(name, []).extend(found)
    return Facts(
        frozenset(codes),
        frozenset(global_names),
        frozenset(attributes),
        uses,
        frozenset(imports),
        unseeded,
    )
