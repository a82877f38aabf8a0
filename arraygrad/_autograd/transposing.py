"""Transposing a function that ought to be linear, and noticing when it is not.

The transpose is the pullback at zero. For a rule that clips or normalises its argument that would
be a silently different rule, so each operation is checked as it is recorded. The check looks at no
values, which makes it the same under jit and vmap.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from arraygrad._autograd.tape import Recorded, Tape, TapeNode
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import Effect, LinearIn, Linearity
from arraygrad._core.value import (
    Params,
    Value,
    is_python_scalar,
    layers,
    running_levels,
)
from arraygrad._errors import NotDifferentiableError

if TYPE_CHECKING:
    from arraygrad._graph.graph import Graph, Node


def _is_linear(primitive: Primitive, operands: Sequence[Any], moving: set[int]) -> bool:
    """False if the operation is surely not linear in the operands at the positions `moving`."""
    linear = primitive.traits.linear
    if isinstance(linear, LinearIn):
        return any(moving <= group for group in linear.groups)
    if linear is Linearity.SUM:
        return not any(is_python_scalar(operand) and operand for operand in operands)
    return True


def _passes_on(node: Node) -> bool:
    if node.primitive is None:  # Of these, only what stops gradients is a view.
        return not node.is_view
    return node.primitive.traits.linear is not Linearity.GUARD


def _nonlinear_step(graph: Graph, inputs: set[int]) -> str | None:
    reached = graph.reach(inputs, through=_passes_on)
    for node in graph.nodes:
        moving = {k for k, operand in enumerate(node.operands) if operand in reached}
        if moving and node.primitive and not _is_linear(node.primitive, node.operands, moving):
            return node.name
    return None


def _is_opaque(primitive: Primitive, params: Params) -> bool:
    inside = [
        n.primitive for body in primitive.subgraphs(params) for n in body.graph.nested_nodes()
    ]
    return any(p and p.traits.linear is Linearity.OPAQUE for p in (primitive, *inside))


class LinearTape(Tape):
    """A tape for one function, `what`, that must be linear in its `argument`.

    `key` stands for the function whose rule this is. With `optional` there is another way to the
    result, so the tape also refuses code that it cannot check.
    """

    def __init__(self, what: str, argument: str, key: Any = None, optional: bool = False) -> None:
        super().__init__(what)
        self._argument, self.optional = argument, optional
        #: Whether a rule would have warned or raised about some cotangents, though not about zero.
        self.has_reports = False
        outer = next((t.transposing for t in running_levels() if type(t) is LinearTape), ())
        self.transposing = outer if key is None else (key, *outer)

    def refusal(self, reason: str) -> NotDifferentiableError:
        return NotDifferentiableError(
            f"{self.name} is not linear in its {self._argument}: it {reason}. So it serves only "
            "its own mode: reverse for ag.custom_vjp, forward for ag.custom_jvp."
        )

    def leaf(self, primal: Value, private: bool = False) -> Recorded:
        return self._checked(super().leaf(primal, private))

    def _project(self, results: TapeNode, position: int, count: int, value: Value) -> Recorded:
        return self._checked(super()._project(results, position, count, value))

    def _checked(self, value: Value) -> Any:
        if self.owns(value):
            value.plain = False  # The fast paths would pass by `process`.
        return value

    def process(
        self, primitive: Primitive, args: tuple[Value, ...], params: Params, out: Any = None
    ) -> Any:
        moving = {position for position, arg in enumerate(args) if self.owns(arg)}
        if moving and not _is_linear(primitive, args, moving):
            raise self.refusal(f"passes that through {primitive.name}")
        if primitive.traits.linear is Linearity.OF_BODY:
            if step := _nonlinear_step(primitive.subgraphs(params)[0].graph, moving):
                raise self.refusal(f"passes that through {step}")
        if self.optional and _is_opaque(primitive, params):
            raise self.refusal("runs code that cannot be checked")
        self.has_reports = self.has_reports or primitive.traits.effect is Effect.REPORTS
        return self._checked(super().process(primitive, args, params, out))

    record = process


def optional_tape(value: Value | None) -> LinearTape | None:
    """The optional `LinearTape` that tracks `value`, if any."""
    levels = (layer.level for layer in layers(value))
    return next((t for t in levels if type(t) is LinearTape and t.optional), None)
