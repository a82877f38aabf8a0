"""What is done with an object both when it is stored and when it has been loaded."""

import numpy as np

import arraygrad as ag

X = np.array([[0.5, 1.0, 2.0], [1.5, 0.25, 3.0]])


def draws(rng):
    drawn = (
        rng.random(3),
        rng.normal(1.0, 2.0, 3),
        rng.standard_normal(3),
        rng.uniform(-1.0, 1.0, 3),
        rng.integers(0, 100, 3),
        rng.permutation(5),
    )
    return [np.array(x.to_device("cpu")) for x in drawn]


def public_names():
    xp = ag.namespace(np)
    owners = {"ag": ag, "xp": xp, "Generator": ag.random.Generator}
    owners |= {f"xp.{name}": getattr(xp, name) for name in ("fft", "linalg", "random", "special")}
    owners |= {f"ag.{name}": getattr(ag, name) for name in ("fft", "linalg", "random", "special")}
    return {
        f"{prefix}.{name}": getattr(owner, name)
        for prefix, owner in owners.items()
        for name in dir(owner)
        if not name.startswith("_")
    }
