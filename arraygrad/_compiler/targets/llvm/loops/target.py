"""Choosing between one piece of machine code for a loop, and threads for each of its steps."""

from collections.abc import Callable, Sequence

from arraygrad._compiler.loops.lowering import can_lower
from arraygrad._compiler.targets.llvm.loops.executor import NativeRoutine
from arraygrad._core.value import Value
from arraygrad._graph.graph import Node, Subgraph

#: From this many multiplications on, BLAS and its threads repay a call from machine code.
_LARGE_PRODUCT = 1 << 22


def _prefers_host(node: Node) -> bool:
    return node.name == "matmul" and node.size * node.operands[0].shape[-1] >= _LARGE_PRODUCT


def compile_control(bodies: Sequence[Subgraph]) -> Callable[..., Sequence[Value]] | None:
    return NativeRoutine(bodies, _prefers_host) if can_lower(bodies) else None
