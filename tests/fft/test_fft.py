"""What the table of operations does not cover of `fft`."""

import numpy as np
import pytest

import arraygrad as ag
from tests.ops.table import reals
from tests.support import assert_close

fft = ag.namespace(np).fft


def test_frequencies_are_on_the_namespaces_device(xp):
    frequencies = xp.fft.rfftfreq(5, dtype=xp.float32)
    assert (frequencies.device, frequencies.dtype) == (xp.zeros(1).device, xp.float32)
    assert xp.fft.fftfreq(5, device="cpu").device == ag.device("cpu")


def test_the_module_and_the_namespace_offer_the_same():
    from arraygrad import fft as module

    assert [name for name in dir(fft) if not name.startswith("_")] == sorted(module.__all__)


def test_sizes_without_axes_mean_the_last_axes():
    x = reals(2, 3, 4)
    assert_close(fft.rfftn(x, s=(5, 3)), np.fft.rfftn(x, s=(5, 3), axes=(1, 2)))


def test_a_transform_over_no_axes_is_a_copy():
    x = np.ones(2, complex)
    for result in fft.fftn(x, axes=()), fft.fftshift(x, axes=()):
        result[0] = 5
    assert_close(x, [1, 1])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: fft.fft(np.ones(3), n=0), ValueError, "at least 1 point"),
        (lambda: fft.fft(np.ones(3), n=-1), ValueError, "at least 1 point"),
        (lambda: fft.fft(np.ones(0)), ValueError, "at least 1 point"),
        (lambda: fft.irfft(np.ones(1)), ValueError, "at least 1 point"),
        (lambda: fft.fft(np.ones(3), norm="unit"), ValueError, "'ortho'"),
        (lambda: fft.fft(np.ones(3), axis=1), IndexError, "out of bounds"),
        (lambda: fft.rfft(np.ones(3, complex)), TypeError, "real input"),
        (lambda: fft.fftn(np.ones((2, 2)), s=(2,), axes=(0, 1)), ValueError, "differ in length"),
        (lambda: fft.fftfreq(0), ValueError, "at least 1"),
        (lambda: fft.fftfreq(3, dtype=int), ValueError, "floating"),
    ],
)
def test_bad_input_names_the_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()
