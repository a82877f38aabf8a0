"""Train a PyTorch network to aim a throw, through a flight that plain NumPy simulates.

python examples/torch_layer.py
"""

import argparse

import numpy as np
import torch

import arraygrad as ag

STEPS, DURATION, DRAG, GRAVITY = 60, 1.5, 0.05, 9.81


def fly(velocity):
    """Where each ball is in the end, with gravity and the drag of the air."""
    position, velocity = np.zeros(velocity.shape), velocity.astype(float)
    for _ in range(STEPS):
        speed = np.linalg.norm(velocity, axis=1, keepdims=True)
        velocity -= DURATION / STEPS * (DRAG * speed * velocity + np.array([0, GRAVITY]))
        position += DURATION / STEPS * velocity
    return position


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--iterations", type=int, default=1000)
    options = parser.parse_args(arguments)
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
    optimiser, flight = torch.optim.Adam(network.parameters(), 0.02), ag.to_torch(ag.jit(fly))
    misses = []
    for _ in range(options.iterations):
        spots = torch.rand(64, 2)
        landed = flight(10 * network(spots - 0.5))
        miss = torch.linalg.vector_norm(landed - spots * torch.tensor([10.0, 4.0]), dim=1).mean()
        optimiser.zero_grad()
        miss.backward()
        optimiser.step()
        misses.append(miss.item())
    print(f"A throw missed by {misses[0]:.2f} m at first, and misses by {misses[-1]:.2f} m now.")
    return misses


if __name__ == "__main__":
    main()
