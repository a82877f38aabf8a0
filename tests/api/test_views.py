"""Which functions share memory with their operand: the same ones as in NumPy."""

import numpy as np
import pytest

import arraygrad as ag
from tests.ops.checks import host
from tests.ops.table import complexes, reals
from tests.support import assert_close, numerical_jacobian

FUNCTIONS = {
    "moveaxis": lambda xp, x: xp.moveaxis(x, 0, -1),
    "unstack": lambda xp, x: xp.unstack(x, axis=1)[1],
    "flip": lambda xp, x: xp.flip(x),
    "reshape": lambda xp, x: xp.reshape(x, (-1,)),
    "reshape of a transpose": lambda xp, x: xp.reshape(x.T, (-1,)),
    "broadcast_arrays": lambda xp, x: xp.broadcast_arrays(x, x[0, ...])[0],
    "real": lambda xp, x: xp.real(x),
    "roll by nothing": lambda xp, x: xp.roll(x, 0),
    "tile once": lambda xp, x: xp.tile(x, (1,)),
    "repeat once": lambda xp, x: xp.repeat(x, 1, axis=0),
    "meshgrid": lambda xp, x: xp.meshgrid(x[0, ...])[0],
    "take": lambda xp, x: xp.take(x, xp.asarray(0), axis=0),
    "tril": lambda xp, x: xp.tril(x, k=5),
    "sum over no axes": lambda xp, x: xp.sum(x, axis=()),
    "prod over no axes": lambda xp, x: xp.prod(x, axis=()),
    "cumulative_sum of one": lambda xp, x: xp.cumulative_sum(x[:1, ...], axis=0),
    "sort of one": lambda xp, x: xp.sort(x[:1, ...], axis=0),
    "positive": lambda xp, x: xp.positive(x),
    "concat of one": lambda xp, x: xp.concat([x]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_write_to_the_result_reaches_the_operand_as_in_numpy(name, maybe_jit):
    def program(xp, x):
        base = x * 2
        FUNCTIONS[name](xp, base)[...] *= xp.sum(x)
        return base

    xp, x = ag.namespace(np), reals(2, 3)
    ours = maybe_jit(lambda x: program(xp, xp.asarray(x)))
    assert_close(ours(x), program(np, x))
    assert_close(ag.jacobian(ours)(x), numerical_jacobian(lambda x: program(np, x), x), atol=1e-7)


def _through_parts(xp, x):
    z = x * xp.asarray(complexes(2, 3))
    imaginary = xp.imag(z.T)
    xp.real(z)[0, 1:] = x[1, :2] ** 2
    imaginary[2, :] *= x[0, 0]
    xp.reshape(xp.imag(z), (-1,))[0] = 5.0
    return xp.abs(z) + imaginary.T


def test_real_and_imaginary_parts_are_views(xp, maybe_jit):
    x, ours = reals(2, 3), maybe_jit(lambda x: _through_parts(xp, x))
    assert_close(host(ours(xp.asarray(x))), _through_parts(np, x))
    expected = numerical_jacobian(lambda x: _through_parts(np, x), x)
    for mode in "forward", "reverse":
        assert_close(host(ag.jacobian(ours, mode=mode)(xp.asarray(x))), expected, atol=1e-7)


def test_writing_infinity_to_one_part_leaves_the_other(xp):
    z = xp.asarray([1 + 2j, 3 + 4j, 5 + 6j], dtype=xp.complex64)
    assert xp.imag(z).dtype == xp.float32
    xp.imag(z)[...] = xp.asarray([np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(host(z).real, [1, 3, 5])
    np.testing.assert_array_equal(host(z).imag, [np.inf, -np.inf, np.nan])
