"""Rewrites that pay only where the graph is going to be fused."""

import numpy as np

from arraygrad._compiler.fusion.ir import SHORT_AXIS
from arraygrad._compiler.fusion.roots import is_unrolled_reduction
from arraygrad._compiler.graph import Node
from arraygrad._compiler.passes import Builder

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
    guards = node.params["guards"]
    name = "mutual" if all(guards) else "scale" if any(guards) else "multiply"
    terms = build.make(name, *(factors[::-1] if guards[1] else factors))
    axes = [terms.ndim - 3 + order.index("k")]
    return build.make("sum", terms, axes=tuple(axes), keepdims=False)


def long_sums_in_double(build: Builder, node: Node) -> Node | None:
    """Running sums of float32 lose digits that NumPy's pairwise sums keep."""
    if node.name != "sum" or node.dtype != np.float32 or is_unrolled_reduction(node):
        return None
    x = node.operands[0]
    if x.size <= _SHORT_SUM * node.size:
        return None
    wide = build.make("sum", build.make("astype", x, dtype=np.dtype(float)), **node.params)
    return build.make("astype", wide, dtype=node.dtype)
