"""Linear algebra, complex numbers and Fourier transforms."""

import numpy as np

from tests.ops.hard.case import (
    case,
    const,
    cprobe,
    cweights,
    pair,
    probe,
    sym,
    tr,
    unpair,
    weights,
    xsym,
)

# Linear algebra


def cofactors(a):
    n = len(a)

    def minor(i, j):
        return np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))

    return np.rint([[(-1) ** (i + j) * minor(i, j) for j in range(n)] for i in range(n)])


@case([[1, 2, 0, 1], [0, 1, 3, 2], [4, 0, 1, 1], [1, 2, 0, 1]], cofactors)
def det_repeated_row(xp, x):
    # At rank n-1 the gradient is the nonzero cofactor matrix.
    return xp.linalg.det(x)


@case([[0, 2, 0, 1], [0, 1, 3, 2], [0, 5, 1, 1], [0, 2, 4, 7]], cofactors)
def det_zero_first_column(xp, x):
    # Rank n-1 again, but the zero pivot comes first.
    return xp.linalg.det(x)


TIED = np.diag([1.0, 1.0, 3.0])
TURN = np.linalg.qr(weights(3, 3))[0]


def spectral(a, h, dh):
    """Gradient of probe(h(a)) for symmetric a, from divided differences of h."""
    w, v = np.linalg.eigh(a)
    gap = w[:, None] - w
    tie = np.abs(gap) < 1e-9 * np.max(np.abs(w))
    slope = np.where(tie, dh(w)[:, None], (h(w)[:, None] - h(w)) / np.where(tie, 1, gap))
    return v @ (slope * (v.T @ sym(weights(*a.shape)) @ v)) @ v.T


def above(level):
    return lambda a: spectral(a, lambda w: 1.0 * (w > level), np.zeros_like)


@case(TIED, np.diag(np.exp([1.0, 1.0, 3.0])))
def eigvalsh_repeated(xp, x):
    # A symmetric function of the eigenvalues is smooth at a repeat.
    return xp.sum(xp.exp(xp.linalg.eigvalsh(xsym(xp, x))))


@case(TIED, above(2))
def eigh_simple_beside_repeated(xp, x):
    # A simple eigenvector is smooth whatever the other eigenvalues do.
    v = xp.linalg.eigh(xsym(xp, x))[1][:, 2:]
    return probe(xp, v @ tr(xp, v))


def _expm(xp, x):
    w, v = xp.linalg.eigh(xsym(xp, x))
    return probe(xp, (v * xp.exp(w)) @ tr(xp, v))


@case(TIED, lambda a: spectral(a, np.exp, np.exp))
def eigh_matrix_exp_repeated(xp, x):
    # The matrix exponential is smooth; at a repeat the divided difference becomes exp'.
    return _expm(xp, x)


@case(sym(TURN @ TIED @ TURN.T), lambda a: spectral(a, np.exp, np.exp))
def eigh_matrix_exp_rounded_repeat(xp, x):
    # The same in a rotated basis, where the repeat holds only up to rounding.
    return _expm(xp, x)


def _lowest(x):
    z = x[0] + 1j * x[1]
    v = np.linalg.eigh(z + z.conj().T)[1][:, 0]
    return unpair(2 * np.outer(v.conj(), v))


@case(weights(2, 3, 3), _lowest)
def eigh_hermitian(xp, x):
    # An eigenvalue moves by v^H dA v, which involves the imaginary part of dA.
    z = pair(xp, x)
    return xp.linalg.eigh(z + xp.conj(tr(xp, z)))[0][0]


def _eigenline(x):
    # The slope t of an eigenvector (1, t) solves b t**2 + (a - d) t - c = 0.
    (a, b), (c, d) = x
    root = np.sqrt((a - d) ** 2 + 4 * b * c)
    t = (d - a + root) / (2 * b)
    return np.array([[-t, -t * t], [1, t]]) / root


@case([[3.0, 1.0], [0.5, -1.0]], _eigenline, needs_values=True)
def eig_vector_ratio(xp, x):
    # A ratio of components does not depend on how the eigenvector is scaled.
    w, v = xp.linalg.eig(x)
    top = int(xp.argmax(xp.real(w)))
    return xp.real(v[1, top] / v[0, top])


@case(np.diag([2.0, 0.0, 0.0]), weights(3, 3) * [[1, 1, 1], [1, 0, 0], [1, 0, 0]])
def svd_truncation_rank_deficient(xp, x):
    # The best rank-one approximation is smooth; the repeated zeros are not used.
    u, s, vh = xp.linalg.svd(x, full_matrices=False)
    return probe(xp, s[0] * (u[:, :1] @ vh[:1, :]))


@case(np.eye(3), (weights(3, 3) - weights(3, 3).T) / 2)
def svd_polar_at_identity(xp, x):
    # Near I the orthogonal polar factor is I plus the skew part of the perturbation.
    u, _, vh = xp.linalg.svd(x, full_matrices=False)
    return probe(xp, u @ vh)


@case(weights(4, 2) + np.eye(4, 2), weights(4, 2))
def svd_full_matrices_tall(xp, x):
    # With the default full_matrices=True the extra columns of U go unused.
    u, s, vh = xp.linalg.svd(x)
    return probe(xp, (u[:, :2] * s) @ vh)


@case(np.cos(3 * weights(2, 3, 2)), unpair(cweights(3, 2)))
def svd_complex_rebuild(xp, x):
    # The phases of U and Vh cancel only if the rule keeps its diagonal phase term.
    u, s, vh = xp.linalg.svd(pair(xp, x), full_matrices=False)
    return cprobe(xp, (u * xp.astype(s, xp.complex128)) @ vh)


@case(weights(2, 4) + np.eye(2, 4), lambda a: 2 * a @ sym(weights(4, 4)))
def qr_wide(xp, x):
    # R^T R = A^T A for a wide matrix too.
    r = xp.linalg.qr(x)[1]
    return probe(xp, tr(xp, r) @ r)


def _complement(a):
    plus = np.linalg.pinv(a)
    return -2 * (np.eye(4) - a @ plus) @ sym(weights(4, 4)) @ plus.T


@case(weights(4, 2) + np.eye(4, 2), _complement)
def qr_complete_complement(xp, x):
    # The extra columns of Q are arbitrary, but their projector I - A A^+ is smooth.
    q = xp.linalg.qr(x, mode="complete")[0][:, 2:]
    return probe(xp, q @ tr(xp, q))


SPD = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 2.0]])


def _phase(x):
    z = x[0] + 1j * x[1]
    return unpair(-1j * np.linalg.slogdet(z)[0].real * np.linalg.inv(z).T)


@case(weights(2, 2, 2), _phase)
def slogdet_complex_sign(xp, x):
    # For complex input the sign is a phase that moves by Im tr(A^-1 dA).
    return xp.imag(xp.linalg.slogdet(pair(xp, x))[0])


STACK = weights(3, 3, 3) + 3 * np.eye(3)


@case([1.0, -2.0, 0.5], np.einsum("bij,bi->j", np.linalg.inv(STACK), weights(3, 3)))
def solve_shared_vector(xp, x):
    # One vector solved against a stack; the batch size equals n to expose a mix-up.
    return probe(xp, xp.linalg.solve(const(xp, STACK), x))


@case(weights(2, 1, 2, 3), np.einsum("abik,bjk->aij", weights(2, 3, 2, 3), STACK)[:, None])
def matmul_broadcast(xp, x):
    # Both operands are broadcast along a batch axis.
    return probe(xp, x @ const(xp, STACK))


@case(weights(2, 3), np.einsum("iab,ajb->ij", weights(2, 3, 3), STACK))
def tensordot_negative_axes(xp, x):
    # Negative axes count from the end in the adjoint too.
    return probe(xp, xp.tensordot(x, const(xp, STACK), axes=((-1,), (-2,))))


# Complex and fft


@case([3.0, 4.0], [16 / 125, -12 / 125])
def complex_sign(xp, x):
    # Complex sign is z/|z|, which is not piecewise constant.
    return xp.real(xp.sign(pair(xp, x)))


@case(weights(2, 3), [cweights(3).imag, -cweights(3).real])
def vecdot_conjugates(xp, x):
    # vecdot conjugates its first argument.
    return xp.imag(xp.vecdot(pair(xp, x), const(xp, cweights(3))))


def dft(rows, cols, n):
    """rows x cols corner of the length-n transform; inputs past n are cropped."""
    j = np.arange(cols)
    return np.exp(-2j * np.pi * np.outer(np.arange(rows), j) / n) * (j < n)


def half_spectrum(bins, n):
    """c such that probe(irfft(z, n)) = Re sum(c z); interior bins count twice."""
    k = np.arange(bins)
    count = np.where((k == 0) | (2 * k == n), 1, 2) * (2 * k <= n)
    return count * (dft(bins, n, n).conj() @ weights(n)) / n


@case(weights(7), (cweights(4) @ dft(4, 7, 7)).real)
def rfft_odd(xp, x):
    # An odd length has no Nyquist bin.
    return cprobe(xp, xp.fft.rfft(x))


@case(weights(8), (cweights(3) @ dft(3, 8, 4)).real)
def rfft_cropped(xp, x):
    # Samples beyond n have gradient 0.
    return cprobe(xp, xp.fft.rfft(x, n=4))


@case(weights(2, 4), unpair(half_spectrum(4, 6)))
def irfft_even(xp, x):
    # The imaginary parts of the first and Nyquist bins are ignored.
    return probe(xp, xp.fft.irfft(pair(xp, x)))


@case(weights(2, 4), unpair(half_spectrum(4, 7)))
def irfft_odd(xp, x):
    # With odd n the last bin is interior and counts twice.
    return probe(xp, xp.fft.irfft(pair(xp, x), n=7))
