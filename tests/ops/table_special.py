"""Special functions, most of them from their references, and sparse products."""

import numpy as np
import scipy.sparse
import scipy.special

from tests.ops.table import Op, call, fixed, positives, reals
from tests.special.references import ANY, CHANCE, OTHER, POSITIVE, REFERENCES


def _expected(name):
    """SciPy's function, or where it has none, mpmath's."""
    if hasattr(scipy.special, name):
        return getattr(scipy.special, name)
    exact = np.vectorize(lambda *args: float(REFERENCES[name].function(*map(float, args))))
    return lambda *args: exact(*args).astype(np.result_type(*args))


OPS = [
    Op(f"special.{name}", [call(*reference.operands)], reference=_expected(name))
    for name, reference in REFERENCES.items()
    if reference.operands
]


def _tanh_gelu(x, approximate):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def _dense_product(entries, x):
    values, rows, cols, shape = entries
    return scipy.sparse.coo_array((values, (rows, cols)), shape=shape).toarray() @ x


_ROWS, _COLS = np.array([0, 2, 2, 0]), np.array([1, 0, 0, 0])

OPS += [
    Op(
        "special.polygamma",
        [call(1, POSITIVE), call(0, POSITIVE)],
        reference=lambda n, x: scipy.special.polygamma(n, x).astype(x.dtype),
    ),
    Op(
        "special.multigammaln",
        [call(POSITIVE + 1, 3)],
        reference=lambda a, d: scipy.special.multigammaln(a, d).astype(a.dtype),
    ),
    Op(
        "special.eval_legendre",
        [call(3, ANY), call(0, ANY)],
        reference=lambda n, x: scipy.special.eval_legendre(n, x).astype(x.dtype),
    ),
    Op(
        "special.eval_jacobi",
        [call(3, POSITIVE, OTHER, CHANCE)],
        reference=lambda n, a, b, x: scipy.special.eval_jacobi(n, a, b, x).astype(x.dtype),
    ),
    Op("special.gelu", [call(ANY, approximate=True)], reference=_tanh_gelu),
    Op(
        "special.logsumexp",
        [
            call(ANY, axis=1),
            call(ANY, keepdims=True),
            call(ANY, axis=0, b=positives(3)),
            call(reals(3), axis=(-1,), b=POSITIVE * [[1], [-1]], return_sign=True),
        ],
        reference=scipy.special.logsumexp,
    ),
    Op("special.softmax", [call(ANY, axis=1), call(ANY)], reference=scipy.special.softmax),
    Op("special.log_softmax", [call(ANY, axis=0)], reference=scipy.special.log_softmax),
    Op(
        "sparse_matmul",
        [
            call((reals(4), fixed(_ROWS), fixed(_COLS), (3, 2)), ANY),
            call((reals(4), _ROWS, _COLS, (3, 2)), reals(2)),
            call((reals(4), _ROWS, fixed(_COLS), (4, 2)), reals(3, 2, 2)),
        ],
        reference=_dense_product,
    ),
]
