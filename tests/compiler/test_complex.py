"""Complex arithmetic inside kernels."""

import itertools

import numpy as np
import pytest

import arraygrad as ag
from tests.compiler.tools import library_calls
from tests.support import assert_close

xp = ag.namespace(np)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = (
    "abs", "conj", "cos", "cosh", "exp", "isfinite", "isinf", "isnan", "log", "negative",
    "reciprocal", "sign", "sin", "sinh", "sqrt", "square",
)  # fmt: skip


def grid(parts, dtype):
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


def assert_like_numpy(found, expected):
    """The same NaN and infinities in each part, and finite parts within a few roundings."""
    assert found.dtype == expected.dtype
    if expected.dtype == bool:
        assert (found == expected).all()
        return
    limits = np.finfo(expected.dtype)
    size = np.nan_to_num(np.abs(expected), posinf=limits.max)
    for a, b in (found.real, expected.real), (found.imag, expected.imag):
        finite = np.isfinite(b)
        np.testing.assert_array_equal(a[~finite], b[~finite])
        bound = 8 * limits.eps * np.where(np.isfinite(expected), size, abs(b)) + limits.tiny
        np.testing.assert_array_less(abs(a - b)[finite], bound[finite])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_functions_over_the_whole_range(dtype):
    limits = np.finfo(dtype)
    sizes = [0.0, limits.smallest_subnormal * 3, 1e-20, 0.6, 0.8, 1, 2.5, 40, np.inf]
    sizes += [np.log(limits.max) + 0.2, limits.max * 0.9]
    z = grid([*sizes, *np.negative(sizes), np.nan], dtype)

    def every_function(z):
        return [getattr(xp, name)(z) for name in UNARY]

    assert library_calls(every_function, z) == []
    for name, found in zip(UNARY, ag.jit(every_function, strict=True)(z)):
        expected = getattr(np, name)(z)
        # Where a product or a magnitude overflows, NumPy's own result is an accident of its loop.
        overflows = {"square": abs(z) > limits.max**0.5, "sign": np.isinf(abs(z)) & np.isfinite(z)}
        kept = ~overflows[name] if name in overflows else slice(None)
        # C leaves the sign of an infinite part open where the other is NaN.
        is_open = np.isnan(expected) & np.isinf(expected)
        if name in ("sin", "cos", "sinh", "cosh", "sqrt"):
            found[is_open], expected[is_open] = abs(found[is_open]), abs(expected[is_open])
        assert_like_numpy(found[kept], expected[kept])


def test_branch_cuts_follow_the_sign_of_zero():
    z = np.array([complex(-4, 0.0), complex(-4, -0.0)])
    root, logarithm = ag.jit(lambda z: (xp.sqrt(z), xp.log(z)), strict=True)(z)
    assert_close(root, [2j, -2j])
    assert_close(logarithm.imag, [np.pi, -np.pi])


def test_products_and_quotients_with_zeros_and_infinities():
    z = grid([0.0, -1.5, 1e150, 1e-150, np.inf, np.nan], complex)

    def f(a, b):
        return a * b, a / b, a - b, a == b, a * b.real, b.imag / a, (a + 1) ** 1 * 2j

    for found, expected in zip(ag.jit(f, strict=True)(z[:, None], z), f(z[:, None], z)):
        assert_like_numpy(found, expected)


def test_gradient_of_a_wave_with_writes_indices_and_products():
    rng = np.random.default_rng(0)
    order, mixer = rng.integers(300, size=300), rng.normal(size=(2, 2)) + 1j

    def loss(phase, start):
        field = start * xp.exp(1j * phase)
        field[1:] += 0.1j * field[:-1] ** 3
        field = xp.cumulative_sum(field[order] @ mixer, axis=0).T
        return xp.linalg.vector_norm(field) + xp.sum(xp.abs(xp.concat([field, field / 2j])) ** 2)

    inputs = rng.normal(size=(300, 2)), rng.normal(size=(300, 2)) + 1j * rng.normal(size=(300, 2))
    gradient = ag.grad(loss, argnums=(0, 1))
    assert set(library_calls(gradient, *inputs)) <= {"require"}
    for found, expected in zip(ag.jit(gradient, strict=True)(*inputs), gradient(*inputs)):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-7)


def test_transforms_between_kernels_get_and_give_complex_arrays():
    def f(x):
        spectrum = xp.fft.fft2(x * (1 + 2j)).T
        return xp.fft.ifft(spectrum[::2] * xp.conj(spectrum[1::2])), xp.tanh(spectrum / 99)

    x = np.random.default_rng(0).normal(size=(12, 40)).astype(np.float32)
    assert library_calls(f, x) == ["fft", "fft", "complex_tanh"]
    for found, expected in zip(ag.jit(f, strict=True)(x), f(x)):
        assert found.dtype == np.complex64
        np.testing.assert_allclose(found, expected, atol=1e-5 * abs(np.asarray(expected)).max())
