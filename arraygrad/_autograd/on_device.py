"""Short cuts for elementwise operations on the real arrays of a back end that has ufuncs.

On a GPU the host's time for an operation is all that small arrays cost. As those in `fast`, these
do what the general path would, and return None for whatever they do not cover.
"""

import functools
from collections.abc import Callable
from typing import Any

from arraygrad._autograd.tape import Recorded, TapeNode, next_key, with_pins
from arraygrad._core.pins import Pin, protect
from arraygrad._core.primitive import Rule
from arraygrad._core.value import Buffer, Value
from arraygrad._devices.base import Backend
from arraygrad._ops.kinds import Elementwise, identity

_new = object.__new__
#: Python's integers up to this are exact in any floating dtype that kernels compute in.
_EXACT = 1 << 24


def _edge(backend: Backend, rule: Rule) -> tuple[Any, tuple[int, ...]]:
    if rule.function is identity:
        return None, ()
    return functools.partial(backend.run_rule, rule.function), rule.reads


def shortcut(primitive: Elementwise) -> Callable[..., Value | None]:
    """For operands that are buffers, buffers on one tape, or Python's real numbers."""
    rules = primitive.partials
    is_recordable = bool(rules) and all(type(rule) is Rule and not rule.keywords for rule in rules)

    @functools.cache
    def prepared(backend: Backend) -> tuple[Any, Any]:
        is_simple = type(primitive) is Elementwise and not primitive.may_alias
        ufunc = backend.ufunc_for(primitive) if is_simple else None
        return ufunc, [_edge(backend, rule) for rule in rules] if is_recordable else None

    def apply(*operands: Any) -> Value | None:
        first = level = None
        primals, raws = [], []
        for x in operands:
            if type(x) is Recorded:
                if level is not None and x.level is not level:
                    return None
                level, x = x.level, x.primal
            if type(x) is Buffer:
                if first is None:
                    first = x
                elif x.dtype is not first.dtype or x._device is not first._device:
                    return None
                raws.append(x.raw)
            elif type(x) is float or (type(x) is int and -_EXACT <= x <= _EXACT):
                raws.append(float(x))
            else:
                return None
            primals.append(x)
        if first is None or first.dtype.kind != "f":
            return None
        device = first._device
        ufunc, edges = prepared(device._backend)
        if ufunc is None or not device._is_current():
            return None
        if level is not None and not (edges and level.alive):
            return None
        raw, out = ufunc(*raws), _new(Buffer)
        out.raw, out._device, out.level = raw, device, first.level
        out.shape, out.dtype = raw.shape, raw.dtype
        if level is None:
            return out
        if primitive.on_threshold is not None and level.watch is not None:
            args = [x if type(x) is Recorded else primal for x, primal in zip(operands, primals)]
            level.watch.look_at(primitive, args, primals, {})
        return _recorded(level, out, operands, [*primals, out], edges)

    return apply


def _recorded(level: Any, out: Buffer, operands: Any, primals: list[Any], rules: Any) -> Recorded:
    edges: list[Any] = []
    kept: dict[Any, Any] = {}
    for x, (function, reads) in zip(operands, rules):
        if type(x) is Recorded:
            saved = []
            for position in reads:
                value = primals[position]
                if value is not out and type(value) is Buffer:
                    if not getattr(operands[position], "private", False):
                        if id(value) not in kept:
                            kept[id(value)] = protect(value)
                        if type(value := kept[id(value)]) is Pin:
                            function = functools.partial(with_pins, function)
                saved.append(value)
            edges.insert(0, (x.node, function, tuple(saved)))
    node, result = _new(TapeNode), _new(Recorded)
    node.edges, node.key, node.hooks = edges, next_key(), None
    node.shape = result.shape = out.shape
    node.dtype = result.dtype = out.dtype
    result.level, result.primal, result.node = level, out, node
    result.private, result.plain = True, False
    return result
