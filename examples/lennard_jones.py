"""Relax a cluster of Lennard-Jones atoms on the back end of your choice.

The energy is written once, the forces are its gradient, and the atoms stay on the back end's device
while FIRE (Bitzek and others, Physical Review Letters 97, 170201) moves them downhill. Units are
reduced: the well has depth 1, and the pair energy crosses zero at distance 1.
"""

import argparse
import importlib
import itertools
import os

import numpy as np

import arraygrad as ag


def energy(positions):
    xp = positions.__array_namespace__()
    squared = xp.sum((positions[:, None, :] - positions[None, :, :]) ** 2, axis=-1)
    is_self = xp.eye(positions.shape[0], dtype=xp.bool, device=positions.device)
    attraction = xp.where(is_self, xp.inf, squared) ** -3
    return 2 * xp.sum(attraction**2 - attraction)  # Each pair appears twice.


def shaken_crystal(count, seed):
    """The `count` sites of a face-centred cubic lattice nearest to one of them, a little moved."""
    reach = int(count ** (1 / 3)) + 1
    grid = np.array(list(itertools.product(range(-reach, reach + 1), repeat=3)))
    sites = grid[grid.sum(axis=1) % 2 == 0]
    sites = sites[np.argsort(np.sum(sites**2, axis=1), kind="stable")[:count]]
    return 1.1 / np.sqrt(2) * sites + np.random.default_rng(seed).normal(0, 0.04, sites.shape)


def relax(positions, tolerance=1e-6, max_steps=20_000):
    """Move `positions` in place until no force exceeds `tolerance`. Gives the energy and steps."""
    xp = positions.__array_namespace__()
    norm = xp.linalg.vector_norm
    evaluate = ag.jit(ag.value_and_grad(energy))
    velocity = xp.zeros_like(positions)
    dt, steering, downhill = 0.005, 0.1, 0
    for step in range(max_steps):
        value, gradient = evaluate(positions)
        if xp.max(xp.abs(gradient)) < tolerance:
            return float(value), step
        if xp.sum(gradient * velocity) > 0:  # Uphill: stop, and go on more carefully.
            velocity[...] = 0.0
            dt, steering, downhill = dt / 2, 0.1, 0
        elif (downhill := downhill + 1) > 5:
            dt, steering = min(1.1 * dt, 0.04), 0.99 * steering
        velocity -= dt * gradient
        velocity -= steering * (velocity + norm(velocity) / norm(gradient) * gradient)
        positions += dt * velocity
    raise RuntimeError(f"forces are still above {tolerance} after {max_steps} steps")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="numpy", help="numpy, jax.numpy, cupy, torch, ...")
    parser.add_argument("--atoms", type=int, default=201)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    os.environ.setdefault("JAX_ENABLE_X64", "1")  # Forces of 1e-6 need double precision.
    xp = ag.namespace(importlib.import_module(options.backend))
    positions = xp.asarray(shaken_crystal(options.atoms, options.seed).tolist())
    print(f"{options.atoms} atoms on {positions.device}: energy {energy(positions):.6f}")
    value, steps = relax(positions)
    print(f"After {steps} steps: energy {value:.6f}")
    return value, positions


if __name__ == "__main__":
    main()
