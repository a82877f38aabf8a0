"""References that do not depend on arraygrad."""

import numpy as np


def numerical_jacobian(f, x, step=1e-6):
    """Central differences of a function of one NumPy array, shaped out.shape + x.shape."""
    x = np.asarray(x, dtype=float)
    columns = []
    for direction in np.eye(x.size).reshape(x.size, *x.shape):
        ahead, behind = (np.asarray(f(np.array(x + h * direction))) for h in (step, -step))
        columns.append((ahead - behind) / (2 * step))
    return np.stack(columns, axis=-1).reshape(*columns[0].shape, *x.shape)


def assert_close(found, expected, rtol=1e-7, atol=1e-9):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol)
