"""What a graph shows about traced integers without running."""

import math
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._core.traits import Form
from arraygrad._core.value import Tracer
from arraygrad._graph.graph import INPUT, LITERAL, STOP, Node
from arraygrad._graph.tracing import Traced

#: Indices and masks are short expressions, so a deeper look would rarely repay its time.
_DEPTH = 14


def _node(x: Any) -> Any:
    while isinstance(x, Tracer) and x.parts():
        x = x.parts()[0]
    x = x.node if type(x) is Traced else x
    while type(x) is Node and x.name == STOP:
        x = x.operands[0]
    return x


def is_same(a: Any, b: Any, depth: int = _DEPTH) -> bool:
    """Whether two values are sure to be equal, because they are computed alike."""
    a, b = _node(a), _node(b)
    if a is b:
        return True
    if type(a) is not Node or type(b) is not Node:
        return type(a) is type(b) and type(a) in (bool, int, float) and bool(a == b)
    if (a.name, a.shape, a.dtype, len(a.operands)) != (b.name, b.shape, b.dtype, len(b.operands)):
        return False
    if a.name == LITERAL:
        x, y = a.params["value"], b.params["value"]
        return isinstance(x, np.ndarray | np.generic) and bool(np.array_equal(x, y))
    if not depth or a.name == INPUT or a.is_impure or (a.form is Form.OTHER and not _is_read(a)):
        return False
    pairs = zip(a.operands, b.operands)
    return a.params == b.params and all(is_same(x, y, depth - 1) for x, y in pairs)


def _is_read(node: Node) -> bool:
    return node.checks_indices_from == 1


def _terms(x: Any, factor: int, terms: Counter[Any], depth: int) -> None:
    """Add ``factor * x`` to a sum of multiples of nodes. The key of its constant term is None."""
    x = _node(x)
    if type(x) is Node and x.name == LITERAL and not x.shape:
        x = x.params["value"]
    if type(x) is int or (isinstance(x, np.ndarray | np.integer) and not x.shape):
        terms[None] += factor * int(x)
    elif type(x) is not Node:
        terms[id(x)] += factor
    elif depth and x.name in ("add", "subtract"):
        _terms(x.operands[0], factor, terms, depth - 1)
        _terms(x.operands[1], factor if x.name == "add" else -factor, terms, depth - 1)
    elif depth and x.name == "multiply" and int in map(type, x.operands):
        scale, other = x.operands if type(x.operands[0]) is int else x.operands[::-1]
        _terms(other, factor * scale, terms, depth - 1)
    elif depth and x.name == "astype" and x.operands[0].dtype.kind in "iu":
        _terms(x.operands[0], factor, terms, depth - 1)
    else:
        terms[next((known for known in terms if is_same(known, x)), x)] += factor


def constant_difference(a: Any, b: Any) -> int | None:
    """``a - b`` for integers, if it is the same in every run."""
    terms: Counter[Any] = Counter()
    _terms(a, 1, terms, _DEPTH)
    _terms(b, -1, terms, _DEPTH)
    constant = terms.pop(None, 0)
    return None if any(terms.values()) else constant


def magnitude(x: Any, depth: int = _DEPTH) -> float:
    """A bound on the absolute value of a Python integer's stand-in, which is below 2**62."""
    x = _node(x)
    if type(x) is Node and x.name == LITERAL and isinstance(x.params["value"], np.generic):
        x = x.params["value"].item()
    if type(x) is not Node:
        return abs(x) if type(x) is int else 2.0**62
    if x.dtype.kind == "b" or not depth or not x.operands:
        return 1 if x.dtype.kind == "b" else x.params.get("below", 2.0**62)
    sizes = [magnitude(operand, depth - 1) for operand in x.operands[-2:]]
    bound = _BOUNDS.get(x.name, lambda sizes: 2.0**62)(sizes)
    return min(bound, 2.0**62)


_BOUNDS: dict[str, Callable[[list[float]], float]] = {
    **dict.fromkeys(["add", "subtract"], sum),
    **dict.fromkeys(["where", "maximum", "minimum", "negative", "abs", "astype"], max),
    "multiply": math.prod,
    "floor_divide": operator.itemgetter(0),
    "remainder": operator.itemgetter(1),
}
