"""Small solves, factorisations and Fourier transforms as graphs of what routines can do."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arraygrad._compiler.loops.fourier import fft, irfft, is_smooth, rfft
from arraygrad._compiler.loops.stepping import step_through
from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive, like_first
from arraygrad._core.traits import ARRAY_FUNCTION
from arraygrad._core.value import PRIMITIVES, DType, Value, is_complex
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import INPUT, Graph, Node, Repetition, Subgraph, result_specs
from arraygrad._graph.replay import Replay
from arraygrad._graph.tracing import trace_values
from arraygrad._ops import elementwise, logic, reductions
from arraygrad._ops.elementwise import conjugate, where
from arraygrad._ops.fitting import cast, full
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.joining import concat
from arraygrad._ops.linalg.algebra import as_column, real_part
from arraygrad._ops.shapes import move_axis, reshaped, transposed
from arraygrad._ops.windows import read_window, write_window

#: Beyond these, LAPACK and NumPy's transforms repay a call from machine code.
_MAX_ORDER = 64
_MAX_FOURIER_LENGTH = 1 << 14


@dataclass(frozen=True)
class _Refusal:
    message: str

    def __call__(self, _: int) -> Exception:
        return np.linalg.LinAlgError(self.message)


_SINGULAR = _Refusal("Singular matrix")


def _numpy_refuse_if(x: Any, failed: Any, *, error: _Refusal) -> Any:
    if failed.any():
        raise error(0)
    return x.copy()


_refuse_if = Primitive("refuse_if", _numpy_refuse_if, infer=like_first, traits=ARRAY_FUNCTION)


class _Repeat(Primitive):
    """A loop that is only ever run, so it needs no rules."""

    def subgraphs(self, params: dict[str, Any]) -> Sequence[Subgraph]:
        return [params["body"]]


_repeat = _Repeat(
    "repeat",
    lambda *args, body: step_through(body, Replay(body.graph), *args),
    infer=lambda *args, body: tuple(result_specs([body])),
    traits=ARRAY_FUNCTION,
    multiple=True,
)


def _on_host(shape: tuple[int, ...], dtype: DType) -> Node:
    return Node(INPUT, (), {}, shape, dtype, CPU)


def _scan(
    step: Callable[..., Sequence[Value]],
    carries: Sequence[Value],
    xs: Sequence[Value],
    backwards: bool = False,
) -> Sequence[Value]:
    like = [_on_host(c.shape, c.dtype) for c in carries]
    like += [_on_host(x.shape[1:], x.dtype) for x in xs]
    repetition = Repetition(0, len(carries), xs[0].shape[0], backwards)
    return _repeat(*carries, *xs, body=Subgraph(trace_values(step, like), repetition))


def _numbers(count: int) -> Value:
    return current_trace().literal(np.arange(count))


def _each_matrix(function: Callable[..., Sequence[Value]]) -> Callable[..., Sequence[Value]]:
    def mapped(*stacks: Value, **params: Any) -> Sequence[Value]:
        if not (batch := stacks[0].shape[:-2]):
            return function(*stacks, **params)
        flat = [reshaped(x, (math.prod(batch), *x.shape[-2:])) for x in stacks]
        results = _scan(functools.partial(function, **params), [], flat)
        return [reshaped(y, (*batch, *y.shape[1:])) for y in results]

    return mapped


def _any(flags: Value) -> Value:
    return reductions.whole(reductions.any, flags)


def _position_of(name: str, x: Value, *, axis: int) -> list[Value]:
    """The first position of the largest or smallest element, or of NaN."""
    size = x.shape[axis]
    best = getattr(reductions, name)(x, axes=(axis,), keepdims=True)
    numbers = reshaped(_numbers(size), (size, *(1,) * (x.ndim - axis - 1)))
    found = where((x == best) | (x != x), numbers, size)
    return [reductions.min(found, axes=(axis,), keepdims=False)]


def _cumulative(name: str, x: Value, *, axis: int) -> list[Value]:
    rows = move_axis(x, axis, 0)
    first = full(rows.shape[1:], 1 if name == "multiply" else -0.0, x.dtype, CPU)
    found = _scan(lambda total, row: [PRIMITIVES[name](total, row)] * 2, [first], [rows])[1]
    return [move_axis(found, 0, axis)]


def _eliminated(rows: Value) -> tuple[Value, Value, Value]:
    """Gaussian elimination with partial pivoting: the rows, their pivots, and the sign."""
    size = rows.shape[0]

    def step(rows: Value, sign: Value, k: Value) -> list[Value]:
        column, numbers = read_window(rows, [slice(None), k]), _numbers(size)
        sizes = elementwise.abs(real_part(column))
        if is_complex(column):
            sizes = sizes + elementwise.abs(elementwise.imag(column))
        (best,) = _position_of("max", where(numbers < k, -1.0, sizes), axis=0)
        top, other = read_window(rows, [best]), read_window(rows, [k])
        rows = write_window(write_window(rows, [best], other), [k], top)
        pivot = read_window(top, [k])
        factors = read_window(rows, [slice(None), k]) / where(pivot == 0, 1.0, pivot)
        rows = where(as_column(numbers > k), rows - as_column(factors) * top, rows)
        return [rows, where(best == k, sign, -sign), pivot]

    rows, sign, pivots = _scan(step, [rows, full((), 1, rows.dtype, CPU)], [_numbers(size)])
    return rows, pivots, sign


def _substituted(a: Value, b: Value, *, lower: bool) -> Value:
    size = a.shape[0]

    def step(rest: Value, column: Value, k: Value) -> list[Value]:
        row = read_window(rest, [k]) / read_window(column, [k])
        pending = _numbers(size) > k if lower else _numbers(size) < k
        return [where(as_column(pending), rest - as_column(column) * row, rest), row]

    return _scan(step, [b], [transposed(a), _numbers(size)], not lower)[1]


def _solved(a: Value, b: Value) -> tuple[Value, Value]:
    """The solution, and whether the matrix is singular."""
    size = a.shape[0]
    rows, pivots, _ = _eliminated(concat(a, b, axis=1))
    upper, rest = take_slice(rows, 1, slice(size)), take_slice(rows, 1, slice(size, None))
    return _substituted(upper, rest, lower=False), _any(pivots == 0)


def _solve(a: Value, b: Value) -> list[Value]:
    return [_refuse_if(*_solved(a, b), error=_SINGULAR)]


def _inv(a: Value, *, tolerant: bool = False) -> list[Value]:
    identity = current_trace().literal(np.eye(a.shape[0], dtype=a.dtype))
    if not tolerant:
        return _solve(a, identity)
    inverse, is_singular = _solved(a, identity)
    return [where(is_singular, math.nan, inverse)]


def _product(x: Value) -> Value:
    return _scan(lambda total, factor: [total * factor], [full((), 1, x.dtype, CPU)], [x])[0]


def _slogdet(a: Value) -> list[Value]:
    _, pivots, sign = _eliminated(a)
    logarithm = reductions.sum(elementwise.log(elementwise.abs(pivots)), axes=(0,), keepdims=False)
    return [where(_any(pivots == 0), 0.0, sign * _product(elementwise.sign(pivots))), logarithm]


def _det(a: Value) -> list[Value]:
    sign, logarithm = _slogdet(a)  # As in NumPy, so that only the result need be in range.
    return [sign * cast(elementwise.exp(logarithm), a.dtype)]


def _solve_triangular(a: Value, b: Value, *, lower: bool, guarded: bool) -> list[Value]:
    size = a.shape[0]
    pivots = take_slice(reshaped(a, (size * size,)), 0, slice(None, None, size + 1))
    x = _substituted(a, b, lower=lower)
    if not guarded:
        error = _Refusal("Singular matrix: its diagonal has a zero")
        return [_refuse_if(x, pivots == 0, error=error)]
    x = where(_any((pivots == 0) | ~logic.isfinite(pivots)), math.nan, x)
    return [where(reductions.any(b != 0, axes=(0,), keepdims=True), x, 0.0)]


def _cholesky(a: Value) -> list[Value]:
    size = a.shape[0]

    def step(columns: Value, k: Value) -> list[Value]:
        column = read_window(columns, [k])
        square = real_part(read_window(column, [k]))
        root = cast(elementwise.sqrt(square), a.dtype)
        column = where(_numbers(size) > k, column / root, where(_numbers(size) == k, root, 0.0))
        return [columns - as_column(conjugate(column)) * column, column, square]

    _, columns, squares = _scan(step, [transposed(a)], [_numbers(size)])
    error = _Refusal("Matrix is not positive definite")
    return [_refuse_if(transposed(columns), squares <= 0, error=error)]


def _is_small(node: Node) -> bool:
    x = node.operands[0]
    if node.name in _OF_MATRICES:
        return x.shape[-1] <= _MAX_ORDER and x.dtype.kind in "fc"
    if node.name not in _FOURIER:
        return x.dtype.kind != "c" or node.name.startswith("cumulative")
    signal = node if node.name == "irfft" else x
    lengths = [signal.shape[a] for a in node.params.get("axes") or (node.params.get("axis", 0),)]
    if node.name == "irfft" and x.shape[node.params["axis"]] != lengths[0] // 2 + 1:
        return False
    return x.size <= _MAX_FOURIER_LENGTH and all(map(is_smooth, lengths))


_OF_MATRICES = {
    "solve": _solve,
    "inv": _inv,
    "slogdet": _slogdet,
    "det": _det,
    "solve_triangular": _solve_triangular,
    "cholesky": _cholesky,
}
_FOURIER: dict[str, Any] = {"fft": fft, "rfft": rfft, "irfft": irfft}
_EXPANSIONS: dict[str, Any] = {
    **{name: _each_matrix(function) for name, function in _OF_MATRICES.items()},  # type: ignore[arg-type]
    **_FOURIER,
    "argmax": functools.partial(_position_of, "max"),
    "argmin": functools.partial(_position_of, "min"),
    "cumulative_sum": functools.partial(_cumulative, "add"),
    "cumulative_prod": functools.partial(_cumulative, "multiply"),
}


def expansion_of(node: Node) -> Graph | None:
    """A graph of the operands of `node` that gives its results, if there is a good one."""
    function = _EXPANSIONS.get(node.name)
    if function is None or not all(x.size and x.ndim for x in node.operands) or not _is_small(node):
        return None
    like = [_on_host(x.shape, x.dtype) for x in node.operands]
    return trace_values(functools.partial(function, **node.params), like)
