"""Recover the wave speed inside a square from echoes recorded at its edges.

The simulation is a plain NumPy loop that updates slices in place. ``ag.jit`` compiles it as a loop,
and its backward pass holds some of the 2,000 states and recomputes the others.

    python examples/wave_inversion.py --output wave_inversion.png
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from tqdm import tqdm

import arraygrad as ag

FASTEST = 1.2
DURATION = 5.0


class Survey:
    """Four sources that fire in turn, and receivers along the edges of the unit square."""

    def __init__(self, size, steps):
        self.size, self.steps = size, steps
        self.courant = DURATION / steps * (size - 1)
        if self.courant * FASTEST > 0.5**0.5:
            raise ValueError(f"{steps} steps are too few for a stable run on {size} points")
        self.y, self.x = np.meshgrid(*[np.linspace(0, 1, size)] * 2, indexing="ij")
        self.edge = edge = max(round(0.12 * size), 2)
        inside = np.minimum.reduce([self.x, self.y, 1 - self.x, 1 - self.y])
        self.damping = 40 * DURATION / steps * np.clip(1 - inside / 0.12, 0, 1)[1:-1, 1:-1] ** 2
        middle = size // 2
        self.rows = np.array([edge, middle, size - 1 - edge, middle])
        self.columns = np.array([middle, size - 1 - edge, middle, edge])
        time = np.linspace(0, DURATION, steps)[:, None]
        phase = (4 * np.pi * (time - 0.3 - 1.15 * np.arange(4))) ** 2
        self.pulses = self.courant**2 * (1 - 2 * phase) * np.exp(-phase)

    def true_speed(self):
        def bump(x, y, width):
            return np.exp(-((self.x - x) ** 2 + (self.y - y) ** 2) / width**2)

        return 1 + 0.12 * bump(0.38, 0.6, 0.11) - 0.1 * bump(0.63, 0.4, 0.1)

    def record(self, speed):
        """The pressure at the receivers, at every step."""
        stiffness = (self.courant * speed[1:-1, 1:-1]) ** 2
        near, far = self.edge, self.size - 1 - self.edge
        along = slice(near, far, max(self.size // 32, 1))

        u, v = np.zeros((self.size, self.size)), np.zeros((self.size, self.size))
        recordings = []
        for pulse in self.pulses:
            laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
            v[1:-1, 1:-1] += stiffness * laplacian - self.damping * v[1:-1, 1:-1]
            v[self.rows, self.columns] += pulse
            u[1:-1, 1:-1] += v[1:-1, 1:-1]
            edges = u[near, along], u[far, along], u[along, near], u[along, far]
            recordings.append(np.stack(edges))
        return np.stack(recordings)


def invert(survey, iterations):
    """The recovered speed, and the relative misfit at each evaluation."""
    observed = survey.record(survey.true_speed())
    # The unknowns weigh smooth bumps, which keeps the speed from fitting the grid's own ripples.
    centres = np.linspace(0.2, 0.8, 13)
    bumps = np.exp(-(((survey.x[0][:, None] - centres) / 0.06) ** 2))

    def speed(weights):
        change = bumps @ np.reshape(weights, (13, 13)) @ bumps.T
        return 1 + (FASTEST - 1) * np.tanh(change)

    def misfit(weights):
        return np.sum((survey.record(speed(weights)) - observed) ** 2)

    value_and_grad = ag.jit(ag.value_and_grad(misfit))
    history = []

    def objective(weights):
        value, gradient = value_and_grad(weights)
        history.append(float(value))
        return value / history[0], gradient / history[0]

    with tqdm(total=iterations, desc="L-BFGS", unit="iteration") as bar:

        def report(intermediate_result):
            bar.set_postfix(misfit=f"{intermediate_result.fun:.1e}", refresh=False)
            bar.update()

        options = {"maxiter": iterations}
        found = minimize(
            objective,
            np.zeros(13 * 13),
            jac=True,
            method="L-BFGS-B",
            callback=report,
            options=options,
        )
    return np.asarray(speed(found.x)), np.array(history) / history[0]


def plot(survey, speed, history, path):
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    *maps, curve = figure.subplots(1, 3)
    for axes, values, title in zip(maps, (survey.true_speed(), speed), ("True", "Recovered")):
        image = axes.imshow(
            values, origin="lower", extent=(0, 1, 0, 1), cmap="RdBu_r", vmin=0.87, vmax=1.13
        )
        axes.plot(survey.x[0, survey.columns], survey.y[survey.rows, 0], "k*", label="sources")
        axes.set(title=f"{title} wave speed", xlabel="x", ylabel="y")
    maps[0].legend(loc="upper right")
    figure.colorbar(image, ax=maps, label="speed")
    curve.semilogy(history)
    curve.set(title="Misfit of the recordings", xlabel="evaluation", ylabel="relative to the start")
    figure.savefig(path, dpi=110)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=200, help="grid points along each side")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--output", default="wave_inversion.png", help="where the plot goes")
    options = parser.parse_args(arguments)
    try:
        survey = Survey(options.size, options.steps)
    except ValueError as error:
        parser.error(str(error))
    speed, history = invert(survey, options.iterations)
    plot(survey, speed, history, options.output)
    truth = survey.true_speed()
    error = np.linalg.norm(speed - truth) / np.linalg.norm(1 - truth)
    print(f"The speed is off by {error:.1%} of the anomaly. The plot is in {options.output}.")
    return error


if __name__ == "__main__":
    main()
