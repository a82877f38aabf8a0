"""Divided differences of an elementwise function, accurate where the nodes meet or nearly do."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Value, device_of, stop_gradient
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.elementwise import where
from arraygrad._ops.fitting import full, total, zeros_like
from arraygrad._ops.gathering import gather
from arraygrad._ops.linalg.algebra import epsilon
from arraygrad._ops.linalg.ties import divide_unless
from arraygrad._ops.shapes import constant

Function = Callable[[Value], Value]


def _derivative(function: Function) -> Function:
    def slope(x: Value) -> Value:
        ones = full(x.shape, 1, x.dtype, device_of(x))
        (value,), (tangent,) = push_forward(lambda y: [function(y)], [x], [ones], "matrix_function")
        return zeros_like(value) if tangent is None else tangent

    return slope


def _size(x: Value) -> Value:
    return elementwise.abs(stop_gradient(x))


def _pick(table: Value, positions: np.ndarray) -> Value:
    return gather(table, constant(positions, table), axis=0)


def divided_differences(function: Function, nodes: Value, values: Value) -> Iterator[Value]:
    """The tables of order 1, 2 and so on, for `nodes` that ascend along the first axis.

    The first axis of the table of order k runs over all tuples of k + 1 nodes, in row-major order.
    Each entry has two candidates. The quotient of differences cancels for close nodes. The mean of
    the k-th derivative between the nodes, by a rule that is Simpson's for k = 1, is poor for
    distant ones. The mean is taken where it agrees with the quotient to within the rounding error
    of that, which needs no knowledge of the scale on which the function varies.
    """
    count, eps = nodes.shape[0], epsilon(nodes)
    table, error = values, eps * _size(values)
    # A function such as exp(x) - 1 loses more to rounding than the size of its values shows.
    hidden_error = eps * elementwise.maximum(
        reductions.max(_size(values), axes=(0,), keepdims=True), 1.0
    )
    hidden_error = hidden_error + zeros_like(error)
    order = 0
    while True:
        order += 1
        function = _derivative(function)
        tuples = np.sort(np.indices((count,) * (order + 1)).reshape(order + 1, -1), axis=0)
        first = np.ravel_multi_index(tuple(tuples[:-1]), (count,) * order)
        last = np.ravel_multi_index(tuple(tuples[1:]), (count,) * order)
        corners = [_pick(nodes, positions) for positions in tuples]
        gap = corners[-1] - corners[0]
        centre = corners[0] + total([c - corners[0] for c in corners[1:]]) / (order + 1)

        at_nodes = function(nodes) / math.factorial(order)
        at_corners = [_pick(at_nodes, positions) for positions in tuples]
        inner, outer = function(centre) / math.factorial(order), total(at_corners) / (order + 1)
        mean = where(gap == 0, inner, (inner * (order + 1) + outer) / (order + 2))

        difference = _pick(table, last) - _pick(table, first)
        error = _pick(error, first) + _pick(error, last)
        hidden_error = _pick(hidden_error, first) + _pick(hidden_error, last)
        mismatch = _size(mean * gap - difference)
        settled = _size(inner - outer) <= math.sqrt(eps) * total(list(map(_size, at_corners)))
        close = (gap == 0) | (mismatch <= 4 * error) | (settled & (mismatch <= 32 * hidden_error))

        table = where(close, mean, divide_unless(close, difference, gap))
        yield table
        rounding = eps * _size(table)
        inherited = (divide_unless(close, e, gap) for e in (error, hidden_error))
        error, hidden_error = (rounding + e for e in inherited)
