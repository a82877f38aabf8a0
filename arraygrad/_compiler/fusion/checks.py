"""Taking checks out of operations, so that these can run inside kernels.

A kernel cannot raise. It goes on with an index that is in range, or with a result that it doubts,
and notes the first such event. A call of `require` then raises, before anything has an effect.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._compiler.fusion.small_matrices import ALGORITHMS, JACOBI_SWEEPS
from arraygrad._compiler.fusion.unguarded import Unguarded, factored_sum, unguarded
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import ARRAY_FUNCTION, Effect
from arraygrad._core.value import Shaped, Spec
from arraygrad._devices.index_arrays import index_error
from arraygrad._graph.graph import PROJECT, Graph, Node
from arraygrad._graph.passes import Builder, rebuilt

#: Matrices up to this order are unrolled.
SMALL_ORDER = 6

_BOOL, _INT, _DOUBLE = np.dtype(bool), np.dtype(np.int64), np.dtype(float)
_NO_INDEX = -(2**63)
_DOUBT = -1


class DoubtError(Exception):
    """Only LAPACK gives NumPy's result for a matrix, or unguarded products may be wrong."""


def _require(event: Any, index: Any, *, axes: Sequence[tuple[int, int]], doubts: bool) -> tuple[()]:
    if event := int(event):
        raise DoubtError if event == _DOUBT else index_error(int(index), *axes[event - 1])
    return ()


#: The event is 0 for none. A positive one counts the `axes`, each a number and a length.
require = Primitive(
    "require",
    _require,
    infer=lambda event, index, **params: (Spec((), _BOOL),),
    multiple=True,
    traits=ARRAY_FUNCTION.but(effect=Effect.IMPURE),
)


def _infer_unrolled(*operands: Shaped, of: Primitive, params: Any) -> tuple[Spec, ...]:
    results = of.infer(*operands, **dict(params))
    return *(results if of.multiple else [results]), Spec(operands[0].shape[:-2], _BOOL)


def _run_unrolled(*operands: Any, of: Primitive, params: Any) -> tuple[Any, ...]:
    results = of.numpy(*operands, **dict(params))
    return *(results if of.multiple else [results]), np.zeros(operands[0].shape[:-2], bool)


#: The results `of` a matrix function, and for each matrix whether they are in doubt.
unrolled = Primitive(
    "unrolled", _run_unrolled, infer=_infer_unrolled, multiple=True, traits=ARRAY_FUNCTION
)


def _checks_indices(node: Node) -> bool:
    if node.name not in ("gather", "scatter", "scatter_add") or node.params.get("checked"):
        return False
    return all(source.size for source in node.sources)


def _before_cast(node: Node) -> Node:
    return node.operands[0] if node.name == "astype" else node


def _has_effect(node: Node) -> bool:
    """Or runs a loop, which may not end on values that make no sense."""
    traits = node.primitive and node.primitive.traits
    return bool(traits and (traits.effect is not Effect.NONE or traits.foreign or node.subgraphs))


def _is_small(node: Node, vectors: set[Node]) -> bool:
    if node.name not in ALGORITHMS or any(x.dtype.char not in "fd" for x in node.sources):
        return False
    order = node.operands[0].shape[-1]
    if node.name in ("eigh", "eigvalsh"):
        signs_matter = node in vectors and not node.params.get("any_signs")
        return bool(node.size) and order in JACOBI_SWEEPS and not signs_matter
    return order <= SMALL_ORDER and all(source.size for source in node.sources)


class _Checks:
    def __init__(
        self, graph: Graph, indexed: set[Node], small: set[Node], plain: Unguarded
    ) -> None:
        self._indexed, self._small, self._plain = indexed, small, plain
        self._build = Builder()
        self._seen: set[tuple[Node, int]] = set()
        self._axes: dict[tuple[int, int], int] = {}
        #: Since the last `require`: whether it happened, the event and the index.
        self._pending: list[tuple[Node, int, Node | None]] = []
        #: What stands for the results of the small matrix functions that have several.
        self._results: dict[Node, list[Node]] = {}
        outputs = rebuilt(graph, self._visit)
        self._flush()
        self.graph = Graph(graph.inputs, self._build.nodes, outputs).pruned()

    def _visit(self, node: Node, original: Node) -> Node:
        make = self._build.make
        if original in self._plain.products:
            node = self._plain.product(self._build, node, original)
        elif node.name == "sum" and _before_cast(original.operands[0]) in self._plain.products:
            node = factored_sum(self._build, node)
        else:
            node = self._without_checks(node, original)
        if original in self._plain.ends:
            for part in (
                [make("real", node), make("imag", node)] if node.dtype.kind == "c" else [node]
            ):
                self._pending.append(
                    (
                        make("logical_not", self._reduced("all", make("isfinite", part))),
                        _DOUBT,
                        None,
                    )
                )
        return node

    def _without_checks(self, node: Node, original: Node) -> Node:
        if node.name == PROJECT and original.operands[0] in self._results:
            return self._results[original.operands[0]][node.params["position"]]
        if original in self._small:
            self._results[original] = self._unroll(node)
            return self._results[original][0]
        if original in self._indexed:
            for axis, indices in enumerate(
                node.operands[node.checks_indices_from :], node.params["axis"]
            ):
                self._check(self._build.unexpanded(indices), axis, node.operands[0].shape[axis])
            return self._build.make(node.name, *node.operands, **node.params | {"checked": True})
        if _has_effect(node):
            self._flush()
        return self._build.add(node)

    def _reduced(self, name: str, x: Node) -> Node:
        return self._build.make(name, x, axes=tuple(range(x.ndim)), keepdims=False)

    def _check(self, indices: Node, axis: int, length: int) -> None:
        if (indices, length) in self._seen:
            return
        self._seen.add((indices, length))
        make = self._build.make
        wide = make("astype", indices, dtype=_INT)
        outside = make("where", make("less", wide, length), _NO_INDEX, wide)
        outside = make(
            "where", make("less", wide, -length), make("maximum", wide, _NO_INDEX + 1), outside
        )
        index = self._reduced("max", outside)
        event = self._axes.setdefault((axis, length), len(self._axes) + 1)
        self._pending.append((make("not_equal", index, _NO_INDEX), event, index))

    def _unroll(self, node: Node) -> list[Node]:
        """In double precision, as NumPy's linear algebra is."""
        build = self._build
        operands = [build.make("astype", x, dtype=_DOUBLE) for x in node.operands]
        *batch, order, columns = operands[-1].shape
        if is_wide := columns > SMALL_ORDER:  # Each column becomes a system of its own.
            swapped = (*range(len(batch)), len(batch) + 1, len(batch))
            a = build.make("reshape", operands[0], shape=(*batch, 1, order, order))
            b = build.make("permute", operands[1], axes=swapped)
            operands = [
                build.make("broadcast_to", a, shape=(*batch, columns, order, order)),
                build.make("reshape", b, shape=(*b.shape, 1)),
            ]
        *results, doubt = build.make_all(
            "unrolled", *operands, of=node.primitive, params=tuple(node.params.items())
        )
        if is_wide:
            rows = build.make("reshape", results[0], shape=(*batch, columns, order))
            results = [build.make("permute", rows, axes=swapped)]
        self._pending.append((self._reduced("any", doubt), _DOUBT, None))
        return [build.make("astype", result, dtype=node.dtype) for result in results]

    def _flush(self) -> None:
        if not self._pending:
            return
        build = self._build
        event = index = build.full((), 0, _INT, self._pending[0][0].device)
        for happened, number, culprit in reversed(self._pending):
            event = build.make("where", happened, number, event)
            index = index if culprit is None else build.make("where", happened, culprit, index)
        doubts = any(number == _DOUBT for _, number, _ in self._pending)
        build.make("require", event, index, axes=tuple(self._axes), doubts=doubts)
        self._pending = []


def with_checks_apart(graph: Graph, *, indices: bool, small_matrices: bool, guards: bool) -> Graph:
    """A simplified graph in which index arrays and small matrices fuse and products lose guards.

    Each is done if asked. With the last two it may raise `DoubtError`, and then has to start anew
    without them. So they are left alone in a graph that cannot run twice.
    """
    small: set[Node] = set()
    is_pure = not any(n.primitive and (n.is_impure or n.primitive.foreign) for n in graph)
    if small_matrices and is_pure:
        vectors = {n.operands[0] for n in graph if n.name == PROJECT and n.params["position"]}
        small = {node for node in graph.nodes if _is_small(node, vectors)}
    plain = unguarded(graph) if guards and is_pure else Unguarded(set(), set())
    indexed = set(filter(_checks_indices, graph.nodes)) if indices else set()
    if not (indexed or small or plain.products):
        return graph
    return _Checks(graph, indexed, small, plain).graph


def may_doubt(graph: Graph) -> bool:
    return any(node.name == require.name and node.params["doubts"] for node in graph.nodes)
