"""The statements for matrix products."""

from arraygrad._compiler.loops.building import Builder, reduce_into
from arraygrad._compiler.loops.ir import Effect, Parts, Product, View
from arraygrad._graph.graph import Node

#: A constant matrix of up to this many elements is worth a transposed copy.
_TRANSPOSED_SIZE = 1 << 16


def _has_rows(view: View) -> bool:
    return view.cells is not None and view.strides[-1] == 1


def _product_as_sum(build: Builder, out: View, a: View, b: View, guarded: bool, sign: int) -> None:
    e, last = build.e, len(out.shape)
    space = (*a.shape, b.shape[-1])
    factors = build.load(a.with_axis(last), space), build.load(b.with_axis(last - 2), space)
    term = e("multiply", *factors)
    term = e.make("discard", term.dtype, (term, *factors)) if guarded else term
    term = e("negative", term) if sign < 0 else term
    if a.shape[-1] == 1:
        build.store(out, e("add", build.load(out), term) if sign else term)
    elif sign:
        build.nest(space, [Effect(build.load(out.with_axis(last - 1), space), term, "add")])
    else:
        reduce_into(build, out.with_axis(last - 1), space, term, "add")


def _product(build: Builder, out: View, a: View, b: View, guarded: bool, sign: int) -> None:
    if out.shape[-1] == 1:
        out, a, b = out.transposed(), b.transposed(), a.transposed()
    (m, k), n = a.shape[-2:], b.shape[-1]
    is_steady = build.depth_for([b]) < build.depth and b.size <= _TRANSPOSED_SIZE
    if min(k, n) == 1 or not (_has_rows(b) or is_steady or m > 1) or a.cells is None:
        _product_as_sum(build, out, a, b, guarded, sign)
        return
    if not _has_rows(b):
        with build.hoisted([b]):
            own = tuple(size if stride else 1 for size, stride in zip(b.shape[:-2], b.strides))
            b = build.copied(b._replace(shape=(*own, k, n))).expanded(b.shape)
    build.append(Product(out, a, b, guarded, sign))


def matmul(build: Builder, node: Node, a: Parts, b: Parts) -> Parts | None:
    if node.dtype.kind not in "fc":
        return None
    result, batch = build.array(node), node.shape[:-2]
    a, b = (tuple(view.expanded((*batch, *view.shape[-2:])) for view in x) for x in (a, b))
    terms = [(0, 0, 0, 0), (0, 1, 1, -1), (1, 0, 1, 0), (1, 1, 0, 1)]
    for part, left, right, sign in terms if len(a) == 2 else terms[:1]:
        _product(build, result[part], a[left], b[right], any(node.params["guards"]), sign)
    return result
