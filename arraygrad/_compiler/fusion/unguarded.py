"""Finding the products of a derivative that may go without their test for zeros.

A plain product differs from a guarded one only where it is NaN. So along operations that pass NaN
on, each element is right or NaN, and one look for NaN at the end replaces a test at every step.
"""

from typing import NamedTuple

from arraygrad._compiler.fusion.expressions import DTYPES
from arraygrad._core.traits import Form
from arraygrad._graph.graph import PROJECT, Graph, Node

PLAIN = {"scale": "multiply", "mutual": "multiply", "unscale": "divide"}
_PASSING_FORMS = (Form.REINDEX, Form.UPDATE, Form.JOIN)
_PASSING = {
    *PLAIN, "add", "subtract", "multiply", "divide", "negative", "square", "where", "astype", "sum",
    "matmul", "gather", "scatter", "scatter_add", "cumulative_sum", "real", "imag", "as_complex",
    "fft", "rfft", "irfft", "butterfly", PROJECT,
}  # fmt: skip
#: In elements: the guards that have to go before the check and a second attempt are worth it.
_LEAST_SAVING = 1 << 17


class Unguarded(NamedTuple):
    products: set[Node]
    #: The nodes in which to look for NaN.
    ends: set[Node]


def unguarded(graph: Graph) -> Unguarded:
    products = {n for n in graph.nodes if n.name in PLAIN and n.dtype in DTYPES and n.size > 1}
    reached, ends = set(products), set()
    for node in graph.nodes:
        if sources := reached.intersection(node.sources):
            if (node.form in _PASSING_FORMS or node.name in _PASSING) and node.dtype.kind in "fc":
                reached.add(node)
            else:
                ends |= sources
    ends |= reached.intersection(graph.outputs)
    saving = sum(node.size for node in products) - sum(node.size for node in ends)
    return Unguarded(products, ends) if saving >= _LEAST_SAVING else Unguarded(set(), set())
