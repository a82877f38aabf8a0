"""Complex arithmetic as real arithmetic on pairs of arrays.

What is left of complex numbers are the operands and results of the graph and of library calls.
Kernels read those with ``real`` and ``imag``, and write them with ``as_complex``.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from arraygrad._compiler.fusion import complex_formulas
from arraygrad._compiler.fusion.complex_formulas import FORMULAS, Pair
from arraygrad._compiler.fusion.expressions import COMPLEX_DTYPES, DTYPES, loop_dtypes
from arraygrad._compiler.fusion.fourier import Transforms, can_transform
from arraygrad._compiler.fusion.terms import Term
from arraygrad._core.traits import Form
from arraygrad._core.value import DType, real_dtype
from arraygrad._graph.graph import LITERAL, Graph, Node
from arraygrad._graph.passes import Builder, constant_of, rebuilt

_PRIMITIVES = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}
#: Real linear maps act on each part alone.
_PART_BY_PART = ("sum", "cumulative_sum", "gather", "scatter", "scatter_add")
_MAX_POWER = 16
#: Planning a transform takes as long as some dozens of calls of it.
_MAX_TRANSFORMS = 64
_SUPPORTED = DTYPES | COMPLEX_DTYPES


def _small_power(node: Node) -> int | None:
    exponent: Any = constant_of(node.operands[1]) if node.name == "pow" else None
    return int(exponent.real) if exponent in range(2, _MAX_POWER + 1) else None


class _Splitter:
    """Each complex node is made whole as well as in parts. Pruning keeps what is needed."""

    def __init__(self, transformed: Collection[Node]) -> None:
        self.build = Builder()
        self._transformed, self._transforms = transformed, Transforms(self.build)
        self._parts: dict[Node, tuple[Node, Node]] = {}
        #: The real nodes whose elements are all zero or NaN, as the real part of ``1j * x`` is.
        self._vanishing: set[Node] = set()

    def _make(self, op: str, *args: Any) -> Node:
        node = self.build.make(_PRIMITIVES.get(op, op), *args)
        vanish = [arg in self._vanishing or constant_of(arg) == 0 for arg in args]
        if (
            any(vanish)
            if op == "multiply"
            else op in ("add", "subtract", "negative") and all(vanish)
        ):
            self._vanishing.add(node)
        return node

    def _split(self, z: Node) -> tuple[Node, Node]:
        if z not in self._parts:
            self._parts[z] = self.build.make("real", z), self.build.make("imag", z)
        return self._parts[z]

    def _joined(self, like: Node, real: Node, imag: Node) -> Node:
        build, dtype = self.build, real_dtype(like.dtype)
        real, imag = (
            build.make("broadcast_to", build.make("astype", part, dtype=dtype), shape=like.shape)
            for part in (real, imag)
        )
        return self._with_parts(build.make("as_complex", real, imag), real, imag)

    def _with_parts(self, whole: Node, real: Node, imag: Node) -> Node:
        self._parts[whole] = real, imag
        return whole

    def _operand(self, x: Any, dtype: DType, like: Node) -> Any:
        """`x` in `dtype`, as a pair if that is complex."""
        build, real = self.build, real_dtype(dtype)
        if type(x) is not Node:
            number = complex(x) if dtype.kind == "c" else x
            with np.errstate(over="ignore"):
                parts = [build.full((), n, real, like.device) for n in (number.real, number.imag)]
        elif x.dtype.kind == "c":
            parts = [build.make("astype", part, dtype=real) for part in self._split(x)]
        else:
            parts = [build.make("astype", x, dtype=real), build.full((), 0, real, like.device)]
        pair = Pair(Term(self._make, parts[0]), Term(self._make, parts[1]))
        return pair if dtype.kind == "c" else pair.real

    def _elementwise(self, node: Node) -> Node | None:
        dtypes, exponent = loop_dtypes(node), _small_power(node)
        if node.name == "as_complex":
            real, imag = (self._operand(x, d, node).value for x, d in zip(node.operands, dtypes))
            return self._joined(node, real, imag)
        if not (node.name in FORMULAS or exponent) or dtypes[-1].kind != "c":
            return None
        if any(x.dtype.kind == "c" != dtype.kind for x, dtype in _typed(node, dtypes)):
            return None
        args = [self._operand(x, dtype, node) for x, dtype in zip(node.operands, dtypes)]
        result: Pair | Term
        if exponent:
            result = complex_formulas.integer_power(args[0], exponent)
        elif node.name == "exp" and self.build.unexpanded(args[0].real.value) in self._vanishing:
            result = complex_formulas.turn(1 + args[0].real, args[0].imag)
        else:
            result = FORMULAS[node.name](*args)
        if isinstance(result, Term):
            return self.build.fitted(result.value, node)
        return self._joined(node, result.real.value, result.imag.value)

    def _cast(self, node: Node) -> Node:
        (x,) = node.operands
        real, imag = self._operand(x, node.dtype if node.dtype.kind == "c" else x.dtype, node)
        if node.dtype.kind == "c":
            return self._joined(node, real.value, imag.value)
        kept = real.differs(0) | imag.differs(0) if node.dtype.kind == "b" else real
        return self.build.fitted(kept.value, node)

    def _part_by_part(self, node: Node) -> Node:
        columns = [self._split(x) if x.dtype.kind == "c" else (x, x) for x in node.operands]
        real, imag = (self.build.make(node.name, *args, **node.params) for args in zip(*columns))
        if node.form is Form.REINDEX:  # A library call then gets a view, and not a copy.
            if self._split(node.operands[0])[0] in self._vanishing:
                self._vanishing.add(real)
            return self._with_parts(self.build.add(node), real, imag)
        return self._joined(node, real, imag)

    def _transform(self, node: Node) -> Node:
        (x,) = node.operands
        operand = self._operand(x, np.promote_types(node.dtype, np.complex64), node)
        real, imag = (self.build.make("broadcast_to", p.value, shape=x.shape) for p in operand)
        parts = self._transforms.of(node, real, imag)
        return self._joined(node, *parts) if node.dtype.kind == "c" else parts[0]

    def _norm(self, node: Node) -> Node:
        norms = (self.build.make(node.name, x, **node.params) for x in self._split(*node.operands))
        return self.build.make("hypot", *norms)

    def _constant(self, node: Node) -> Node:
        whole = self.build.add(node)
        if whole.name != "full":
            return whole
        fill, dtype = complex(whole.params["fill"]), real_dtype(node.dtype)
        parts = (self.build.full(node.shape, n, dtype, node.device) for n in (fill.real, fill.imag))
        return self._with_parts(whole, *parts)

    def visit(self, node: Node, original: Node) -> Node:
        dtypes = {node.dtype, *(source.dtype for source in node.sources)}
        result = None
        if dtypes.isdisjoint(COMPLEX_DTYPES) or not dtypes <= _SUPPORTED or not node.size:
            return self.build.add(node)
        if node.name in ("full", LITERAL):
            result = self._constant(node)
        elif node.form is Form.ELEMENTWISE and not node.params:
            result = self._elementwise(node)
        elif node.form is Form.CAST:
            result = self._cast(node)
        elif node.form in (Form.REINDEX, Form.UPDATE, Form.JOIN) or node.name in _PART_BY_PART:
            result = self._part_by_part(node)
        elif original in self._transformed:
            result = self._transform(node)
        elif node.name == "euclidean_norm":
            result = self._norm(node)
        return result or self.build.add(node)


def _typed(node: Node, dtypes: Any) -> list[tuple[Node, DType]]:
    return [(x, dtype) for x, dtype in zip(node.operands, dtypes) if type(x) is Node]


def as_real_pairs(graph: Graph, *, transforms: bool) -> Graph:
    """A simplified graph in which complex arithmetic fuses, and if asked Fourier transforms."""
    transformed = set(filter(can_transform, graph.nodes)) if transforms else set()
    splitter = _Splitter(transformed if len(transformed) <= _MAX_TRANSFORMS else ())
    outputs = rebuilt(graph, splitter.visit)
    return Graph(graph.inputs, splitter.build.nodes, outputs).pruned()
