"""Fit the rates of an epidemic to noisy counts of the sick, with standard errors.

The model is a plain call of ``solve_ivp``. Its exact Jacobian serves the fit and the errors.

    python examples/ode_fit.py --output ode_fit.png
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import arraygrad as ag

NAMES = "infection rate", "recovery rate", "share sick on day 0"
TRUTH = np.array([0.45, 0.12, 0.004])
DAYS = np.arange(1.0, 61.0)
NOISE = 0.08


def spread(day, state, infection, recovery):
    healthy, sick = state
    return [-infection * healthy * sick, (infection * healthy - recovery) * sick]


def log_sick(parameters):
    *rates, first = parameters
    found = solve_ivp(
        spread, (0, DAYS[-1]), [1 - first, first], t_eval=DAYS, args=rates, rtol=1e-8, atol=1e-11
    )
    return np.log(found.y[1])


def fit(observed):
    """The estimates, their covariance, and the Jacobian of the model there."""
    found = least_squares(
        lambda parameters: log_sick(parameters) - np.log(observed),
        [0.3, 0.2, 0.01],
        jac=ag.jacobian(log_sick),
        bounds=(1e-6, 1),
        x_scale="jac",
    )
    variance = 2 * found.cost / (len(observed) - len(found.x))
    return found.x, variance * np.linalg.inv(found.jac.T @ found.jac), found.jac


def plot(observed, estimates, covariance, jacobian, path):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, curve = figure.subplots(), log_sick(estimates)
    width = 2 * np.sqrt(np.sum(jacobian @ covariance * jacobian, axis=1))
    axes.fill_between(
        DAYS, np.exp(curve - width), np.exp(curve + width), alpha=0.3, label="2 errors"
    )
    axes.plot(DAYS, np.exp(curve), label="fit")
    axes.plot(DAYS, observed, "k.", label="counts")
    axes.set(xlabel="day", ylabel="share of people who are sick")
    axes.legend()
    figure.savefig(path, dpi=110)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", default="ode_fit.png", help="where the plot goes")
    options = parser.parse_args(arguments)
    observed = np.exp(np.random.default_rng(0).normal(log_sick(TRUTH), NOISE))
    estimates, covariance, jacobian = fit(observed)
    errors = np.sqrt(covariance.diagonal())
    for name, estimate, error, truth in zip(NAMES, estimates, errors, TRUTH):
        print(f"{name:20} {estimate:.4f} +- {error:.4f}   (true value {truth})")
    plot(observed, estimates, covariance, jacobian, options.output)
    return estimates, errors


if __name__ == "__main__":
    main()
