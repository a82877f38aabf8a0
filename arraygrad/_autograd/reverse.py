"""Reverse mode for a function of values."""

from collections.abc import Callable, Sequence

from arraygrad._autograd.sweep import sweep
from arraygrad._autograd.tape import Recorded, Tape, TapeNode
from arraygrad._core.pins import copy_buffer, is_small, map_buffers, writable_buffers
from arraygrad._core.value import Value


def _enter(tape: Tape, primal: Value) -> Recorded:
    # One copy now spares a small argument a copy each time it is saved.
    if all(map(is_small, writable_buffers(primal))):
        return tape.leaf(map_buffers(copy_buffer, primal), private=True)
    return tape.leaf(primal)


class Pullback:
    """Maps the cotangents of a function's results to those of its arguments. None is zero."""

    def __init__(self, outputs: Sequence[TapeNode | None], inputs: Sequence[TapeNode]) -> None:
        self._outputs = outputs
        self._inputs = inputs

    def __call__(
        self, cotangents: Sequence[Value | None], *, retain: bool = True
    ) -> list[Value | None]:
        seeds = [
            (node, cotangent)
            for node, cotangent in zip(self._outputs, cotangents)
            if node is not None and cotangent is not None
        ]
        found = sweep(seeds, set(self._inputs), retain=retain)
        return [found.get(node) for node in self._inputs]


def linearize(
    function: Callable[..., Sequence[Value]], primals: Sequence[Value], name: str | Tape = "vjp"
) -> tuple[list[Value], Pullback]:
    """The results of `function`, whose memory the pullback may have saved, and that pullback.

    `name` is what messages call the transform, or a new tape of a special kind.
    """
    with Tape(name) if isinstance(name, str) else name as tape:
        inputs = [_enter(tape, primal) for primal in primals]
        results = function(*inputs)
    nodes = [r.node if tape.owns(r) else None for r in results]
    outputs = list(map(tape.primal, results))
    return outputs, Pullback(nodes, [tracer.node for tracer in inputs])
