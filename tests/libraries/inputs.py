"""The point at which every call is differentiated, and ways to shape it into arguments."""

import numpy as np
from scipy.spatial.transform import RigidTransform, Rotation

X0 = np.array([
    0.6137, 0.2291, 0.7753, 0.3419, 0.1327, 0.8611, 0.4583, 0.5471,
    0.1879, 0.7013, 0.3967, 0.8269, 0.2707, 0.6547, 0.5179, 0.1583,
    0.7417, 0.4273, 0.8839, 0.3061, 0.5827, 0.2069, 0.6781, 0.3701,
])  # fmt: skip


def mat(xp, x, rows=8):
    """The values as a matrix; by default 8 samples of 3 features."""
    return xp.reshape(x, (rows, -1))


def flat(xp, *arrays):
    """Several real results as one vector."""
    return xp.concat([xp.reshape(a, (-1,)) for a in arrays])


def parts(xp, z):
    """A complex result as one real vector."""
    return flat(xp, xp.real(z), xp.imag(z))


def stat_p(xp, result):
    """The statistic and p-value of a hypothesis test."""
    return flat(xp, result.statistic, result.pvalue)


def grid(xp, n=24):
    """Unevenly spaced, increasing constants in [0, 1]."""
    return xp.asarray(np.linspace(0.0, 1.0, n) ** 1.3)


def knots(xp, x):
    """Increasing abscissae that depend on x."""
    return xp.cumulative_sum(x)


def labels(xp):
    return xp.asarray([0, 1, 0, 1, 1, 0, 0, 1])


def target(xp, x):
    """Eight regression targets that depend on x."""
    return xp.sin(7.0 * x[:8]) + x[16:]


def cplx(xp, x):
    return xp.astype(x[:12], xp.complex128) + 1j * xp.astype(x[12:], xp.complex128)


def rot(xp, x):
    """Eight rotations."""
    return Rotation.from_rotvec(mat(xp, x))


def rigid(xp, x):
    """Four rigid transforms."""
    return RigidTransform.from_exp_coords(mat(xp, x, 4))
