import numpy as np
from scipy.optimize import minimize

from examples import maximum_likelihood as example


def test_the_fit_agrees_with_one_that_uses_no_derivatives(capsys):
    estimates, errors = example.main(["--observations", "500"])
    assert "standard error" in capsys.readouterr().out
    truth = list(example.TRUTH.values())
    assert np.all(np.abs(estimates - truth) < 3 * errors)

    x, y = example.simulate(500, 0)

    def plain(theta):
        return example.negative_log_likelihood(theta, x, y)

    simplex = minimize(plain, truth, method="Nelder-Mead", options={"xatol": 1e-7})
    np.testing.assert_allclose(estimates, simplex.x, atol=1e-5)

    def curvature(a, b):
        return sum(s * t * plain(estimates + s * a + t * b) for s in (1, -1) for t in (1, -1))

    step = 1e-4
    hessian = np.array([[curvature(a, b) for a in step * np.eye(3)] for b in step * np.eye(3)])
    expected = np.sqrt(np.diag(np.linalg.inv(hessian / (2 * step) ** 2)))
    np.testing.assert_allclose(errors, expected, rtol=1e-3)
