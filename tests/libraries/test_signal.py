from functools import partial

import numpy as np
import pytest
from scipy import fft, signal
from scipy.spatial import distance

import arraygrad as ag
from tests.libraries.agreement import assert_agrees
from tests.support import assert_close

rng = np.random.default_rng(0)
IMAGE, LINE, WEIGHTS = rng.normal(size=(5, 6)), rng.normal(size=30), rng.normal(size=(2, 3))
B, A = np.array([0.3, -0.2, 0.5, 0.1]), np.array([1.2, -0.4, 0.2])


@pytest.mark.parametrize("a", [A, A[:1], A + 0.1j])
@pytest.mark.parametrize("rows", [5, 2])
def test_lfilter_with_a_state(a, rows):
    def run(b, a, x, zi):
        return np.concatenate(signal.lfilter(b, a, x, 0, zi))

    assert_agrees(run, B, a, IMAGE[:rows], IMAGE[:3, :1])


def test_second_derivatives_of_a_recursive_filter():
    def loss(cutoff, x):
        return np.sum(signal.sosfiltfilt(signal.butter(3, cutoff, output="sos"), x) ** 3)

    assert_agrees(ag.grad(loss), 0.3, LINE)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions(mode):
    for boundary in "fill", "wrap", "symm":
        assert_agrees(
            partial(signal.convolve2d, mode=mode, boundary=boundary, fillvalue=0.5), IMAGE, WEIGHTS
        )
        assert_agrees(
            partial(signal.correlate2d, mode=mode, boundary=boundary), WEIGHTS, IMAGE + 1j
        )
    for method in "direct", "fft":
        assert_agrees(partial(signal.convolve, mode=mode, method=method), WEIGHTS, IMAGE)
        assert_agrees(partial(signal.correlate, mode=mode, method=method), IMAGE, WEIGHTS + 1j)
    assert_agrees(
        lambda x, w: signal.convolve2d(x, w, mode), np.outer(LINE, LINE), IMAGE.repeat(2, 0)
    )


@pytest.mark.parametrize(
    "mode",
    ["constant", "wrap", "edge", "smooth", "symmetric", "reflect", "antisymmetric", "antireflect",
     "line"],
)  # fmt: skip
def test_upfirdn(mode):
    for up, down in (1, 1), (3, 1), (2, 3):
        assert_agrees(
            lambda h, x, u=up, d=down: signal.upfirdn(h, x, u, d, 0, mode), LINE[:13], IMAGE
        )


def test_peaks():
    def measures(x, share):
        peaks, found = signal.find_peaks(x, -1, 0, width=0, rel_height=share)
        floats = [part for part in found.values() if part.dtype.kind == "f"]
        return np.stack([*floats, *signal.peak_widths(x, peaks, share)])

    direction = rng.normal(size=30)
    value, slope = ag.jvp(measures, (LINE, 0.6), (direction, 1.0))
    assert_close(value, measures(LINE, 0.6))
    assert_close(slope, (measures(LINE + 1e-8 * direction, 0.6 + 1e-8) - value) / 1e-8, 1e-4, 1e-5)


@pytest.mark.parametrize("function", [fft.dct, fft.idct, fft.dst, fft.idst])
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosine_and_sine_transforms(function, kind):
    for n, norm, orthogonalize in (None, None, None), (7, "ortho", False), (4, "forward", True):
        assert_agrees(
            lambda x, o=(n, 0, norm), k=orthogonalize: function(x, kind, *o, orthogonalize=k), IMAGE
        )


@pytest.mark.parametrize("name", ["fftn", "ifft2", "rfftn", "irfftn", "hfft2", "ihfftn", "idctn"])
def test_lengths_and_axes_of_transforms(name):
    x = IMAGE if name in ("rfftn", "ihfftn") else IMAGE + 1j * IMAGE[::-1]
    assert_agrees(lambda x: getattr(fft, name)(x, s=(7, -1), axes=(1, 0), norm="forward"), x)
    assert_agrees(getattr(fft, name), x)


@pytest.mark.parametrize(
    "metric",
    ["braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "euclidean",
     "jensenshannon", "mahalanobis", "minkowski", "seuclidean", "sqeuclidean"],
)  # fmt: skip
def test_distances(metric):
    a, b = np.abs(IMAGE[:, :3]) + 0.1, np.abs(WEIGHTS) + 0.1
    assert_agrees(lambda a: distance.squareform(distance.pdist(a, metric)), a)
    assert_agrees(lambda a, b: distance.cdist(a, b, metric), a, b)
    if metric not in ("jensenshannon", "mahalanobis", "seuclidean"):
        assert_agrees(lambda a, w: distance.cdist(a, b, metric, w=w), a, b[0])


def test_a_point_is_at_no_distance_from_itself(maybe_jit):
    def kernel(x):
        return np.exp(-distance.cdist(x, x)).sum()

    assert_agrees(maybe_jit(ag.grad(kernel)), IMAGE)


def test_a_metric_without_a_derivative_is_refused_by_name():
    with pytest.raises(ag.GradientLostError, match=r"distance\.pdist.*'jaccard'"):
        ag.grad(lambda x: distance.pdist(x, "jaccard").sum())(IMAGE)
