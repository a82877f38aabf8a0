"""The linalg extension.

Matrices are not symmetrised and factors are compared up to sign, so these entries also check
which triangle is read, and that derivatives follow the phases and extra columns that NumPy returns.
"""

import numpy as np
import scipy.linalg

from tests.ops.table import Op, call, complexes, fixed, integers, reals


def dominant(a):
    """`a` with a heavy, uneven diagonal: well conditioned, and with separate eigenvalues."""
    m, n = a.shape[-2:]
    return a / 2 + np.eye(m, n) * (4 + 3 * np.arange(n))


def with_singular_values(values, m, n):
    u, v = (np.linalg.qr(complexes(size, len(values)))[0] for size in (m, n))
    return (u * values) @ v.conj().T


def _complex_eig(a):
    return [part.astype(np.result_type(a, 1j)) for part in np.linalg.eig(a)]


def _signs(xp, vectors):
    """Libraries differ in the sign of each vector, but not otherwise in its phase."""
    return xp.sign(xp.sum(xp.real(vectors[..., :1, :]), axis=-2, keepdims=True))


def _eigenpairs(name):
    def function(xp, a):
        w, v = _complex_eig(a) if (xp, name) == (np, "eig") else getattr(xp.linalg, name)(a)
        return w, v * _signs(xp, v)

    return function


def _reduced_svd(xp, a):
    u, s, vh = xp.linalg.svd(a, full_matrices=False)
    return u * _signs(xp, u), s, vh * _signs(xp, u).mT


def _singular_projectors(xp, a):
    """All that the full decomposition determines: the extra vectors only through their span."""
    u, s, vh = xp.linalg.svd(a)
    count = s.shape[-1]
    left, right = u[..., count:], vh[..., count:, :]
    rebuilt = (u[..., :count] * s[..., None, :] ** 2) @ vh[..., :count, :]
    return rebuilt, left @ xp.conj(left).mT, xp.conj(right).mT @ right


def _eigh_function(a, f):
    w, v = np.linalg.eigh(a)
    return (v * f(w)[..., None, :]) @ v.conj().mT


def _pinv(a, rtol=None):
    return np.linalg.pinv(a, rtol=rtol)


SQUARE = [call(dominant(x)) for x in (reals(3, 3), complexes(2, 3, 3), reals(1, 1))]
EMPTY = [call(reals(0, 0)), call(reals(0, 2, 2))]
SHAPES = [
    call(dominant(x))
    for x in (reals(3, 3), complexes(2, 4, 2), reals(2, 4), complexes(2, 3), complexes(2, 6))
]
SINGULAR = [
    np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]]),
    np.outer(complexes(3), complexes(3, seed=1)),
    np.zeros((2, 2)),
    np.stack([np.eye(3), np.diag([0.0, 0, 2])]),
]
SYSTEMS = [
    call(dominant(reals(3, 3)), reals(3, 3, seed=1)),
    call(dominant(complexes(3, 3, 3)), reals(3)),
    call(dominant(reals(1, 2, 2)), reals(2, 3, 2, 2)),
    call(dominant(reals(2, 1, 2, 2)), complexes(3, 2, 1)),
]
TRIANGULAR = [
    call(dominant(reals(3, 3)), reals(3, 3, seed=1)),
    call(dominant(complexes(3, 3)), complexes(3), lower=True, trans="C"),
    call(dominant(complexes(2, 3, 3)), reals(3, 2), trans=1),
    call(reals(3, 3), reals(3), lower=True, unit_diagonal=True),
]

OPS = [
    Op("linalg.cholesky", [*SQUARE, *EMPTY, call(dominant(complexes(3, 3)), upper=True)]),
    Op(
        "linalg.cross",
        [
            call(reals(2, 3), reals(2, 3, seed=1)),
            call(complexes(3, 2), reals(4, 3, 1), axis=-2),
            call(integers(3), integers(2, 3)),
        ],
    ),
    Op("linalg.det", [*SQUARE, *EMPTY, *map(call, SINGULAR), call(integers(2, 2))]),
    Op("linalg.det", [call(SINGULAR[0]), call(complexes(3, 3))], order=3),
    Op(
        "linalg.diagonal",
        [call(reals(3, 3)), *(call(reals(2, 3, 4), offset=k) for k in (-5, -1, 2, 4))],
    ),
    Op("linalg.eig", [*SQUARE, *EMPTY, call(reals(4, 4))], function=_eigenpairs("eig")),
    Op("linalg.eigvals", [*SQUARE, *EMPTY], reference=lambda a: _complex_eig(a)[0]),
    Op("linalg.eigh", [*SQUARE, *EMPTY], function=_eigenpairs("eigh")),
    Op("linalg.eigvalsh", [*SQUARE, *EMPTY]),
    Op("linalg.inv", [*SQUARE, *EMPTY]),
    Op("linalg.matmul", [call(reals(2, 3), reals(3, 3))]),
    Op(
        "linalg.matrix_norm",
        [
            call(reals(2, 3)),
            call(complexes(2, 3, 2), keepdims=True),
            *(call(complexes(2, 3, 2), ord=k) for k in ("nuc", 1, -1, 2, -2, np.inf, -np.inf)),
        ],
    ),
    Op(
        "linalg.matrix_power",
        [
            call(reals(3, 3), 5),
            *(call(dominant(complexes(2, 2, 2)), n) for n in (-3, -1, 0, 1)),
            call(integers(2, 2), 6),
        ],
    ),
    Op(
        "linalg.matrix_rank",
        [
            call(SINGULAR[0]),
            call(SINGULAR[3]),
            call(np.stack([np.diag([1.0, 0.1])] * 2), rtol=np.array([0.5, 0.01])),
        ],
    ),
    Op("linalg.matrix_transpose", [call(reals(2, 3))]),
    Op("linalg.outer", [call(reals(2), reals(3)), call(complexes(2), integers(3))], single=False),
    Op(
        "linalg.pinv",
        [
            *SHAPES,
            call(np.eye(3, 2)),
            call(reals(2, 0)),
            call(with_singular_values([3, 3, 1], 4, 3), rtol=0.6),
            call(with_singular_values([3, 1, 1], 3, 4), rtol=0.6),
            call(np.stack([np.diag([3.0, 1])] * 2), rtol=fixed([0.6, 0.1])),
        ],
        reference=_pinv,
    ),
    Op(
        "linalg.pinv",
        [call(reals(4, 2), complexes(2, 3))],
        function=lambda xp, a, b: xp.linalg.pinv(a @ b),
        reference=lambda a, b: _pinv(a @ b),
    ),
    Op(
        "linalg.qr",
        [
            *SHAPES,
            call(reals(3, 0), mode="complete"),
            *(call(x, mode="complete") for x in (reals(5, 2), complexes(2, 4, 2), reals(2, 3))),
        ],
    ),
    Op("linalg.slogdet", [*SQUARE, *EMPTY]),
    Op("linalg.solve", [*SYSTEMS, call(dominant(reals(2, 2)), reals(2, 0))]),
    Op("linalg.svd", [*SHAPES, call(reals(0, 2))], function=_reduced_svd),
    Op("linalg.svd", [*SHAPES, call(reals(2, 0))], function=_singular_projectors),
    Op("linalg.svdvals", [*SHAPES, *EMPTY]),
    Op("linalg.tensordot", [call(reals(2, 3), reals(3, 3), axes=1)]),
    Op(
        "linalg.trace",
        [call(reals(3, 3)), call(complexes(2, 3, 4), offset=1), call(integers(2, 2).astype("i1"))],
    ),
    Op("linalg.vecdot", [call(complexes(2, 3), complexes(3))]),
    Op(
        "linalg.vector_norm",
        [
            call(reals(2, 3)),
            call(complexes(2, 3, 2), axis=(-1, 0), keepdims=True),
            call(reals(2, 0), axis=1),
            call(integers(3)),
            *(call(complexes(2, 3), axis=0, ord=p) for p in (0, 1, 3, 0.5, -2, np.inf, -np.inf)),
        ],
    ),
    # Beyond the standard
    Op(
        "linalg.norm",
        [
            call(reals(2, 3)),
            call(reals(3), 3),
            call(reals(2, 3, 2), 1, (2, 0), True),
            call(reals(3, 2, 2), "nuc", (1, 0)),
        ],
    ),
    Op(
        "linalg.lstsq",
        [call(dominant(reals(3, 3)), reals(3)), call(complexes(4, 2), reals(4, 3))],
        function=lambda xp, a, b: [xp.linalg.lstsq(a, b)[k] for k in (0, 1, 3)],
    ),
    Op("linalg.solve_triangular", TRIANGULAR, reference=scipy.linalg.solve_triangular),
    Op(
        "linalg.cho_solve",
        [
            call((dominant(reals(3, 3)), True), reals(3, 3, seed=1)),
            call((np.triu(dominant(complexes(3, 3)), 0), False), complexes(3)),
        ],
        reference=scipy.linalg.cho_solve,
    ),
    Op(
        "linalg.expm",
        [call(reals(3, 3)), call(4 * complexes(2, 2, 2)), call(np.zeros((2, 2))), *EMPTY],
        reference=scipy.linalg.expm,
    ),
    Op(
        "linalg.matrix_function",
        [
            call(reals(3, 3), np.array(0.7)),
            call(complexes(2, 3, 3), complexes(2, 1)),
            call(np.diag([1.0, 1, 3]), np.array(0.7)),
            call(reals(0, 0), np.array(0.7)),
        ],
        function=lambda xp, a, rate: xp.linalg.matrix_function(a, lambda w: xp.exp(rate * w)),
        reference=lambda a, rate: _eigh_function(a, lambda w: np.exp(rate * w)),
    ),
]
