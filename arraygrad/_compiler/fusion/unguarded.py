"""Finding the products of a derivative that may go without their test for zeros.

A plain product differs from a guarded one only where it is NaN. So along operations that pass NaN
on, each element is right or NaN, and one look at the end replaces a test at every step. That look
finds infinities too, so products may be rearranged where only rounding and overflow change.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from arraygrad._compiler.fusion.expressions import DTYPES
from arraygrad._core.traits import Form
from arraygrad._graph.graph import PROJECT, Graph, Node
from arraygrad._graph.passes import Builder
from arraygrad._ops.reductions import reduced_shape

_GUARDED = ("scale", "unscale")
_QUOTIENTS = ("unscale", "divide")
_PASSING_FORMS = (Form.REINDEX, Form.UPDATE, Form.JOIN)
_PASSING = {
    *_GUARDED, "add", "subtract", "multiply", "divide", "negative", "square", "where", "astype",
    "sum", "matmul", "gather", "scatter", "scatter_add", "cumulative_sum", "real", "imag",
    "as_complex", "fft", "rfft", "irfft", "butterflies", PROJECT,
}  # fmt: skip
#: In elements: the guards that have to go before the check and a second attempt are worth it.
_LEAST_SAVING = 1 << 17


class Unguarded(NamedTuple):
    products: set[Node]
    #: The nodes that have to be finite.
    ends: set[Node]
    #: The divisors that serve several quotients.
    shared: Collection[Node] = ()

    def product(self, build: Builder, node: Node, original: Node) -> Node:
        """For one of the `products`, given as it was and on its new operands."""
        x, y = node.operands
        if node.name not in _QUOTIENTS:
            return build.make("multiply", x, y)
        if type(y) is Node and y.dtype == node.dtype:
            if type(x) is Node and (y.size < node.size or original.operands[1] in self.shared):
                return build.make("multiply", x, build.make("divide", 1.0, y))
        return build.make("divide", x, y)


def factored_sum(build: Builder, node: Node) -> Node:
    """A sum of products, with a factor that all terms share taken out.

    The sum that remains is often one that the forward pass has too, as in a softmax.
    """
    terms, axes = node.operands[0], node.params["axes"]
    if terms.name == "astype":
        terms = terms.operands[0]
    if terms.name == "multiply" and len(terms.sources) == 2:
        for factor, rest in terms.operands, terms.operands[::-1]:
            shape = (1,) * (terms.ndim - factor.ndim) + factor.shape
            if rest.shape == terms.shape and all(shape[axis] == 1 for axis in axes):
                wide = build.make("astype", rest, dtype=node.dtype)
                total = build.make("sum", wide, axes=axes, keepdims=False)
                total = build.make("reshape", total, shape=reduced_shape(rest.shape, axes, True))
                return build.make(
                    "reshape", build.make("multiply", total, factor), shape=node.shape
                )
    return build.add(node)


def _quotients_in_slopes(graph: Graph, products: set[Node]) -> set[Node]:
    """Those that are nothing but factors of the `products`, and so not the user's arithmetic."""
    factors, users, outputs = set(products), graph.users(), set(graph.outputs)
    for node in reversed(graph.nodes):
        if node.name in ("divide", "multiply", "negative") and node not in outputs:
            if factors.issuperset(users[node]):
                factors.add(node)
    return {node for node in factors if node.name == "divide" and node.dtype in DTYPES}


def unguarded(graph: Graph) -> Unguarded:
    products = {n for n in graph.nodes if n.name in _GUARDED and n.dtype in DTYPES and n.size > 1}
    reached, ends = set(products), set()
    for node in graph.nodes:
        if sources := reached.intersection(node.sources):
            if (node.form in _PASSING_FORMS or node.name in _PASSING) and node.dtype.kind in "fc":
                reached.add(node)
            else:
                ends |= sources
    ends |= reached.intersection(graph.outputs)
    saving = sum(node.size for node in products) - sum(node.size for node in ends) // 2
    if saving < _LEAST_SAVING:
        return Unguarded(set(), set())
    products |= _quotients_in_slopes(graph, products)
    divisors = Counter(node.operands[1] for node in products if node.name in _QUOTIENTS)
    return Unguarded(products, ends, {divisor for divisor, count in divisors.items() if count > 1})
