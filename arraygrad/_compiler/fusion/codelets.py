"""The primitives of which one iteration computes many elements of several results."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from arraygrad._compiler.fusion.complex_formulas import Pair, multiply
from arraygrad._compiler.fusion.fourier import short_transform
from arraygrad._compiler.fusion.ir import Index, Position
from arraygrad._compiler.fusion.small_matrices import ALGORITHMS
from arraygrad._compiler.fusion.terms import Term
from arraygrad._core.value import Shape
from arraygrad._graph.graph import Node

_Reader: TypeAlias = Callable[[Node, Index], Term]
#: Each with the position of its result, and its index there.
_Elements: TypeAlias = Iterator[tuple[int, Index, Term]]


class Codelet(NamedTuple):
    iterations: Shape
    #: Those of one iteration, given how to read an element of an operand.
    elements: Callable[[_Reader, Index], _Elements]


def _of_matrices(node: Node) -> Codelet:
    batch = node.operands[0].shape[:-2]
    specs = node.primitive.infer(*node.operands, **node.params)

    def entries(shape: Shape, index: Index) -> list[Index]:
        return [(*index, *((-1, 0, k) for k in at)) for at in np.ndindex(shape[len(batch) :])]

    def elements(read: _Reader, index: Index) -> _Elements:
        matrices = []
        for x in node.operands:
            flat, columns = [read(x, at) for at in entries(x.shape, index)], x.shape[-1]
            matrices.append([flat[k : k + columns] for k in range(0, len(flat), columns)])
        results, doubt = ALGORITHMS[node.params["of"].name](
            *matrices, **dict(node.params["params"])
        )
        for position, (terms, spec) in enumerate(zip([*results, [doubt]], specs, strict=True)):
            for at, term in zip(entries(spec.shape, index), terms, strict=True):
                yield position, at, term

    return Codelet(batch, elements)


def _shifted(position: Position, distance: int) -> Position:
    return position[0], position[1], position[2] + distance


def _of_butterflies(node: Node) -> Codelet:
    axis, radix = node.params["axis"], node.params["radix"]
    real, imag, *twiddle = node.operands
    remaining, done = node.shape[axis], real.shape[axis + 1]

    def elements(read: _Reader, index: Index) -> _Elements:
        before, (first, second), after = index[:axis], index[axis : axis + 2], index[axis + 2 :]
        sources = [(*before, _shifted(first, j * remaining), second, *after) for j in range(radix)]
        results = short_transform([Pair(read(real, at), read(imag, at)) for at in sources])
        for k, z in enumerate(results):
            if k and twiddle:
                z = multiply(z, Pair(*(read(part, ((-1, 0, k), first)) for part in twiddle)))
            for position, term in enumerate(z):
                yield position, (*before, first, _shifted(second, k * done), *after), term

    return Codelet((*node.shape[: axis + 1], *real.shape[axis + 1 :]), elements)


CODELET_OF = {"unrolled": _of_matrices, "butterflies": _of_butterflies}
