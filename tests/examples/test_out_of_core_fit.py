import numpy as np
import pytest

pytest.importorskip("dask.array")
linear_model = pytest.importorskip("sklearn.linear_model")

from examples import out_of_core_fit  # noqa: E402


def test_agrees_with_scikit_learn_on_the_same_data(capsys):
    found = out_of_core_fit.main(["--rows", "4000", "--chunk-rows", "1000"])
    features, labels = map(np.asarray, out_of_core_fit.synthetic_data(4000, 1000))
    reference = linear_model.LogisticRegression(C=1e12, fit_intercept=False, tol=1e-8)
    np.testing.assert_allclose(found.x, reference.fit(features, labels).coef_[0], atol=5e-3)
    assert "in 4 chunks" in capsys.readouterr().out
