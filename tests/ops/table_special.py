"""Special functions and sparse products."""

import numpy as np
import scipy.sparse
import scipy.special

from tests.ops.table import Op, call, fixed, positives, reals

anywhere = reals(2, 3)
positive, other = positives(2, 3), positives(2, 3, seed=1)
chance = reals(2, 3, low=0.1, high=0.9)

_OPERANDS = {
    "erf erfc erfcx ndtr log_ndtr expit log_expit softplus rgamma exprel sinc cbrt": [anywhere],
    "i0 i0e i1 i1e j0 j1 exp2 exp10 cosm1 sindg cosdg tandg": [anywhere],
    "gamma gammaln loggamma psi digamma entr k0 k1 k0e k1e y0 y1 exp1 expi spence": [positive],
    "erfinv erfcinv ndtri logit ellipk ellipkm1 ellipe": [chance],
    "beta betaln binom poch gammainc gammaincc chdtr chdtrc": [positive, other],
    "xlogy xlog1py rel_entr kl_div": [positive, other],
    "boxcox boxcox1p pseudo_huber huber stdtr": [positive, anywhere],
    "stdtrit gammaincinv": [positive + 1, chance],
    "betainc betaincc fdtrc": [positive, other, chance],
}

OPS = [
    Op(f"special.{name}", [call(*operands)], reference=getattr(scipy.special, name))
    for names, operands in _OPERANDS.items()
    for name in names.split()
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
        [call(1, positive), call(0, positive)],
        reference=lambda n, x: scipy.special.polygamma(n, x).astype(x.dtype),
    ),
    Op(
        "special.multigammaln",
        [call(positive + 1, 3)],
        reference=lambda a, d: scipy.special.multigammaln(a, d).astype(a.dtype),
    ),
    Op(
        "special.eval_legendre",
        [call(3, anywhere), call(0, anywhere)],
        reference=lambda n, x: scipy.special.eval_legendre(n, x).astype(x.dtype),
    ),
    Op(
        "special.eval_jacobi",
        [call(3, positive, other, chance)],
        reference=lambda n, a, b, x: scipy.special.eval_jacobi(n, a, b, x).astype(x.dtype),
    ),
    Op("special.relu", [call(anywhere)], reference=lambda x: np.maximum(x, 0)),
    Op("special.gelu", [call(anywhere)], reference=lambda x: x * scipy.special.ndtr(x)),
    Op("special.gelu", [call(anywhere, approximate=True)], reference=_tanh_gelu),
    Op(
        "special.logsumexp",
        [
            call(anywhere, axis=1),
            call(anywhere, keepdims=True),
            call(anywhere, axis=0, b=positives(3)),
            call(reals(3), axis=(-1,), b=positive * [[1], [-1]], return_sign=True),
        ],
        reference=scipy.special.logsumexp,
    ),
    Op(
        "special.softmax", [call(anywhere, axis=1), call(anywhere)], reference=scipy.special.softmax
    ),
    Op("special.log_softmax", [call(anywhere, axis=0)], reference=scipy.special.log_softmax),
    Op(
        "sparse_matmul",
        [
            call((reals(4), fixed(_ROWS), fixed(_COLS), (3, 2)), anywhere),
            call((reals(4), _ROWS, _COLS, (3, 2)), reals(2)),
            call((reals(4), _ROWS, fixed(_COLS), (4, 2)), reals(3, 2, 2)),
        ],
        reference=_dense_product,
    ),
]
