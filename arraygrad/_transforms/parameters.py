"""The public functions on trees of parameters: their leaves, a map over them, and one vector."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

from arraygrad._array.array import Array
from arraygrad._array.operands import array_operand, promoted
from arraygrad._array.shadows import followed
from arraygrad._core.value import DType, Shape
from arraygrad._follow.running import resolved
from arraygrad._ops.fitting import cast
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.shapes import copy, reshaped
from arraygrad._transforms.arguments import Parameters
from arraygrad._transforms.boundary import deliver, is_numeric
from arraygrad._transforms.objects import Nesting


def tree_leaves(tree: Any) -> list[Any]:
    """The numbers and arrays in a tree. Those of a dict come in the order of its sorted keys.

    >>> ag.tree_leaves({"w": [1.0, 2.0], "name": "fit", "b": 3.0})
    [3.0, 1.0, 2.0]
    """
    return list(filter(is_numeric, Nesting(tree, is_numeric).leaves))


def tree_map(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with ``f(leaf, *leaves of the others)`` in the place of each number and array.

    A leaf stays as it is where another tree has None, as a gradient has for a static leaf.

    >>> ag.tree_map(lambda p, g: p - g, {"w": 3.0, "steps": 5}, {"w": 1.0, "steps": None})
    {'w': 2.0, 'steps': 5}
    """
    nesting, function = Nesting(tree, is_numeric), resolved(f) if followed.get() else f
    columns = zip(nesting.leaves, *(nesting.leaves_of(other, "other trees") for other in others))
    return nesting.unflatten([
        function(leaf, *rest) if is_numeric(leaf) and all(x is not None for x in rest) else leaf
        for leaf, *rest in columns
    ])  # fmt: skip


class _Unravel:
    """From a vector to a tree. It pickles if the tree does."""

    def __init__(self, tree: Any, specs: list[tuple[Shape, DType]]) -> None:
        self._tree, self._specs = tree, specs
        self._parameters = Parameters(tree)
        self._bounds = [0, *itertools.accumulate(math.prod(shape) for shape, _ in specs)]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Unravel, (self._tree, self._specs)

    def __call__(self, vector: Any) -> Any:
        value = array_operand(vector)
        if value.shape != (self._bounds[-1],):
            raise ValueError(
                f"this tree has {self._bounds[-1]} parameters, but got an array of shape "
                f"{value.shape}. Pass a vector of that length."
            )
        parts = (take_slice(value, 0, slice(*span)) for span in itertools.pairwise(self._bounds))
        leaves = [
            copy(cast(reshaped(part, shape), dtype))
            if shape
            else cast(take_slice(part, 0, 0), dtype)
            for part, (shape, dtype) in zip(parts, self._specs)
        ]
        raw = not isinstance(vector, Array)
        return self._parameters.updated(leaves, lambda leaf: deliver(leaf, raw))


def tree_ravel(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The floating leaves of a tree as one vector, and the function from such a vector to a tree.

    Both are differentiable. The new tree has the shapes, dtypes and static leaves of this one.

    >>> vector, unravel = ag.tree_ravel({"w": np.ones(2), "b": 0.5, "name": "fit"})
    >>> vector
    array([0.5, 1. , 1. ])
    >>> unravel(2 * vector)
    {'w': array([2., 2.]), 'b': np.float64(1.0), 'name': 'fit'}
    """
    leaves = Parameters(tree).floating
    if not leaves:
        raise TypeError("tree_ravel needs floating arrays or floats, but the tree has none")
    specs = [(value.shape, value.dtype) for value in map(array_operand, leaves)]
    parts = [reshaped(value, (value.size,)) for value in promoted(*leaves)]
    raw = not any(isinstance(leaf, Array) for leaf in leaves)
    return deliver(concat(*parts, axis=0), raw), _Unravel(tree, specs)
