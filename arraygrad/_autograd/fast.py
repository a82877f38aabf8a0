"""Short cuts for recording the commonest operations on real NumPy values.

Small programs spend their time in dispatch. These do what `Tape.process` would, from the same
rules, and return None for whatever they do not cover. For real numbers a partial is its own
transpose.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from arraygrad._autograd.tape import Recorded, TapeNode, next_key
from arraygrad._core.cotangents import Handover
from arraygrad._core.large import LARGE
from arraygrad._core.pins import COPY_LIMIT
from arraygrad._core.primitive import Rule
from arraygrad._core.value import DType, Value, ValueLike
from arraygrad._ops import elementwise
from arraygrad._ops.indexing import assign, index
from arraygrad._ops.kinds import Elementwise, identity
from arraygrad._ops.shapes import copy

_Plain: TypeAlias = np.ndarray[Any, Any] | np.float64

_new = object.__new__
_float64 = np.float64

# On NumPy scalars these are five times as fast as the ufuncs.
_OPERATORS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
}


def _recorded(level: Any, out: Any, edges: Any) -> Recorded:
    node = _new(TapeNode)
    result = _new(Recorded)
    node.edges = edges
    node.shape = result.shape = out.shape
    node.dtype = result.dtype = out.dtype
    node.key = next_key()
    node.hooks = None
    result.level = level
    result.primal = out
    result.node = node
    result.private = result.plain = True
    return result


def _compile(rule: Rule) -> tuple[Callable[..., Any] | None, Callable[..., Any]]:
    """The edge's function, and one that picks its saved values from ``(*operands, out)``."""
    function = None if rule.function is identity else rule.function
    if len(rule.reads) > 1:
        return function, operator.itemgetter(*rule.reads)
    part = slice(rule.reads[0], rule.reads[0] + 1 or None) if rule.reads else slice(0)
    return function, operator.itemgetter(part)


def _is_simple(primitive: Elementwise) -> bool:
    rules = primitive.partials
    return type(primitive) is Elementwise and bool(rules) and all(type(r) is Rule for r in rules)


def _anywhere(mask: Any) -> Any:
    """Values on a threshold are left to the tape, which has them counted."""
    return np.count_nonzero(mask) if type(mask) is np.ndarray else mask


def unary_recorder(primitive: Elementwise) -> Callable[[Recorded], Recorded | None]:
    if not _is_simple(primitive):
        return lambda x: None
    run = _OPERATORS.get(primitive.numpy, primitive.numpy)
    function, pick = _compile(primitive.partials[0])
    on_threshold = primitive.on_threshold

    def record(x: Recorded) -> Recorded | None:
        primal = x.primal
        if not (x.plain and x.level.alive) or (x.shape and primal.size >= LARGE):
            return None
        if on_threshold is not None and _anywhere(on_threshold(primal)):
            return None
        out = run(primal)
        return _recorded(x.level, out, ((x.node, function, pick((primal, out))),))

    return record


def _plain_constant(value: ValueLike, dtype: DType) -> _Plain | None:
    """`value` as it may be saved, if it leaves the dtype alone and is cheap to protect."""
    if type(value) is np.ndarray:
        return value.copy() if value.dtype is dtype and value.nbytes <= COPY_LIMIT else None
    return value if type(value) is _float64 and value.dtype is dtype else None


def _may_be_large(a: Value | _Plain, b: Value) -> bool:
    """`large.may_be_large` for two operands, without its loop."""
    return b.size * (a.size if type(a) is np.ndarray and a.shape != b.shape else 1) >= LARGE


def _comparer(primitive: Elementwise) -> Callable[[Any, Any], Any]:
    """For a plain value beside a Python number, or beside another of its tape and dtype."""
    run = _OPERATORS[primitive.numpy]

    def compare(x: Any, y: Any) -> Any:
        first, other = (x, y) if type(x) is Recorded else (y, x)
        if not (first.plain and first.level.alive) or first.primal.size >= LARGE:
            return None
        if type(other) is not float and type(other) is not int:
            if not _is_scalar_like(other, first):
                return None
        primals = x.primal if type(x) is Recorded else x, y.primal if type(y) is Recorded else y
        if first.level.watch is not None:
            first.level.watch.look_at(primitive, (x, y), primals, {})
        return run(*primals)

    return compare


def binary_recorder(primitive: Elementwise) -> Callable[[ValueLike, ValueLike], Value | None]:
    """For operands of which at least one is `Recorded`."""
    if primitive.numpy in _OPERATORS and not primitive.partials:
        return _comparer(primitive)
    if not _is_simple(primitive):
        return lambda x, y: None
    run = _OPERATORS.get(primitive.numpy, primitive.numpy)
    (left, pick_left), (right, pick_right) = map(_compile, primitive.partials)
    square = unary_recorder(elementwise.square) if primitive is elementwise.multiply else None

    def record(x: ValueLike, y: ValueLike) -> Recorded | None:
        if type(x) is not Recorded:
            if type(y) is not Recorded or not (y.plain and y.level.alive):
                return None
            if type(x) is not float and type(x) is not int:
                if (kept := _plain_constant(x, y.dtype)) is None or _may_be_large(kept, y.primal):
                    return None
                x = kept
            elif y.shape and y.primal.size >= LARGE:
                return None
            out = run(x, y.primal)
            return _recorded(y.level, out, ((y.node, right, pick_right((x, y.primal, out))),))
        level = x.level
        if not (x.plain and level.alive):
            return None
        if type(y) is Recorded:
            if not (y.plain and y.level is level and y.dtype is x.dtype):
                return None
            if x is y and square is not None:  # One edge, and half the work backwards.
                return square(x) if not x.shape or x.primal.size < LARGE else elementwise.square(x)
            if (x.shape or y.shape) and _may_be_large(x.primal, y.primal):
                return None
            out = run(x.primal, y.primal)
            values = x.primal, y.primal, out
            edges = (y.node, right, pick_right(values)), (x.node, left, pick_left(values))
            return _recorded(level, out, edges)
        if type(y) is not float and type(y) is not int:
            if (kept := _plain_constant(y, x.dtype)) is None or _may_be_large(kept, x.primal):
                return None
            y = kept
        elif x.shape and x.primal.size >= LARGE:
            return None
        out = run(x.primal, y)
        return _recorded(level, out, ((x.node, left, pick_left((x.primal, y, out))),))

    if primitive.on_threshold is None:
        return record
    position = primitive.threshold_in

    def record_unless_zero(x: Any, y: Any) -> Recorded | None:
        operand = y if position else x
        if type(operand) is Recorded and operand.plain:
            primal: Any = operand.primal
            if not (
                primal.size < LARGE and np.count_nonzero(primal) == primal.size
                if operand.shape
                else primal
            ):
                return None
        return record(x, y)

    return record_unless_zero if position is not None else lambda x, y: None


def record_element(x: Recorded, position: int) -> Recorded | None:
    """``x[position]`` of a vector."""
    primal = x.primal
    if type(primal) is not np.ndarray or x.dtype.kind != "f" or not x.level.alive:
        return None
    return _recorded(x.level, primal[position], ((x.node, position % len(primal), ()),))


@functools.lru_cache(maxsize=4096)
def _element_rules(position: int) -> tuple[Callable[[Value], Value], Callable[[Value], Handover]]:
    """The rules for a scalar that was put into a vector, and for the vector that it went into."""

    def pick(g: Value) -> Value:
        return g[position] if type(g) is np.ndarray else copy(index(g, key=(position,)))

    def clear(g: Value) -> Value:
        if type(g) is not np.ndarray:
            return assign(g, np.zeros((), g.dtype), key=(position,), inplace=True)
        g[position] = 0
        return g

    handover = Handover(clear)
    return pick, lambda g: handover


def _is_scalar_like(value: ValueLike, other: Recorded) -> TypeGuard[Recorded]:
    return (
        type(value) is Recorded
        and value.plain
        and not value.shape
        and value.level is other.level
        and value.dtype is other.dtype
    )


def record_element_write(x: Recorded, position: int, value: Value) -> Recorded | None:
    """``x[position] = value``, in the memory of a vector that nothing else refers to."""
    vector = x.primal
    if not (x.plain and type(vector) is np.ndarray and vector.ndim == 1 and x.level.alive):
        return None
    if not _is_scalar_like(value, x):
        return None
    vector[position] = value.primal
    pick, rest = _element_rules(position % x.shape[0])
    return _recorded(x.level, x.primal, ((value.node, pick, ()), (x.node, rest, ())))


def record_vector(items: Sequence[Value]) -> Recorded | None:
    """Scalars stacked into a vector."""
    first = items[0]
    if type(first) is not Recorded or not first.level.alive:
        return None
    edges, primals = [], []
    for position, item in enumerate(items):
        if not _is_scalar_like(item, first):
            return None
        edges.append((item.node, _element_rules(position)[0], ()))
        primals.append(item.primal)
    return _recorded(first.level, np.array(primals), edges)
