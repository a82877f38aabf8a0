"""Rewrites that pay only where the graph is going to be fused."""

import math
from collections.abc import Collection

import numpy as np

from arraygrad._compiler.fusion import searches
from arraygrad._compiler.fusion.checks import with_checks_apart
from arraygrad._compiler.fusion.complex_pairs import as_real_pairs
from arraygrad._compiler.fusion.expressions import cost_of_node
from arraygrad._compiler.fusion.ir import SHORT_AXIS
from arraygrad._devices import keys
from arraygrad._graph.graph import Graph, Node
from arraygrad._graph.passes import Builder, simplify
from arraygrad._ops.gathering import gathered_shape
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.reductions import reduced_shape

#: Below this many multiplications, calling BLAS costs more than the product.
_SMALL_PRODUCT = 1 << 14
#: A float32 sum of up to this many terms is accurate enough as it is.
_SHORT_SUM = 256


def _is_transposed(node: Node) -> bool:
    return node.name == "permute" and node.params["axes"][-1] != node.ndim - 1


def thin_products_as_sums(build: Builder, node: Node) -> Node | None:
    """A matrix product that is bound by memory or by overhead, as operations that fuse."""
    if node.name != "matmul" or node.dtype.char not in "fd" or not node.size:
        return None
    return _thin_product(build, node)


def thin_complex_products_as_sums(build: Builder, node: Node) -> Node | None:
    if node.name != "matmul" or node.dtype.char not in "FD" or not node.size:
        return None
    return _thin_product(build, node)


def _thin_product(build: Builder, node: Node) -> Node | None:
    a, b = node.operands
    (m, k), n = a.shape[-2:], b.shape[-1]
    if not k or (min(m, k, n) > SHORT_AXIS // 2 and m * k * n > _SMALL_PRODUCT and k > SHORT_AXIS):
        return None
    # The loops follow the memory of the larger operand.
    if a.size >= b.size:
        order = "kmn" if _is_transposed(a) else "mkn"
    else:
        order = "mnk" if _is_transposed(b) else "mkn"
    factors = []
    for matrix, names in (a, "mk"), (b, "kn"):
        batch = matrix.ndim - 2
        axes = [batch + names.index(name) for name in order if name in names]
        matrix = build.make("permute", matrix, axes=(*range(batch), *axes))
        sizes = [{"m": m, "k": k, "n": n}[name] if name in names else 1 for name in order]
        factors.append(build.make("reshape", matrix, shape=(*matrix.shape[:batch], *sizes)))
    terms = build.make("scale" if any(node.params["guards"]) else "multiply", *factors)
    return _sum(build, terms, axes=(terms.ndim - 3 + order.index("k"),), keepdims=False)


def _sum(build: Builder, x: Node, *, axes: tuple[int, ...], keepdims: bool) -> Node:
    """Running sums of float32 would lose digits that NumPy's pairwise sums keep."""
    long = x.dtype == np.float32 and math.prod(x.shape[axis] for axis in axes) > _SHORT_SUM
    terms = build.make("astype", x, dtype=np.dtype(float)) if long else x
    total = build.make("sum", terms, axes=axes, keepdims=False)  # In one form, to merge equal ones.
    total = build.make("reshape", total, shape=reduced_shape(x.shape, axes, keepdims))
    return build.make("astype", total, dtype=x.dtype)


def long_sums_in_double(build: Builder, node: Node) -> Node | None:
    return _sum(build, *node.operands, **node.params) if node.name == "sum" else None


def _sliced_shape(x: Node) -> tuple[int, ...] | None:
    """The shape of the arrays of which `x` is a cheap function of large, contiguous slices."""
    shapes: set[tuple[int, ...] | None] = set()
    pending = [x]
    for _ in range(24):
        if not pending:
            return shapes.pop() if len(shapes) == 1 else None
        node = pending.pop()
        if isinstance(node.primitive, Elementwise) and cost_of_node(node) == 1:
            pending += [source for source in set(node.sources) if source.shape]
        elif node.name == "index" and node.shape == x.shape:
            base = node.operands[0]
            if any(type(part) is not slice or part.step != 1 for part in node.params["key"]):
                return None
            shapes.add(base.shape if 10 * node.size > 9 * base.size else None)
        else:
            return None
    return None


def stencil_sums_over_whole_arrays(build: Builder, node: Node) -> Node | None:
    """A sum over slices, padded with zeros, shares its pass with the gradient of the array."""
    if node.name != "sum" or node.size != 1 or node.operands[0].size < _SMALL_PRODUCT:
        return None
    x = node.operands[0]
    if (shape := _sliced_shape(x)) is None or len(node.params["axes"]) < x.ndim:
        return None
    padded = build.make(
        "assign", build.full(shape, 0, x.dtype, x.device), x, key=keys.whole(x.shape)
    )
    return _sum(build, padded, **node.params)


def norms_as_sums(build: Builder, node: Node) -> Node | None:
    """The Euclidean norm of real numbers, scaled exactly where their squares are out of range."""
    if node.name != "euclidean_norm" or not node.operands[0].size:
        return None
    x, axes = node.operands[0], node.params["axes"]
    if x.dtype.char not in "fd":
        return None
    largest = build.make("max", build.make("abs", x), axes=axes, keepdims=True)
    limit = np.finfo(x.dtype).maxexp
    edge, power = 2.0 ** (limit // 4), 2.0 ** (5 * limit // 8)
    one = build.full((), 1, x.dtype, x.device)
    factor = build.make("where", build.make("less", largest, 1 / edge), power, one)
    factor = build.make("where", build.make("greater", largest, edge), 1 / power, factor)
    squares = build.make("square", build.make("multiply", x, factor))
    root = build.make("sqrt", _sum(build, squares, axes=axes, keepdims=True))
    return build.make("reshape", build.make("divide", root, factor), shape=node.shape)


def long_scatters_in_double(build: Builder, node: Node) -> Node | None:
    if node.name != "scatter_add" or node.dtype != np.float32:
        return None
    x, value, *indices = node.operands
    if math.prod(gathered_shape(x.shape, indices, node.params["axis"])) <= _SHORT_SUM * x.size:
        return None
    wide = (build.make("astype", operand, dtype=np.dtype(float)) for operand in (x, value))
    return build.make(
        "astype", build.make(node.name, *wide, *indices, **node.params), dtype=x.dtype
    )


ALL = (thin_products_as_sums, norms_as_sums, stencil_sums_over_whole_arrays, long_sums_in_double)


def prepared(
    graph: Graph, emits: Collection[str], *, small_matrices: bool, guards: bool = False
) -> Graph:
    """A traced graph, ready to `fuse` for a target that `emits` these instructions."""
    if "complex" in emits and any(node.dtype.kind == "c" for node in graph):
        graph = as_real_pairs(
            simplify(graph, [thin_complex_products_as_sums]), transforms="fourier" in emits
        )
    indexed = (long_scatters_in_double, *searches.ALL) if "scatter" in emits else ()
    graph = simplify(graph, (*ALL, *indexed))
    return with_checks_apart(
        graph, indices="gather" in emits, small_matrices=small_matrices, guards=guards
    )
