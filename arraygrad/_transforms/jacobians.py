"""Whole Jacobians and Hessians, as batches of products."""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from arraygrad._autograd.batching import map_batch
from arraygrad._autograd.forward import push_forward
from arraygrad._autograd.reverse import linearize
from arraygrad._autograd.transposing import LinearTape
from arraygrad._core.value import Slopes, Value, device_of, is_complex, is_inexact, real_dtype
from arraygrad._errors import GradientLostError, NotDifferentiableError
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import cast, full, zeros_like
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.shapes import constant, move_axis, reshaped
from arraygrad._transforms.boundary import Argnums, FlatFunction, Function, Transformed, own_copy

#: A linear map between lists of values in which None is zero.
_Map: TypeAlias = Callable[[Slopes], Slopes]
#: ``blocks[i][j]`` is the derivative of result i in argument j, as a matrix, or None for zero.
_Blocks: TypeAlias = list[list[Value | None]]


def _images(apply: _Map, sources: Sequence[Value], turn: complex) -> _Blocks:
    """For each source, what `apply` makes of its unit vectors, as the rows of matrices.

    A complex source has two sets of them, the second multiplied by `turn`.
    """
    sizes = [source.size * (1 + is_complex(source)) * is_inexact(source) for source in sources]
    count = sum(sizes)
    starts = [0, *itertools.accumulate(sizes)]
    bases = []
    for source, start in zip(sources, starts):
        basis = np.eye(count, source.size, -start, source.dtype)
        if is_complex(source):
            basis += turn * np.eye(count, source.size, -start - source.size)
        bases.append(constant(basis.reshape(count, *source.shape), like=source))
    present: list[bool] = []

    def one_direction(*seeds: Value) -> list[Value]:
        results = apply([seed if is_inexact(seed) else None for seed in seeds])
        present[:] = [result is not None for result in results]
        return [result for result in results if result is not None]

    if count == 1:
        seeds = [reshaped(basis, basis.shape[1:]) for basis in bases]
        stacked = iter([reshaped(r, (1, *r.shape)) for r in one_direction(*seeds)])
    else:
        stacked = iter(map_batch(one_direction, bases, [True] * len(bases), "jacobian"))
    images = [next(stacked) if flag else None for flag in present]
    return [
        [_rows(image, source, start) for image in images] for source, start in zip(sources, starts)
    ]


def _rows(image: Value | None, source: Value, start: int) -> Value | None:
    if image is None or not is_inexact(source):
        return None
    size = source.size
    image = reshaped(image, (image.shape[0], math.prod(image.shape[1:])))
    rows = take_slice(image, 0, slice(start, start + size))
    if not is_complex(source):
        return rows
    if is_complex(image):
        raise TypeError(
            "a complex result has no single derivative in a complex argument. Pass the real and "
            "imaginary parts as real arrays, or use ag.jvp or ag.vjp."
        )
    return rows + 1j * take_slice(image, 0, slice(start + size, start + 2 * size))


def _by_columns(apply: _Map, primals: Sequence[Value]) -> _Blocks:
    columns = _images(apply, primals, 1j)
    return [[None if c is None else move_axis(c, 0, 1) for c in row] for row in zip(*columns)]


def _by_rows(pullback: _Map, outputs: Sequence[Value], primals: Sequence[Value]) -> _Blocks:
    return [
        [conjugate(b) if b is not None and is_complex(p) else b for b, p in zip(row, primals)]
        for row in _images(pullback, outputs, -1j)
    ]


def _transposed(pullback: _Map, outputs: Sequence[Value]) -> _Map:
    """The pushforward, as the pullback of the pullback, so that the function runs only once."""
    present: list[bool] = []

    def pull(*seeds: Value) -> list[Value]:
        results = pullback(seeds)
        present[:] = [result is not None for result in results]
        return [result for result in results if result is not None]

    tape = LinearTape("jacobian", "cotangent", optional=True)
    push = linearize(pull, list(map(zeros_like, outputs)), tape)[1]
    if tape.has_reports:  # As by rows, a repeated eigenvalue must not pass in silence.
        ramps = (np.linspace(1, 2, o.size, dtype=o.dtype).reshape(o.shape) for o in outputs)
        pullback([constant(ramp, like=out) for ramp, out in zip(ramps, outputs)])
    return lambda tangents: push([t for t, flag in zip(tangents, present) if flag])


def _jacobian(f: Function, args: Any, kwargs: Any, argnums: Argnums, mode: str) -> Any:
    flat = FlatFunction(f, args, kwargs, argnums, "jacobian")
    primals = flat.primals
    outputs: list[Value] = []
    blocks = None
    if mode == "forward":

        def push(tangents: Slopes) -> Slopes:
            outputs[:], slopes = push_forward(flat, primals, tangents, "jacobian")
            return slopes

        blocks = _by_columns(push, primals)
    else:
        outputs, pullback = linearize(flat, primals, "jacobian")
        tall = sum(o.size for o in outputs) > 2 * sum(p.size for p in primals)
        if mode == "auto" and tall and all(v.dtype.kind == "f" for v in (*outputs, *primals)):
            # Hooks, and custom rules that are not evidently linear, still work by rows.
            with contextlib.suppress(GradientLostError, NotDifferentiableError):
                blocks = _by_columns(_transposed(pullback, outputs), primals)
        if blocks is None:
            blocks = _by_rows(pullback, outputs, primals)
    rows = [
        flat.like_arguments(flat.deliver([_block(b, out, p) for b, p in zip(row, primals)]))
        for row, out in zip(blocks, outputs)
    ]
    return flat.structure.unflatten(rows)


def _block(matrix: Value | None, out: Value, primal: Value) -> Value:
    shape = (*out.shape, *primal.shape)
    dtype = primal.dtype
    if is_complex(out):
        dtype = np.promote_types(real_dtype(dtype), np.complex64)
    if matrix is None:
        return full(shape, 0, dtype, device_of(primal))
    return own_copy(cast(reshaped(matrix, shape), dtype))


def jacobian(
    f: Function, argnums: Argnums = 0, mode: Literal["auto", "forward", "reverse"] = "auto"
) -> Function:
    """The function for the Jacobian of `f`, shaped ``out.shape + in.shape``.

    Forward mode costs a pass for each input element and keeps no tape; reverse mode costs one for
    each output element. ``"auto"`` takes the smaller number of passes.

    >>> ag.jacobian(lambda x: x**2)(np.array([1.0, 2.0]))
    array([[2., 0.],
           [0., 4.]])
    """
    if mode not in ("auto", "forward", "reverse"):
        raise ValueError(f"mode must be 'auto', 'forward' or 'reverse', not {mode!r}")
    return Transformed(_jacobian, f, argnums, mode)


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function for the Hessian of `f`, shaped ``out.shape + in.shape + in.shape``.

    >>> ag.hessian(lambda x: x[0] * x[1])(np.ones(2))
    array([[0., 1.],
           [1., 0.]])
    """
    return jacobian(jacobian(f, argnums, "reverse"), argnums, "forward")
