"""The parts of ``scipy.stats`` that end in compiled code of their own."""

import math
from typing import Any

import numpy as np
import scipy.linalg
from scipy import stats

from arraygrad import special
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array.array import Array
from arraygrad._scipy._calls import floats, followed, rule
from arraygrad._scipy.spatial import squared_distances

_KDE = ("dataset", "weights", "cho_cov")


def _log_kernels(data: Any, factor: Any, points: Any) -> Array:
    """The logarithm of each sample's Gaussian, with a row for each point."""
    data, factor, points = floats(data, factor, points)
    points = np.atleast_2d(points)
    points = points.T if points.shape == (1, len(data)) else points
    if len(points) != len(data):
        raise ValueError(f"points have dimension {len(points)}, and the data {len(data)}")
    whitened = (
        followed(scipy.linalg.solve_triangular, factor, x, lower=True, check_finite=False)
        for x in (points, data)
    )
    volume = xp.sum(xp.log(factor.diagonal())) + len(data) / 2 * math.log(2 * math.pi)
    return -0.5 * squared_distances(*(x.T for x in floats(*whitened))) - volume


@rule(stats.gaussian_kde.evaluate, state=_KDE)
def _kde(data: Any, weights: Any, factor: Any, self: Any, points: Any) -> Array:
    return xp.exp(_log_kernels(data, factor, points)) @ weights


@rule(stats.gaussian_kde.logpdf, state=_KDE)
def _log_kde(data: Any, weights: Any, factor: Any, self: Any, x: Any) -> Any:
    return special.logsumexp(_log_kernels(data, factor, x), axis=1, b=weights)
