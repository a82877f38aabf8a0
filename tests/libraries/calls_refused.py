"""Calls that hand a value to NumPy or to float(). They must raise, or else be right."""

# ruff: noqa: E501 - a table reads best with one call on each line.
import array_api_extra as xpx
import numpy as np
from scipy import (
    cluster,
    fft,
    integrate,
    interpolate,
    ndimage,
    signal,
    spatial,
    special,
    stats,
)
from sklearn import (
    linear_model,
    metrics,
    model_selection,
)

from tests.libraries.calls_sklearn import classified, fitted, ridge
from tests.libraries.inputs import (
    flat,
    grid,
    knots,
    labels,
    mat,
    parts,
    target,
)

# fmt: off
CALLS = {
    "stats.linregress": lambda xp, x: stats.linregress(x[:12], x[12:]).slope,
    "fft.dct": lambda xp, x: fft.dct(x),
    "signal.lfilter": lambda xp, x: signal.lfilter(x[:3], xp.asarray([1.0, -0.5]), x),
    "integrate.simpson": lambda xp, x: integrate.simpson(x[:12], x=knots(xp, x[12:])),
    "interpolate.CubicSpline": lambda xp, x: interpolate.CubicSpline(grid(xp), x)(grid(xp, 5)),
    "spatial.cdist": lambda xp, x: spatial.distance.cdist(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "ndimage.gaussian_filter": lambda xp, x: ndimage.gaussian_filter(x, 1.0),
    "xpx.lazy_apply_as_numpy": lambda xp, x: xpx.lazy_apply(np.sin, x, as_numpy=True),
    "signal.butter": lambda xp, x: flat(xp, *signal.butter(2, x[0])),
    "integrate.quad": lambda xp, x: integrate.quad(lambda t: xp.exp(-x[0] * t), 0.0, 1.0)[0],
    "sklearn.log_loss": lambda xp, x: metrics.log_loss(labels(xp), x[:8]),
    "stats.boxcox_llf_wrt_lambda": lambda xp, x: stats.boxcox_llf(x[0], x[1:]),
    "special.zetac": lambda xp, x: special.zetac(x),
    "special.lpmv": lambda xp, x: special.lpmv(2, 5, x),
    "stats.ks_1samp": lambda xp, x: stats.ks_1samp(x, special.ndtr).statistic,
    "stats.cramervonmises": lambda xp, x: stats.cramervonmises(x, special.ndtr).statistic,
    "signal.convolve_direct": lambda xp, x: signal.convolve(x[:16], x[16:], method="direct"),
    "signal.wiener": lambda xp, x: signal.wiener(x),
    "signal.detrend_linear": lambda xp, x: signal.detrend(x),
    "signal.deconvolve": lambda xp, x: signal.deconvolve(x[:8], x[8:11])[0],
    "signal.lfilter_zi": lambda xp, x: signal.lfilter_zi(x[:3], x[3:6]),
    "signal.sosfilt_zi": lambda xp, x: signal.sosfilt_zi(mat(xp, x, 4)),
    "signal.bilinear": lambda xp, x: flat(xp, *signal.bilinear(x[:3], x[3:6])),
    "signal.firwin2": lambda xp, x: signal.firwin2(9, xp.asarray([0.0, 0.5, 1.0]), x[:3]),
    "signal.firls": lambda xp, x: signal.firls(9, xp.asarray([0.0, 0.3, 0.5, 1.0]), x[:4]),
    "signal.savgol_filter": lambda xp, x: signal.savgol_filter(x, 5, 2),
    "signal.iirnotch": lambda xp, x: flat(xp, *signal.iirnotch(x[0], 30.0, xp=xp)),
    "signal.cheb1ap": lambda xp, x: parts(xp, signal.cheb1ap(3, x[0], xp=xp)[1]),
    "cluster.vq": lambda xp, x: cluster.vq.vq(mat(xp, x[:18], 6), mat(xp, x[18:], 2))[1],
    "cluster.kmeans2": lambda xp, x: cluster.vq.kmeans2(mat(xp, x[:18], 6), mat(xp, x[18:], 2), minit="matrix")[0],
    "cluster.linkage": lambda xp, x: cluster.hierarchy.linkage(mat(xp, x))[:, 2],
    "ndimage.vectorized_filter": lambda xp, x: ndimage.vectorized_filter(x, xp.mean, size=3),
    "sklearn.max_error": lambda xp, x: metrics.max_error(x[:12], x[12:]),
    "sklearn.mean_poisson_deviance": lambda xp, x: metrics.mean_poisson_deviance(x[:12], x[12:]),
    "sklearn.brier_score_loss": lambda xp, x: metrics.brier_score_loss(labels(xp), x[:8]),
    "sklearn.confusion_matrix_wrt_weights": lambda xp, x: metrics.confusion_matrix(labels(xp), xp.flip(labels(xp)), sample_weight=x[:8]),
    "sklearn.LogisticRegression_fit": lambda xp, x: classified(linear_model.LogisticRegression(), xp, x).coef_,
    "sklearn.PoissonRegressor_fit": lambda xp, x: linear_model.PoissonRegressor().fit(mat(xp, x), x[:8]).coef_,
    "sklearn.cross_val_score": lambda xp, x: model_selection.cross_val_score(ridge(), mat(xp, x), target(xp, x), cv=2),
    "sklearn.GridSearchCV": lambda xp, x: fitted(model_selection.GridSearchCV(ridge(), {"alpha": [0.1, 1.0]}, cv=2), xp, x).predict(mat(xp, x)),
}
# fmt: on
