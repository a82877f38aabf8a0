"""Whole Jacobians and Hessians, as batches of products."""

import contextlib
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.transposing import LinearTape
from arraygrad._core.pins import Trust
from arraygrad._core.value import (
    DType,
    Shaped,
    Slopes,
    Value,
    device_of,
    is_complex,
    is_inexact,
    to_host,
)
from arraygrad._errors import GradientLostError, NotDifferentiableError
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import cast, full, zeros_like
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.shapes import constant, move_axis, reshaped
from arraygrad._transforms.boundary import Argnums, FlatFunction, Function, Transformed
from arraygrad._transforms.directions import Directions, Seed, images_under
from arraygrad._transforms.flat import Like, likes, picked, present
from arraygrad._transforms.holomorphic import (
    no_single_derivative,
    probe,
    require_commuting,
    require_complex,
    require_complex_linear,
)
from arraygrad._transforms.linear_maps import Map
from arraygrad._transforms.points.settling import settled
from arraygrad._transforms.sparse.jacobians import SparseJacobian
from arraygrad._transforms.sparse.layout import Layout

#: ``blocks[i][j]`` is the derivative of result i in argument j, as a matrix, or None for zero.
_Blocks: TypeAlias = list[list[Value | None]]
#: The function's outputs, and the blocks of its results.
_Found: TypeAlias = tuple[list[Value], _Blocks]
#: Forward mode keeps none of the function's intermediate values for so many input elements.
_WITHOUT_TAPE = 32


class _UnitVectors:
    """Those of all `sources`. A complex one has a second set, multiplied by `turn`.

    For a `holomorphic` function, one last direction takes the place of those sets, as a check.
    """

    def __init__(self, sources: Sequence[Value], turn: complex, holomorphic: bool) -> None:
        self._like, self._turn, self._holomorphic = likes(sources), turn, holomorphic
        sizes = [s.size * is_inexact(s) * (1 + self._is_paired(s)) for s in sources]
        *self._starts, count = 0, *itertools.accumulate(sizes)
        self.count = count + holomorphic

    def _is_paired(self, source: Shaped) -> bool:
        return source.dtype.kind == "c" and not self._holomorphic

    def _seed(self, like: Like, start: int) -> Seed:
        labels = start + np.arange(math.prod(like.shape)).reshape(like.shape)
        terms: list[tuple[Any, Any]] = [(np.asarray(labels), None)]
        if self._holomorphic:
            terms.append((np.full(like.shape, self.count - 1), probe(labels)))
        elif self._is_paired(like):
            terms.append((np.asarray(labels + labels.size), self._turn))
        return Seed(like, terms)

    def seeds(self) -> list[Seed | None]:
        pairs = zip(self._like, self._starts)
        return [self._seed(like, start) if is_inexact(like) else None for like, start in pairs]

    def _rows(self, matrix: Value | None, like: Like, start: int) -> Value | None:
        if matrix is None or not is_inexact(like):
            return None
        size = math.prod(like.shape)
        rows = take_slice(matrix, 0, slice(start, start + size))
        if not self._is_paired(like):
            return rows
        if is_complex(matrix):
            raise no_single_derivative()
        return rows + 1j * take_slice(matrix, 0, slice(start + size, start + 2 * size))

    def split(self, images: Slopes) -> _Blocks:
        """For each source and each of `images`, the rows that belong to that source."""
        matrices = [
            None if image is None else reshaped(image, (self.count, math.prod(image.shape[1:])))
            for image in images
        ]
        if self._holomorphic:
            for matrix in picked(matrices, present(matrices)):
                require_complex_linear(matrix)
        return [
            [self._rows(matrix, like, start) for matrix in matrices]
            for like, start in zip(self._like, self._starts)
        ]

    def under(self, apply: Map) -> _Blocks:
        return self.split(images_under(apply, self.seeds(), self.count, "jacobian"))


def _from_columns(columns: _Blocks, results: int) -> _Blocks:
    return [
        [None if (block := column[k]) is None else move_axis(block, 0, 1) for column in columns]
        for k in range(results)
    ]


def _transposed(pullback: Map, outputs: Sequence[Value]) -> Map:
    """The pushforward, as the pullback of the pullback, so that the function runs only once."""
    spots: list[int] = []

    def pull(*seeds: Value) -> list[Value]:
        results = pullback([seed if is_inexact(seed) else None for seed in seeds])
        spots[:] = present(results)
        return picked(results, spots)

    tape = LinearTape("jacobian", "cotangent", optional=True)
    push = linearize(pull, list(map(zeros_like, outputs)), tape)[1]
    if tape.has_reports:  # As by rows, a repeated eigenvalue must not pass in silence.
        ramps = (np.linspace(1, 2, o.size, dtype=o.dtype).reshape(o.shape) for o in outputs)
        pullback([constant(r, like=o) if is_inexact(o) else None for r, o in zip(ramps, outputs)])
    return lambda tangents: push(picked(tangents, spots))


def _forward(flat: FlatFunction, holomorphic: bool) -> _Found:
    units = _UnitVectors(flat.primals, 1j, holomorphic)
    directions = Directions(units.seeds(), units.count, "jacobian", few=_WITHOUT_TAPE)
    with directions.tangents() as tangents:
        outputs, slopes = push_forward(flat, flat.primals, tangents, "jacobian")
        outputs = directions.common(outputs)
        if holomorphic:
            require_complex(outputs[: flat.count], "result")
        columns = units.split(directions.images(slopes[: flat.count]))
    return outputs, _from_columns(columns, flat.count)


def _from_tape(flat: FlatFunction, mode: str, holomorphic: bool) -> _Found:
    primals = flat.primals
    outputs, pullback = linearize(flat, primals, "jacobian")
    results = outputs[: flat.count]
    if holomorphic:
        require_complex(results, "result")
    columns = _UnitVectors(primals, 1j, holomorphic)
    rows = _UnitVectors(results, -1j, holomorphic)
    if mode == "auto" and rows.count > 2 * columns.count:
        # Hooks, and custom rules that are not evidently linear, still work by rows.
        with contextlib.suppress(GradientLostError, NotDifferentiableError):
            return outputs, _from_columns(columns.under(_transposed(pullback, results)), flat.count)
    blocks = rows.under(pullback)
    if not holomorphic:
        blocks = [
            [conjugate(b) if b is not None and is_complex(p) else b for b, p in zip(row, primals)]
            for row in blocks
        ]
    return outputs, blocks


def _dense(flat: FlatFunction, mode: str, holomorphic: bool) -> tuple[list[Value], list[Value]]:
    """The outputs, and the blocks of the Jacobian, row by row."""
    primals = flat.primals
    if mode == "forward":
        outputs, blocks = _forward(flat, holomorphic)
    else:
        outputs, blocks = _from_tape(flat, mode, holomorphic)
    return outputs, [
        _block(b, out, p) for row, out in zip(blocks, outputs) for b, p in zip(row, primals)
    ]


def _dtype_of_block(out: Value, primal: Value) -> DType:
    return np.promote_types(primal.dtype, np.complex64) if is_complex(out) else primal.dtype


def _block(matrix: Value | None, out: Value, primal: Value) -> Value:
    shape, dtype = (*out.shape, *primal.shape), _dtype_of_block(out, primal)
    if matrix is None:
        return full(shape, 0, dtype, device_of(primal))
    return cast(reshaped(matrix, shape), dtype)


def _sparse(
    flat: FlatFunction, mode: str, holomorphic: bool, sparse: SparseJacobian
) -> tuple[Sequence[Value], list[Any]]:
    primals = flat.primals
    if not holomorphic and any(map(is_complex, primals)):
        raise TypeError(
            "a sparse derivative needs real arguments, or holomorphic=True. Pass the real and "
            "imaginary parts as real arrays."
        )
    layouts: list[Layout] = []

    def compute(run: FlatFunction) -> tuple[list[Value], Slopes]:
        outputs, layout, entries, modes = sparse.entries(run, run.primals, mode, lambda: run.count)
        if holomorphic:
            require_complex(outputs[: run.count], "result")
            require_commuting(modes(False), run.primals)
        layouts.append(layout)
        return outputs, layouts[0].take_from(layout, entries)

    while True:
        outputs, slopes = settled(flat, compute)
        entries, outside = picked(slopes, (0, 1))
        if len(layouts) == 1 or not to_host(outside, "a sparse derivative"):
            break
        # The branch for this one point lacks entries that the function has all around it.
        layouts[:] = [functools.reduce(Layout.joined, layouts)]
    dtypes = [_dtype_of_block(out, p) for out in outputs[: flat.count] for p in primals]
    return outputs, layouts[0].blocks(entries, dtypes)


def _jacobian(
    f: Function,
    args: Any,
    kwargs: Any,
    argnums: Argnums,
    mode: str,
    has_aux: bool = False,
    holomorphic: bool = False,
    sparse: SparseJacobian | None = None,
) -> Any:
    flat = FlatFunction(f, args, kwargs, argnums, "jacobian", has_aux)
    if holomorphic:
        require_complex(flat.primals, "argument")
    with Trust():  # What is saved is used before the caller can write to it.
        if sparse is None:
            outputs, values = settled(flat, lambda run: _dense(run, mode, holomorphic))
            blocks = flat.deliver(picked(values, present(values)))
        else:
            outputs, blocks = _sparse(flat, mode, holomorphic, sparse)
    width = len(flat.primals)
    rows = (blocks[k * width : (k + 1) * width] for k in range(flat.count))
    jacobian = flat.structure.unflatten(map(flat.like_arguments, rows))
    return (jacobian, flat.aux(outputs)) if has_aux else jacobian


def _patterns(f: Function, sparse: Any, purpose: str) -> SparseJacobian | None:
    if not isinstance(sparse, bool | np.bool):
        raise TypeError(
            f"sparse must be True or False, not {type(sparse).__name__}. With True, {purpose} "
            "finds the pattern itself."
        )
    return SparseJacobian.of(f, purpose) if sparse else None


def jacobian(
    f: Function,
    argnums: Argnums = 0,
    mode: Literal["auto", "forward", "reverse"] = "auto",
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
    sparse: bool = False,
) -> Function:
    """The function for the Jacobian of `f`, shaped ``out.shape + in.shape``.

    Parameters
    ----------
    mode : forward mode costs a pass for each input element, and reverse mode one for each output
        element. ``"auto"`` takes the smaller number. Passes run in chunks of bounded memory.
    has_aux : `f` returns ``(out, aux)``, and the new function ``(jacobian, aux)``.
    holomorphic : `f` is a holomorphic function of complex arrays; give its complex derivative.
    sparse : give a ``scipy.sparse.csr_array`` of shape ``(out.size, in.size)``. Its pattern is
        found once, and one pass then gives all the columns, or rows, that do not overlap.

    >>> ag.jacobian(lambda x: x**2)(np.array([1.0, 2.0]))
    array([[2., 0.],
           [0., 4.]])
    """
    if mode not in ("auto", "forward", "reverse"):
        raise ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {mode!r}")
    patterns = _patterns(f, sparse, "jacobian")
    return Transformed(_jacobian, f, argnums, mode, has_aux, holomorphic, patterns)


def hessian(
    f: Function,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
    sparse: bool = False,
) -> Function:
    """The function for the Hessian of `f`, shaped ``out.shape + in.shape + in.shape``.

    The options are those of `jacobian`.

    >>> ag.hessian(lambda x: x[0] * x[1])(np.ones(2))
    array([[0., 1.],
           [1., 0.]])
    """
    inner = jacobian(f, argnums, has_aux=has_aux, holomorphic=holomorphic)
    patterns = _patterns(f, sparse, "hessian")
    return Transformed(_jacobian, inner, argnums, "forward", has_aux, holomorphic, patterns)
