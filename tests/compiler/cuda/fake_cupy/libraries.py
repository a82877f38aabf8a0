"""``cupy.linalg``, ``cupy.fft`` and ``cupyx``."""

from contextlib import contextmanager

import numpy as np
import scipy.linalg
import scipy.special
from numpy.linalg import LinAlgError

from tests.compiler.cuda.fake_cupy.array import kernel, ufunc
from tests.compiler.cuda.fake_cupy.runtime import machine

_FFT = "fft fftn fftshift hfft ifft ifftn ifftshift ihfft irfft irfftn rfft rfftn"
#: There is no softplus, iv, jv, kv, hyp2f1, ndtri_exp, log_wright_bessel, dawsn or erfi.
_SPECIAL = """
    bdtr bdtrc bdtri beta betainc betaincinv betaln binom boxcox boxcox1p cbrt chdtr chdtrc chdtri
    cosm1 digamma ellipk ellipkm1 entr erf erfc erfcinv erfcx erfinv exp1 exp10 exp2 expi expit
    expm1 expn exprel fdtr fdtrc fdtri gamma gammainc gammaincc gammainccinv gammaincinv gammaln
    gammasgn gdtr gdtrc huber i0 i0e i1 i1e inv_boxcox inv_boxcox1p j0 j1 k0 k0e k1 k1e kl_div
    log1p log_expit log_ndtr loggamma logit ndtr ndtri pdtr pdtrc pdtri poch polygamma pseudo_huber
    psi rel_entr rgamma sinc xlog1py xlogy y0 y1 yn zeta zetac
"""


@contextmanager
def errstate(*, linalg):
    if linalg not in ("ignore", "raise"):
        raise NotImplementedError
    outer, machine.thread.linalg = machine.thread.linalg, linalg
    try:
        yield
    finally:
        machine.thread.linalg = outer


def _report(failed):
    """The status of a factorisation stays on the GPU unless `errstate` asks for it."""
    if machine.thread.linalg == "raise":
        machine.count("waits")
        if failed:
            raise LinAlgError("Error reported by cuSOLVER. devInfo = [1].")


def _require_square(a):
    if a.dtype == np.float16:
        raise TypeError("float16 is unsupported in linalg")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")


def _cholesky(a):
    _require_square(a)
    factor, failed = np.tril(a), False
    for index in np.ndindex(a.shape[:-2] if a.size else 0):
        # Like cuSOLVER, LAPACK stops at a bad pivot and leaves the rest as it found it.
        (potrf,) = scipy.linalg.get_lapack_funcs(["potrf"], [a])
        factor[index], status = potrf(a[index], lower=True)
        failed = failed or status != 0
    _report(failed)
    return factor


def _solve(a, b):
    _require_square(a)
    if b.ndim == 1:
        return _solve(a, np.broadcast_to(b, a.shape[:-1])[..., None])[..., 0]
    if a.shape[:-1] != b.shape[:-1]:
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    solution, failed = np.full(b.shape, np.inf, np.result_type(a, b)), False
    for index in np.ndindex(a.shape[:-2]):
        try:
            solution[index] = np.linalg.solve(a[index], b[index])
        except LinAlgError:
            failed = True
    _report(failed)
    return solution


def _inv(a):
    return _solve(a, np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape))


def _solve_triangular(a, b, trans=0, lower=False, unit_diagonal=False):
    _require_square(a)
    if a.shape[:-2] != b.shape[: a.ndim - 2]:
        raise ValueError("incompatible batch count")
    solution = np.full(b.shape, np.inf, a.dtype)
    for index in np.ndindex(a.shape[:-2]):
        if unit_diagonal or np.diagonal(a[index]).all():
            solution[index] = scipy.linalg.solve_triangular(
                a[index], b[index], trans, lower, unit_diagonal, check_finite=False
            )
    return solution


def _svd(a, full_matrices=True, compute_uv=True):
    return np.linalg.svd(a, full_matrices, compute_uv)


def _special(name):
    function = getattr(scipy.special, name)
    if name == "zeta":
        return ufunc(lambda x, q: function(x, q), name)
    return ufunc(function, name)


class Generator:
    def __init__(self, seed):
        source = np.random.default_rng(seed)
        self.random = kernel(source.random, arrays=0)
        self.standard_normal = kernel(source.standard_normal, arrays=0)


MODULES = {
    "cupy.random": {"default_rng": Generator},
    "cupy.linalg": {
        "LinAlgError": LinAlgError,
        **{
            name: kernel(getattr(np.linalg, name))
            for name in "det eig eigh eigvals eigvalsh matrix_power norm qr slogdet".split()  # noqa: SIM905
        },
        **{name: kernel(getattr(np.linalg, name)) for name in ["lstsq", "matrix_rank", "pinv"]},
        "cholesky": kernel(_cholesky),
        "inv": kernel(_inv),
        "solve": kernel(_solve, arrays=2),
        "svd": kernel(_svd),
    },
    "cupy.fft": {
        **{name: kernel(getattr(np.fft, name)) for name in _FFT.split()},
        **{name: kernel(getattr(np.fft, name), arrays=0) for name in ["fftfreq", "rfftfreq"]},
    },
    "cupyx": {"errstate": errstate},
    "cupyx.scipy": {},
    "cupyx.scipy.linalg": {"solve_triangular": kernel(_solve_triangular, arrays=2)},
    "cupyx.scipy.special": {name: _special(name) for name in _SPECIAL.split()},
}
