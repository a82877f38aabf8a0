import numpy as np
import pytest
from scipy import ndimage

import arraygrad as ag
from tests.libraries.agreement import assert_agrees
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:It is recommended")
rng = np.random.default_rng(0)
IMAGE, LINE, WEIGHTS = rng.normal(size=(5, 6)), rng.normal(size=30), rng.normal(size=(2, 3))
MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-wrap"]


@pytest.mark.parametrize("mode", MODES)
def test_linear_filters(mode):
    assert_agrees(lambda x, w: ndimage.convolve(x, w, mode=mode, origin=(0, 1)), IMAGE, WEIGHTS)
    assert_agrees(lambda x, w: ndimage.correlate1d(x, w, 0, mode=mode), IMAGE, LINE[:14] + 1j)
    assert_agrees(lambda x: ndimage.gaussian_filter(x, 1.3, mode=mode), IMAGE)
    assert_agrees(
        lambda x, s: ndimage.gaussian_filter(x, s[:2], (1, 3), mode=mode, cval=s[2]),
        IMAGE,
        np.array([0.7, 1.2, 3]),
    )


@pytest.mark.parametrize("mode", MODES[:5])
def test_filters_that_pick(mode):
    def median(x, cval):
        return ndimage.median_filter(x, (3, 2), mode=mode, cval=cval)

    assert_agrees(median, IMAGE, 0.1)
    assert_agrees(lambda x, s: ndimage.grey_closing(x, structure=s, mode=mode), IMAGE, WEIGHTS)


@pytest.mark.parametrize("order", range(6))
@pytest.mark.parametrize("mode", MODES)
def test_interpolation(mode, order):
    def at(x, points):
        return ndimage.map_coordinates(x, points, order=order, mode=mode, cval=0.4)

    points = np.random.default_rng(order).uniform(-3, 8, (2, 60)) * np.repeat([1, 6], 30)
    assert_agrees(at, np.resize(LINE, (26, 4)), points)


@pytest.mark.parametrize("mode", MODES)
def test_transforms_of_the_grid(mode):
    assert_agrees(lambda x, s: ndimage.shift(x, s, mode=mode), IMAGE, np.array([1.3, -0.4]))
    assert_agrees(lambda x: ndimage.shift(x, (-6.5, 2.5), order=0, mode=mode), IMAGE)
    assert_agrees(lambda x: ndimage.zoom(x, (1.6, 0.7), mode=mode, grid_mode=True), IMAGE)
    assert_agrees(lambda x, a: ndimage.rotate(x, a, order=2, mode=mode), IMAGE, 23.0)


@pytest.mark.parametrize("name", ["gaussian", "uniform", "ellipsoid", "shift"])
@pytest.mark.parametrize("n", [-1, 11])
def test_fourier_filters(name, n):
    multiply = getattr(ndimage, f"fourier_{name}")
    assert_agrees(lambda x, size: multiply(x, size, n), IMAGE + 1j, np.array([1.2, 2.3]))


def test_the_slope_at_the_last_pixel_is_that_inside():
    slope = ag.grad(lambda at: ndimage.map_coordinates(2.0 * np.arange(4), [at], order=1).sum())
    assert_close(slope(np.array([0.0, 3.0])), [2.0, 2.0])


def test_output_receives_the_result(maybe_jit):
    def f(x):
        target = np.zeros((2, 5, 6), np.float32)
        assert ndimage.sobel(x, output=target[1]).dtype == np.float32
        ndimage.uniform_filter(target[1], output=target[1])
        return target

    assert_close(ag.jvp(maybe_jit(f), (IMAGE,), (IMAGE,))[1], f(IMAGE), rtol=1e-5, atol=1e-6)


def test_a_callback_may_bring_the_tracked_value():
    assert_agrees(lambda p: ndimage.generic_filter(IMAGE, lambda w: np.sin(p * w).sum(), 2), 0.7)


def test_second_derivatives_in_image_and_weights():
    def loss(x, w):
        return np.sum(ndimage.correlate(x, w, mode="mirror") ** 3)

    assert_agrees(lambda x, w: ag.grad(loss)(x, w) * ag.grad(loss, 1)(x, w).sum(), IMAGE, WEIGHTS)


def test_bad_options_raise_as_in_scipy():
    with pytest.raises(RuntimeError, match="mode"):
        ag.grad(lambda x: ndimage.gaussian_filter(x, 1, mode="edge").sum())(IMAGE)
    with pytest.raises(RuntimeError, match="order"):
        ag.grad(lambda x: ndimage.zoom(x, 2, order=6).sum())(IMAGE)
