"""Calls of scikit-learn."""

# ruff: noqa: E501 - a table reads best with one call on each line.
from sklearn import (
    decomposition,
    discriminant_analysis,
    kernel_approximation,
    linear_model,
    metrics,
    mixture,
    model_selection,
    naive_bayes,
    pipeline,
    preprocessing,
)
from sklearn.metrics import pairwise
from sklearn.utils import extmath

from tests.libraries.inputs import (
    grid,
    labels,
    mat,
    target,
)


def ridge(alpha=0.1):
    return linear_model.Ridge(alpha, solver="svd")


def pca(n_components=2, **options):
    return decomposition.PCA(n_components, **{"svd_solver": "full", **options})


def lda():
    return discriminant_analysis.LinearDiscriminantAnalysis()


def fitted(model, xp, x):
    return model.fit(mat(xp, x), target(xp, x))


def classified(model, xp, x):
    return model.fit(mat(xp, x), labels(xp))


def gaussian_mixture(xp, x, kind):
    """Two components after exactly one EM step from a fixed start."""
    model = mixture.GaussianMixture(
        2, covariance_type=kind, init_params="random", random_state=0, tol=1e9, reg_covar=1e-2
    )
    return model.fit(mat(xp, x, 12))


RAW = {"multioutput": "raw_values"}  # Otherwise regression metrics end in float().

# fmt: off
CALLS = {
    "sklearn.mean_squared_error": lambda xp, x: (
        metrics.mean_squared_error(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW)
    ),
    "sklearn.root_mean_squared_error": lambda xp, x: (
        metrics.root_mean_squared_error(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW)
    ),
    "sklearn.mean_absolute_percentage_error": lambda xp, x: (
        metrics.mean_absolute_percentage_error(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW)
    ),
    "sklearn.mean_squared_log_error": lambda xp, x: (
        metrics.mean_squared_log_error(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW)
    ),
    "sklearn.mean_pinball_loss": lambda xp, x: metrics.mean_pinball_loss(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW),
    "sklearn.r2_score": lambda xp, x: metrics.r2_score(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW),
    "sklearn.d2_absolute_error_score": lambda xp, x: (
        metrics.d2_absolute_error_score(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW)
    ),
    "sklearn.mean_squared_error_weighted": lambda xp, x: (
        metrics.mean_squared_error(x[:8], x[8:16], sample_weight=x[16:], **RAW)
    ),
    "sklearn.euclidean_distances": lambda xp, x: pairwise.euclidean_distances(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.cosine_similarity": lambda xp, x: pairwise.cosine_similarity(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.linear_kernel": lambda xp, x: pairwise.linear_kernel(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.polynomial_kernel": lambda xp, x: pairwise.polynomial_kernel(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.sigmoid_kernel": lambda xp, x: pairwise.sigmoid_kernel(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.laplacian_kernel": lambda xp, x: pairwise.laplacian_kernel(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.additive_chi2_kernel": lambda xp, x: pairwise.additive_chi2_kernel(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.manhattan_distances": lambda xp, x: pairwise.manhattan_distances(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.paired_cosine_distances": lambda xp, x: (
        pairwise.paired_cosine_distances(mat(xp, x[:12], 4), mat(xp, x[12:], 4))
    ),
    "sklearn.pairwise_distances": lambda xp, x: pairwise.pairwise_distances(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.euclidean_distances_self": lambda xp, x: pairwise.euclidean_distances(mat(xp, x)),
    "sklearn.normalize": lambda xp, x: preprocessing.normalize(mat(xp, x)),
    "sklearn.StandardScaler": lambda xp, x: preprocessing.StandardScaler().fit_transform(mat(xp, x)),
    "sklearn.MinMaxScaler": lambda xp, x: preprocessing.MinMaxScaler().fit_transform(mat(xp, x)),
    "sklearn.KernelCenterer": lambda xp, x: preprocessing.KernelCenterer().fit_transform(mat(xp, x) @ mat(xp, x).T),
    "sklearn.PolynomialFeatures": lambda xp, x: preprocessing.PolynomialFeatures(3).fit_transform(mat(xp, x)),
    "sklearn.PCA_covariance_eigh": lambda xp, x: pca(svd_solver="covariance_eigh").fit_transform(mat(xp, x)),
    "sklearn.PCA_whiten": lambda xp, x: pca(whiten=True).fit(mat(xp, x)).transform(mat(xp, x) ** 2),
    "sklearn.PCA_score_samples": lambda xp, x: pca().fit(mat(xp, x)).score_samples(mat(xp, x)),
    "sklearn.PCA_randomized": lambda xp, x: (
        pca(svd_solver="randomized", power_iteration_normalizer="QR", n_oversamples=1, random_state=0)
        .fit_transform(mat(xp, x))
    ),
    "sklearn.Ridge_predict": lambda xp, x: fitted(ridge(), xp, x).predict(mat(xp, x) ** 2),
    "sklearn.Ridge_wrt_alpha": lambda xp, x: fitted(ridge(x[:1]), xp, x).coef_,
    "sklearn.RidgeCV": lambda xp, x: fitted(linear_model.RidgeCV(), xp, x).coef_,
    "sklearn.RidgeClassifier": lambda xp, x: (
        classified(linear_model.RidgeClassifier(solver="svd"), xp, x).decision_function(mat(xp, x))
    ),
    "sklearn.LDA_predict_proba": lambda xp, x: classified(lda(), xp, x).predict_proba(mat(xp, x)),
    "sklearn.LDA_transform": lambda xp, x: classified(lda(), xp, x).transform(mat(xp, x)) ** 2,
    "sklearn.GaussianMixture_full": lambda xp, x: gaussian_mixture(xp, x, "full").score_samples(mat(xp, x, 12)),
    "sklearn.GaussianMixture_diag": lambda xp, x: gaussian_mixture(xp, x, "diag").predict_proba(mat(xp, x, 12)),
    "sklearn.Pipeline": lambda xp, x: (
        fitted(pipeline.make_pipeline(preprocessing.StandardScaler(), pca(), ridge()), xp, x).predict(mat(xp, x))
    ),
    "sklearn.softmax": lambda xp, x: extmath.softmax(mat(xp, x)),
    "sklearn.StandardScaler_weighted": lambda xp, x: (
        preprocessing.StandardScaler().fit(mat(xp, x), sample_weight=x[:8]).transform(mat(xp, x))
    ),
    "sklearn.rbf_kernel": lambda xp, x: pairwise.rbf_kernel(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.chi2_kernel": lambda xp, x: pairwise.chi2_kernel(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.cosine_distances": lambda xp, x: pairwise.cosine_distances(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.paired_euclidean_distances": lambda xp, x: pairwise.paired_euclidean_distances(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.paired_manhattan_distances": lambda xp, x: pairwise.paired_manhattan_distances(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.pairwise_kernels": lambda xp, x: pairwise.pairwise_kernels(mat(xp, x[:12], 4), mat(xp, x[12:], 4)),
    "sklearn.mean_absolute_error": lambda xp, x: metrics.mean_absolute_error(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW),
    "sklearn.median_absolute_error": lambda xp, x: metrics.median_absolute_error(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW),
    "sklearn.explained_variance_score": lambda xp, x: metrics.explained_variance_score(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW),
    "sklearn.d2_pinball_score": lambda xp, x: metrics.d2_pinball_score(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW),
    "sklearn.root_mean_squared_log_error": lambda xp, x: metrics.root_mean_squared_log_error(mat(xp, x[:12], 6), mat(xp, x[12:], 6), **RAW),
    "sklearn.roc_curve_wrt_weights": lambda xp, x: metrics.roc_curve(labels(xp), x[:8], sample_weight=x[8:16], drop_intermediate=False)[1],
    "sklearn.precision_recall_curve_wrt_weights": lambda xp, x: metrics.precision_recall_curve(labels(xp), x[:8], sample_weight=x[8:16])[0],
    "sklearn.f1_score_wrt_weights": lambda xp, x: metrics.f1_score(labels(xp), xp.flip(labels(xp)), sample_weight=x[:8], average=None),
    "sklearn.Normalizer": lambda xp, x: preprocessing.Normalizer("l1").fit_transform(mat(xp, x)),
    "sklearn.Binarizer": lambda xp, x: mat(xp, x) * preprocessing.Binarizer(threshold=0.5).fit_transform(mat(xp, x)),
    "sklearn.StandardScaler_partial_fit": lambda xp, x: preprocessing.StandardScaler().partial_fit(mat(xp, x[:12], 4)).partial_fit(mat(xp, x[12:], 4)).scale_,
    "sklearn.MinMaxScaler_inverse": lambda xp, x: preprocessing.MinMaxScaler(clip=True).fit(mat(xp, x)).inverse_transform(mat(xp, x)),
    "sklearn.PCA_precision": lambda xp, x: pca().fit(mat(xp, x)).get_precision(),
    "sklearn.GaussianNB": lambda xp, x: classified(naive_bayes.GaussianNB(), xp, x).predict_proba(mat(xp, x)),
    "sklearn.Nystroem": lambda xp, x: kernel_approximation.Nystroem(n_components=4, random_state=0).fit_transform(mat(xp, x)),
    "sklearn.LogisticRegression_predict_proba": lambda xp, x: classified(linear_model.LogisticRegression(), xp, grid(xp)).predict_proba(mat(xp, x)),
    "sklearn.Ridge_weighted": lambda xp, x: ridge().fit(mat(xp, x), target(xp, x), sample_weight=x[:8]).coef_,
    "sklearn.RidgeClassifierCV": lambda xp, x: classified(linear_model.RidgeClassifierCV(), xp, x).coef_,
    "sklearn.GaussianMixture_tied": lambda xp, x: gaussian_mixture(xp, x, "tied").score_samples(mat(xp, x, 12)),
    "sklearn.GaussianMixture_spherical": lambda xp, x: gaussian_mixture(xp, x, "spherical").score_samples(mat(xp, x, 12)),
    "sklearn.train_test_split": lambda xp, x: model_selection.train_test_split(x, random_state=0)[0],
    "sklearn.cross_val_predict": lambda xp, x: model_selection.cross_val_predict(ridge(), mat(xp, x), target(xp, x), cv=2),
}
# fmt: on
