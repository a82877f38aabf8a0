"""Fit a regression with skewed errors by maximum likelihood, with standard errors from the Hessian.

The errors are normal after a Yeo-Johnson transform of unknown power. The likelihood is SciPy's own
``stats.yeojohnson_llf``, unchanged, which has already maximised over their mean and variance.
"""

import argparse
import os

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads this when it is first imported.

import numpy as np
from scipy import optimize, stats

import arraygrad as ag

TRUTH = {"power": 0.4, "slope 1": 2.0, "slope 2": -1.0}


def simulate(count, seed):
    """Covariates and responses from the model with the parameters in `TRUTH`."""
    power, *slopes = TRUTH.values()
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(count, len(slopes))), rng.normal(1.0, 1.5, count)
    side = np.where(z >= 0, power, 2 - power)
    return x, x @ slopes + np.sign(z) * ((1 + side * np.abs(z)) ** (1 / side) - 1)


def negative_log_likelihood(theta, x, y):
    return -stats.yeojohnson_llf(theta[0], y - x @ theta[1:])


def fit(x, y):
    """The estimates and their covariance, which is the inverse of the observed information."""
    start = np.array([1.0, *np.linalg.lstsq(x, y - y.mean())[0]])
    hessian = ag.hessian(negative_log_likelihood)
    objective = ag.value_and_grad(negative_log_likelihood)
    found = optimize.minimize(objective, start, (x, y), "trust-exact", jac=True, hess=hessian)
    if not found.success:
        raise RuntimeError(f"the fit did not converge: {found.message}")
    return found.x, np.linalg.inv(hessian(found.x, x, y))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--observations", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    estimates, covariance = fit(*simulate(options.observations, options.seed))
    errors = np.sqrt(np.diag(covariance))
    print(f"{'':8}{'truth':>8}{'estimate':>10}{'standard error':>16}")
    for (name, truth), estimate, error in zip(TRUTH.items(), estimates, errors):
        print(f"{name:8}{truth:8.2f}{estimate:10.4f}{error:16.4f}")
    return estimates, errors


if __name__ == "__main__":
    main()
