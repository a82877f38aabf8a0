import numpy as np
import pytest
from scipy.signal import correlate

pytest.importorskip("sklearn")

from examples import convolutional_network as example


def test_three_epochs_learn_to_read_digits():
    assert example.main(["--epochs", "3"]) > 0.9


def test_the_convolution_is_scipys():
    rng = np.random.default_rng(0)
    images, kernels = rng.normal(size=(2, 4, 5, 1)), rng.normal(size=(1, 3, 3, 2))
    expected = correlate(images[1, :, :, 0], kernels[0, :, :, 1], mode="same")
    np.testing.assert_allclose(example.convolve(images, kernels)[1, :, :, 1], expected)
