"""Transposing a function that ought to be linear, and noticing when it is not.

The transpose is the pullback at zero. For a rule that clips or normalises its argument that would
be a silently different rule, so each operation is checked as it is recorded. The check looks at no
values, which makes it the same under jit and vmap.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from arraygrad._autograd.tape import Recorded, Tape, TapeNode
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import PYTHON_SCALARS, Params, Value, layers, running_levels
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.kinds import Elementwise

_SUMS = frozenset({"add", "subtract"})
_LINEAR = _SUMS | {"where", "positive", "negative", "real", "imag", "conj", "as_complex"}
#: These give the same answer at zero as anywhere else.
_GUARDS = frozenset({"isfinite", "isinf", "isnan"})
_PRODUCTS = frozenset({"multiply", "scale", "mutual", "matmul", "sparse_matmul"})
_QUOTIENTS = frozenset({"divide", "unscale"})
_NONLINEAR = frozenset(
    {"max", "min", "argmax", "argmin", "sort", "argsort", "any", "all", "nonzero"}
    | {"prod", "cumulative_prod", "euclidean_norm", "det", "inv", "svdvals"}
)


def _is_linear(name: str, primitive: Any, operands: Sequence[Any], flags: Sequence[bool]) -> bool:
    """False if the operation is surely not linear in the operands that are flagged."""
    if name in _PRODUCTS:
        return sum(flags) == 1
    if name in _QUOTIENTS:
        return not flags[1]
    if name in _SUMS:
        return not any(type(operand) in PYTHON_SCALARS and operand for operand in operands)
    if isinstance(primitive, Elementwise):
        return name in _LINEAR or name in _GUARDS
    return name not in _NONLINEAR


def _nonlinear_step(graph: Any, flags: Sequence[bool]) -> str | None:
    reached = {node for node, flag in zip(graph.inputs, flags) if flag}
    for node in graph.nodes:
        flags = [type(o) not in PYTHON_SCALARS and o in reached for o in node.operands]
        if any(flags) and not _is_linear(node.name, node.primitive, node.operands, flags):
            return str(node.name)
        if any(flags) and node.name not in _GUARDS and node.name != "stop_gradient":
            reached.add(node)
    return None


def _names_inside(params: Params) -> Iterator[str]:
    """The operations of a compiled function or loop, at any depth."""
    program = params["loop"].body if "loop" in params else params.get("program")
    for node in program.graph.nodes if program is not None else ():
        yield node.name
        yield from _names_inside(node.params)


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
        name, flags = primitive.name, list(map(self.owns, args))
        if not _is_linear(name, primitive, args, flags):
            raise self.refusal(f"passes that through {name}")
        if name == "call" and (step := _nonlinear_step(params["program"].graph, flags)):
            raise self.refusal(f"passes that through {step}")
        if self.optional and (name == "foreign" or "foreign" in _names_inside(params)):
            raise self.refusal("runs code that cannot be checked")
        self.has_reports = self.has_reports or name == "report"
        return self._checked(super().process(primitive, args, params, out))

    record = process


def optional_tape(value: Value | None) -> LinearTape | None:
    """The optional `LinearTape` that tracks `value`, if any."""
    levels = (layer.level for layer in layers(value))
    return next((t for t in levels if type(t) is LinearTape and t.optional), None)
