"""Checks of a rule against SciPy itself, for calls with many options."""

import numpy as np

import arraygrad as ag


def _close(found, wanted, tolerance, what):
    size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * size, err_msg=what)


def assert_agrees(f, *args, step=1e-6, tolerance=1e-6):
    """Values, also under vmap, where they are the rule's own, and both modes by differences."""
    rng = np.random.default_rng(0)

    def like(x):
        real, imaginary = rng.normal(size=(2, *np.shape(x)))
        return real + 1j * imaginary if np.iscomplexobj(x) else real

    directions = tuple(map(like, args))
    value, ahead, behind = (
        np.asarray(f(*(x + h * d for x, d in zip(args, directions)))) for h in (0, step, -step)
    )
    found, tangent = ag.jvp(f, args, directions)
    assert (found.shape, found.dtype) == (value.shape, value.dtype)
    _close(found, value, 1e-11, "value")
    _close(ag.vmap(f)(*(np.stack([x, x]) for x in args))[1], value, 1e-11, "vmap")
    kept = np.isfinite(value)
    _close(np.asarray(tangent)[kept], ((ahead - behind) / (2 * step))[kept], tolerance, "jvp")
    weights = np.where(kept, like(value), 0)
    gradients = ag.vjp(f, *args)[1](weights)
    pulled = sum(np.vdot(g, d).real for g, d in zip(gradients, directions))
    _close(pulled, np.array(np.vdot(weights, np.where(kept, tangent, 0)).real), 1e-9, "vjp")
