"""Loops with run-time counts and conditions, and branches, against the same steps in Python."""

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._array.array import wrap
from arraygrad._array.operands import array_operand
from arraygrad._core.value import device_of
from arraygrad._graph.tracing import trace_values
from arraygrad._ops.elementwise import remainder
from arraygrad._ops.fitting import full
from arraygrad._ops.reductions import sum as total
from arraygrad._ops.shapes import index_dtype
from arraygrad._ops.trigonometric import sin
from arraygrad._ops.windows import Run, read_window, write_window
from arraygrad._transforms.loops.control import run_branch, run_loop
from tests.support import assert_close, numerical_jacobian
from tests.transforms.compositions import check_first_order, check_second_order

X = np.array([0.3, -0.8, 1.2, 0.5, 0.9])


class Rolled:
    @staticmethod
    def loop(step, constants, carries, **options):
        return run_loop(trace_values(step, [*constants, *carries]), constants, carries, **options)

    @staticmethod
    def branch(flag, first, second, operands):
        return run_branch(flag, *(trace_values(f, operands) for f in (first, second)), operands)


class InPython:
    @staticmethod
    def loop(step, constants, carries, *, length, count=None, conditional=False):
        for _ in range(count if count is not None else length or 1000):
            if conditional and not carries[0]:
                break
            carries = step(*constants, *carries)
        return carries

    @staticmethod
    def branch(flag, first, second, operands):
        return (first if flag else second)(*operands)


def zero(like):
    return full((), 0, index_dtype(device_of(like)), device_of(like))


def summed(x):
    return total(x, axes=(0,), keepdims=False)


def triangular(how, x, bound=5):
    def inner(w, i, j, a):
        new = read_window(a, [i]) - sin(read_window(a, [j])) * read_window(w, [j])
        return [j + 1, write_window(a, [i], new)]

    def outer(w, i, a):
        return [i + 1, how.loop(inner, [w, i], [zero(a), a], length=bound, count=i)[1]]

    return how.loop(outer, [x * 0.5], [zero(x), x], length=5)[1]


def unbounded(how, x):
    return triangular(how, x, None)


def converging(how, x, length=None):
    def step(a, _, root):
        root = (root + a / root) * 0.5
        return [summed(root * root - a) > 1e-3, root]

    a = x * x + 2.0
    return how.loop(step, [a], [summed(a) > 0, a], length=length, conditional=True)[1]


def broken_off(how, x):
    return converging(how, x, 2) + converging(how, x, 20)


def branching(how, x):
    def step(w, i, a):
        def write(w, i, a):
            pair = read_window(a, [Run(remainder(i, 4), 2)])
            return [write_window(a, [Run(3 - remainder(i, 4), 2)], sin(pair) * read_window(w, [i]))]

        return [i + 1, *how.branch(read_window(a, [i]) > 0, write, lambda w, i, a: [a], [w, i, a])]

    return how.loop(step, [x], [zero(x), x], length=5)[1]


PROGRAMS = [triangular, unbounded, converging, broken_off, branching]


def losses(program):
    def rolled(x):
        return wrap(summed(sin(program(Rolled, array_operand(x)))))

    return rolled, lambda x: np.sum(np.sin(program(InPython, np.asarray(x))))


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(
    "name", ["jit(grad)", "jit(vmap(grad))", "jit(grad(vmap))", "jit(forward)"]
)
def test_first_derivatives(name, program):
    check_first_order(name, *losses(program), X)


@pytest.mark.parametrize(
    ("name", "program"),
    [("jit(hessian)", triangular), ("reverse(grad)", converging), ("reverse(grad)", branching)],
)
def test_second_derivatives(name, program):
    check_second_order(name, *losses(program), X)


@pytest.mark.parametrize("program", [converging, branching])
def test_every_back_end(xp, program):
    rolled, reference = losses(program)
    found = ag.jit(ag.grad(rolled), strict=True)(xp.asarray(X))
    assert_close(found, numerical_jacobian(reference, X), 1e-6)
