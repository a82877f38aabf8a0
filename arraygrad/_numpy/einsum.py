"""Einstein summation as a sequence of matrix products."""

import functools
import math
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arraygrad._api._arguments import DTypeLike
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._array.handle import make_view
from arraygrad._array.steps import Strided, row_major_strides
from arraygrad._core.value import Shape
from arraygrad._numpy._common import memory_order, together
from arraygrad._numpy.shapes import contiguous

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
#: The label of the last axis that an ellipsis stands for; earlier ones follow it in Unicode.
_FIRST_SPARE = 0x100


class _Term(NamedTuple):
    array: Array
    labels: str

    def arranged(self, *groups: Sequence[str]) -> Array:
        """The array with its axes in the order of the labels in `groups`."""
        axes = [self.labels.index(label) for group in groups for label in group]
        return self.array if axes == sorted(axes) else xp.permute_dims(self.array, axes)

    def summed_except(self, kept: str) -> "_Term":
        axes = tuple(k for k, label in enumerate(self.labels) if label not in kept)
        if not axes:
            return self
        total = xp.sum(self.array, axis=axes, dtype=self.array.dtype)
        return _Term(total, "".join(label for label in self.labels if label in kept))


def _from_sublists(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The form ``einsum(a, [0, 1], b, [1, 2], [0, 2])`` as subscripts and arrays."""

    def spelled(axes: Sequence[Any]) -> str:
        if any(k is not ... and not 0 <= k < len(_LETTERS) for k in axes):
            raise ValueError(f"einsum's labels must lie in [0, {len(_LETTERS)}), but got {axes}")
        return "".join("..." if k is ... else _LETTERS[k] for k in axes)

    end = len(operands) // 2 * 2
    inputs = ",".join(map(spelled, operands[1:end:2]))
    return "->".join([inputs, *map(spelled, operands[end:])]), operands[0:end:2]


def _expanded(term: str, count: int) -> str:
    return term.replace("...", "".join(chr(_FIRST_SPARE + k) for k in reversed(range(count))))


@functools.lru_cache(maxsize=512)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
    """One label for each axis of each operand and of the result, and the labels' lengths."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    for term in (*terms, right):
        if not set(term.replace("...", "", 1)) <= set(_LETTERS):
            raise ValueError(f"einsum's term {term!r} may hold only letters and one '...'")
    if len(terms) != len(shapes):
        raise ValueError(f"{subscripts!r} names {len(terms)} operands, but got {len(shapes)}")
    spare = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes)]
    sizes: dict[str, int] = {}
    inputs = list(map(_expanded, terms, spare))
    for term, labels, shape in zip(terms, inputs, shapes):
        if len(labels) != len(shape):
            raise ValueError(f"einsum's term {term!r} does not fit an operand of shape {shape}")
        own = dict(zip(labels, shape))
        for label, size in zip(labels, shape):
            if own[label] != size or (size != 1 and sizes.get(label, 1) not in (1, size)):
                raise ValueError(f"the shapes {shapes} do not agree under {subscripts!r}")
            sizes[label] = sizes.get(label, 1) if size == 1 else size
    if not arrow:
        right = "..." + "".join(sorted(k for k in _LETTERS if left.count(k) == 1))
    elif max(spare) and "..." not in right:
        raise ValueError(f"the output of {subscripts!r} needs '...' too")
    output = _expanded(right, max(spare))
    if len(set(output)) < len(output) or not set(output) <= set(sizes):
        raise ValueError(
            f"each output label of {subscripts!r} must be unique and name an input axis"
        )
    return inputs, output, sizes


def _simplified(x: Array, labels: str, sizes: dict[str, int]) -> _Term:
    """A view without axes that only broadcast, and with the diagonal of repeated labels."""
    kept = "".join(dict.fromkeys(k for k, size in zip(labels, x.shape) if size == sizes[k]))
    shape = tuple(sizes[label] for label in kept)
    if len(set(labels)) < len(labels):
        steps = row_major_strides(x.shape)
        merged = tuple(sum(s for k, s in zip(labels, steps) if k == label) for label in kept)
        x = make_view(x, Strided(0, merged, shape))
    return _Term(x if x.shape == shape else xp.reshape(x, shape), kept)


def _contract(a: _Term, b: _Term, needed: str, sizes: dict[str, int]) -> _Term:
    a, b = a.summed_except(needed + b.labels), b.summed_except(needed + a.labels)
    batch = [k for k in a.labels if k in b.labels and k in needed]
    inner = [k for k in a.labels if k not in needed]
    rows = [k for k in a.labels if k not in b.labels]
    columns = [k for k in b.labels if k not in a.labels]
    labels = "".join((*batch, *rows, *columns))

    def merged(term: _Term, *groups: list[str]) -> Array:
        lengths = [math.prod(sizes[k] for k in group) for group in groups]
        return xp.reshape(term.arranged(batch, *groups), (*(sizes[k] for k in batch), *lengths))

    if not inner or (batch and not rows and not columns):  # No work for BLAS, but it fuses.
        every = labels + "".join(inner)
        x, y = (
            t.arranged([k for k in every if k in t.labels])[
                (*(slice(None) if k in t.labels else None for k in every), ...)
            ]
            for t in (a, b)
        )
        return _Term(x * y, every).summed_except(labels)
    product = xp.matmul(merged(a, rows, inner), merged(b, inner, columns))
    return _Term(xp.reshape(product, [sizes[k] for k in labels]), labels)


@functools.lru_cache(maxsize=512)
def _path(equation: str, shapes: tuple[Shape, ...], method: str) -> Sequence[Sequence[int]]:
    import opt_einsum

    return opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=method)[0]


def _order(terms: list[_Term], output: str, optimize: Any) -> Sequence[Sequence[int]]:
    if isinstance(optimize, list | tuple) and optimize and optimize[0] == "einsum_path":
        return optimize[1:]
    if optimize not in (None, True, False, "auto", "greedy", "optimal"):
        raise ValueError(
            f"optimize must be 'greedy', 'optimal', a path or a bool, not {optimize!r}"
        )
    if len(terms) < 3:
        return [range(len(terms))]
    equation = ",".join(term.labels for term in terms) + "->" + output
    method = optimize if isinstance(optimize, str) else "auto"
    return _path(equation, tuple(term.array.shape for term in terms), method)


def einsum(
    *operands: Any,
    optimize: Any = True,
    dtype: DTypeLike = None,
    casting: str = "safe",
    order: str = "K",
) -> Array:
    """Sum products of elements as the subscripts say, in NumPy's notation.

    Three or more operands are always contracted in pairs, in an order that opt_einsum finds.

    >>> xp.einsum("ij,j->i", xp.ones((2, 3)), xp.ones(3))
    Array([3., 3.], dtype=float64)
    """
    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    is_text = isinstance(operands[0], str)
    subscripts, sources = (operands[0], operands[1:]) if is_text else _from_sublists(operands)
    arrays = together(*sources)
    inputs, output, sizes = _parse(subscripts, tuple(x.shape for x in arrays))
    dtype = np.result_type(*(x.dtype for x in arrays)) if dtype is None else np.dtype(dtype)
    arrays = [x if x.dtype == dtype else x.astype(dtype, casting=casting) for x in arrays]
    terms = [_simplified(x, labels, sizes) for x, labels in zip(arrays, inputs)]
    for positions in _order(terms, output, optimize):
        result, *waiting = (terms[k] for k in positions)
        terms = [term for k, term in enumerate(terms) if k not in positions]
        while waiting:
            partner = waiting.pop()
            needed = output + "".join(term.labels for term in (*terms, *waiting))
            result = _contract(result, partner, needed, sizes)
        terms.append(result)
    if len(terms) > 1:
        raise ValueError(f"the path {optimize} leaves {len(terms)} operands uncontracted")
    total = terms[0].summed_except(output).arranged(output)
    if (order := memory_order(order)) in "CF":
        total = contiguous(total, order)
    return total[...] if total.ndim else total[()]


class EinsumFunctions:
    einsum = staticmethod(einsum)
