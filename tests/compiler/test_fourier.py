"""Fourier transforms inside kernels, against NumPy's."""

import numpy as np
import pytest

import arraygrad as ag
from tests.compiler.tools import library_calls

CASES = {
    "long": ((4096,), lambda x: np.fft.fft(x * (1 + 2j))),
    "odd primes": ((3, 1001), lambda x: np.fft.ifft(x - 1j, norm="forward")),
    "three axes": ((15, 9, 10), lambda x: np.fft.ifftn(x, norm="ortho")),
    "short": ((600, 2, 3), lambda x: np.fft.fft(x, axis=1, norm="forward")),
    "real": ((50, 48), lambda x: np.fft.rfft(x, axis=0)),
    "real, odd": ((150, 15), lambda x: np.fft.rfft(x, norm="forward")),
    "to real, even": ((70, 9), lambda x: np.fft.irfft(x * (2 - 1j))),
    "to real, odd": ((11, 60), lambda x: np.fft.irfft(x * (2 - 1j), 21, axis=0, norm="ortho")),
}


@pytest.mark.parametrize(
    ("case", "dtype"), [*((case, np.float64) for case in CASES), ("real", np.float32)]
)
def test_transforms(case, dtype):
    shape, f = CASES[case]
    x = np.random.default_rng(0).normal(size=shape).astype(dtype)
    assert library_calls(f, x) == []
    found, expected = ag.jit(f, strict=True)(x), f(x)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, 0, 8 * np.finfo(dtype).eps * abs(expected).max())


def test_a_length_with_a_large_prime_factor_is_numpys():
    x = np.random.default_rng(0).normal(size=(400, 202))
    assert library_calls(np.fft.fft, x) == ["fft"]
    np.testing.assert_allclose(ag.jit(np.fft.fft, strict=True)(x), np.fft.fft(x), atol=1e-12)
