"""Find the stiffest cantilever that a given amount of material can make.

The finite-element model is plain SciPy: a filter, a sparse assembly and a direct solve. arraygrad
supplies the sensitivities that such codes usually derive by hand.

    python examples/topology.py --output topology.png
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import spsolve

import arraygrad as ag

SHARE = 0.4
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def element_stiffness(poisson=0.3):
    """Of a unit square in plane stress, by Gauss's rule with four points."""
    law = np.array([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]]) / (1 - poisson**2)
    signs, stiffness = 2 * CORNERS - 1, np.zeros((8, 8))
    for point in signs / np.sqrt(3):
        along, across = (signs * (1 + signs * point)[:, ::-1] / 2).T
        strain = np.zeros((3, 8))
        strain[0, ::2] = strain[2, 1::2] = along
        strain[1, 1::2] = strain[2, ::2] = across
        stiffness += strain.T @ law @ strain / 4
    return stiffness


class Cantilever:
    """A grid of elements that is clamped on the left, and pulled down on the right."""

    def __init__(self, height):
        self.shape = width, height = 2 * height, height
        nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
        corners = np.stack([nodes[x : width + x, y : height + y] for x, y in CORNERS], axis=-1)
        unknowns = (2 * corners[..., None] + [0, 1]).reshape(-1, 8)
        self.rows, self.columns = np.repeat(unknowns, 8, 1).ravel(), np.tile(unknowns, 8).ravel()
        self.free = slice(2 * (height + 1), None)
        self.load = np.zeros(2 * nodes.size)
        self.load[2 * nodes[-1, height // 2] + 1] = -1.0
        self.element = element_stiffness()

    def density(self, design):
        return ndimage.gaussian_filter(design, 0.7)

    def compliance(self, design):
        modulus = 1e-6 + self.density(design) ** 3  # The cube makes grey elements a poor buy.
        entries = np.outer(modulus, self.element).ravel()
        matrix = sparse.coo_array((entries, (self.rows, self.columns))).tocsc()
        return self.load[self.free] @ spsolve(matrix[self.free, self.free], self.load[self.free])


def improved(design, gradient):
    """A step of the optimality criteria: material goes where it stiffens most."""

    def candidate(log_price):
        wanted = design * np.sqrt(np.maximum(-gradient, 0) / np.exp(log_price))
        return np.clip(wanted, np.maximum(design - 0.2, 1e-3), np.minimum(design + 0.2, 1))

    return candidate(optimize.brentq(lambda price: candidate(price).mean() - SHARE, -40, 40))


def plot(density, history, path):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    shape, curve = figure.subplots(1, 2, width_ratios=[2, 1])
    shape.imshow(density.T, origin="lower", cmap="Greys", vmin=0, vmax=1)
    shape.set(title="Material, clamped on the left and loaded on the right", xticks=[], yticks=[])
    curve.semilogy(history)
    curve.set(title="Compliance", xlabel="iteration")
    figure.savefig(path, dpi=110)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--height", type=int, default=40, help="elements across the beam")
    parser.add_argument("--iterations", type=int, default=60)
    parser.add_argument("--output", default="topology.png", help="where the plot goes")
    options = parser.parse_args(arguments)
    beam, history = Cantilever(options.height), []
    design = np.full(beam.shape, SHARE)
    for _ in range(options.iterations):
        compliance, gradient = ag.value_and_grad(beam.compliance)(design)
        design = improved(design, gradient)
        history.append(compliance)
    plot(beam.density(design), history, options.output)
    print(f"The compliance fell from {history[0]:.0f} to {history[-1]:.0f}. See {options.output}.")
    return history


if __name__ == "__main__":
    main()
