"""Plain NumPy code. Each entry runs once on NumPy's arrays, for reference, and once on Arrays."""

# ruff: noqa: E501 - a table reads best with one entry on each line.
import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from tests.ops.table import Op, booleans, call, complexes, integers, positives, reals

V, W, U = reals(6), reals(6, seed=1), reals(3, seed=2)
M, N, T = reals(2, 3), reals(2, 3, seed=1), reals(2, 3, 4)
S, Z, P = reals(3, 3) + 3 * np.eye(3), complexes(2, 3), positives(2, 3)
X = reals(5, 3, seed=3)
MASK, KNOTS = booleans(2, 3), np.cumsum(positives(6)) - 3
NAN = np.array([[0.0, np.nan, 0.0], [0.0, 0.0, 0.0]]).tolist()
METHODS = [
    "linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf",
    "closest_observation", "interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased",
    "normal_unbiased",
]  # fmt: skip
ON_SLOW_BACK_ENDS = ("einsum", "joining", "nan", "selection", "standard", "windows")
OPS = []


def family(name, *entries, **options):
    """Entries ``(function, *operands)``. Slow back ends run only the first of each name."""
    name = f"np.{name}" if name in ON_SLOW_BACK_ENDS else "np"
    options.setdefault("order", 1)  # Higher orders follow from those of the primitives.
    for function, *operands in entries:
        run = lambda xp, *args, function=function: function(*args)  # noqa: E731
        OPS.append(Op(name, [call(*operands)], function=run, **options))


def after(write):
    """The function that gives a copy of its first operand, once `write` has changed that."""

    def run(x, *others):
        y = x.copy()
        write(y, *others)
        return y

    return run


def strided(x, shape, strides):
    is_raw = type(x) is np.ndarray
    return (as_strided if is_raw else x.__array_namespace__().as_strided)(x, shape, strides)


def assign(target, key, value):
    target[key] = value


# fmt: off
family(
    "ufunc",
    (lambda x, y: np.arctan2(np.sin(x), np.power(y, 2)) - np.absolute(x), M, N),
    (lambda x: (np.deg2rad(x), np.degrees(x), np.exp2(x), np.fabs(x), np.rint(x)), M),
    (lambda x, y: (np.fmax(x + NAN * np.ones(1, like=x), y), np.fmin(x, y)), M, N),
    (lambda x, y: (np.fmod(x, y), *np.divmod(x, y), *np.modf(x), np.heaviside(x, y)), M, N),
    (lambda x, k: (np.ldexp(x, k), np.logaddexp2(x, 0.5)), M, integers(2, 3)),
    (lambda x, y, m: np.divide(x, y, out=x * 2, where=m), M, N, MASK),
    (lambda x, y: np.add(x[0], y[1], out=np.zeros_like(x)), M, N),
    (lambda a, v: (np.matmul(a, v), np.vecdot(a, a, axis=0)), M, U),
    (lambda x, y: np.subtract.outer(x, y), M, U),
    single=False,
)
family(
    "ufunc.reduce",
    (lambda x: (np.add.reduce(x), np.maximum.reduce(x, 1, initial=0.1)), M),
    (lambda x: np.logaddexp.reduce(x, axis=(0, 2), keepdims=True), T),
    (lambda x: (np.subtract.reduce(x, 1), np.hypot.reduce(x[:1]), np.fmax.reduce(x, None)), M),
    (lambda x: [u.accumulate(x) for u in (np.add, np.multiply, np.minimum, np.divide)], V),
    (lambda x: np.logaddexp.accumulate(x, axis=1), M),
    (lambda x: np.add.reduceat(x, [0, 4, 1, 5]), V),
    (after(lambda x, y: np.add.at(x, ([0, 0, 1], [2, 2, 0]), y)), M, U),
    (after(lambda x, y: np.subtract.at(x, (slice(None), [1, 1, 0]), y)), M, U),
    (after(lambda x, y: np.multiply.at(x, [4, 1, 4], y)), V, U),
    (after(lambda x: np.negative.at(x, [4, 1, 4])), V),
)
family(
    "standard",
    (lambda x: (np.sum(x, 1), np.mean(x, 0, None, None, True), np.amax(a=x, axis=1)), M),
    (lambda x, m: (np.sum(x, where=m, initial=2), np.prod(x, 1, where=m)), M, MASK),
    (lambda x, m: (np.min(x, 1, where=m, initial=0.5), np.mean(x, where=m)), M, MASK),
    (lambda x: (np.var(x, ddof=1), np.std(x, 1, ddof=1, where=[True, False, True])), Z),
    (lambda x: (np.roll(x, 1, 1), np.tile(x, reps=2), np.repeat(x, 2, 0), np.flip(x, 1)), M),
    (lambda x: (np.diff(x, 2, prepend=0.5), np.tril(x, -1), np.sort(x, 0, kind="stable")), M),
    (lambda x: (np.take(x, [-1, 7], mode="wrap"), np.take(x, [9], 1, mode="clip")), M),
    (lambda x: (np.clip(x, -0.5, 0.6), np.clip(x, a_min=None, a_max=0.1), np.round(x, 1)), M),
    (lambda x: (np.reshape(x, (3, 2), order="F"), np.tensordot(x, x, 2), np.cumsum(x)), M),
    (lambda x, y: (*np.meshgrid(x, y), *np.meshgrid(x, y, sparse=True)), V, U),
    (lambda x, y: np.where(x > 0, x, y) + np.full_like(x, y[0, 0]), M, N),
    (lambda x: np.array([[x[0], 1.0], [x[1], x[2] ** 2]], like=x, ndmin=3), U),
    (lambda x: (np.angle(x), np.real(x), np.imag(x), np.nan_to_num(x), np.conj(x)), Z),
    (lambda x: (*np.linspace(x[0], x[1], 4, retstep=True, axis=1), np.logspace(*x, 3)), M),
    (lambda x: np.geomspace(-x[0], -x[1], 4), P),
    single=False,
)
family(
    "methods",
    (lambda x: (x.sum(0), x.mean(axis=1), x.std(), x.max(1), x.prod(), x.cumprod(1)), M),
    (lambda x: (x.reshape(3, 2), x.transpose(1, 0), x.flatten("F"), x.dot(x.T), x.trace()), M),
    (lambda x: (x.clip(0.1), x.swapaxes(0, 1), x.take([2], 1), x.flat[::2], x.astype(complex)), M),
    (lambda x: (x.real, x.imag, x.conj(), x.view(x.real.dtype), x.real[:, :2].copy().view(x.dtype)), Z),
    (after(lambda x, y: (x.sort(), assign(x.flat, slice(None, None, 4), y[:2]))), M, U),
    (after(lambda z, x: (assign(z.real, 0, x[0]), setattr(z, "imag", x))), Z, M),
    (after(lambda x, y: x[0].fill(y[1])), M, U),
)
family(
    "shapes",
    (lambda x: (np.ravel(x), np.transpose(x), np.fliplr(x), np.flipud(x), np.resize(x, (3, 3))), M),
    (lambda x: [np.rot90(x, k, (2, 0)) for k in range(4)] + [np.rollaxis(x, 0, 3)], T),
    (lambda x: [*np.atleast_1d(x[0], x), *np.atleast_2d(x[0], x), *np.atleast_3d(x, x[None])], U),
)
family(
    "joining",
    (lambda x, y: (np.hstack([x, y]), np.vstack([x, y[0]]), np.dstack([x, y])), M, N),
    (lambda x, y: (np.column_stack([x[:, 0], y]), np.concatenate([x, y], None)), M, N),
    (lambda x, y: (np.block([[x, y], [x[0], y[1]]]), np.append(x, y, 1), np.append(x, y)), M, N),
    (lambda x: (np.split(x, 2), np.array_split(x, 3, -1), np.hsplit(x, [1]), np.dsplit(x, [3, 1])), T),
    (lambda x: [np.delete(x, obj) for obj in (1, [0, 2, 4], slice(1, 3), [])], V),
    (lambda x, y: (np.insert(x, 1, y, 0), np.insert(x, [0, 2, 2], y, 1), np.insert(x, -1, y[0])), M, U),
)
family(
    "pad",
    *((lambda x, mode=mode: np.pad(x, ((0, 1), (2, 5)), mode), M)
      for mode in ("reflect", "constant", "edge", "symmetric", "wrap", "mean", "maximum")),
    (lambda x, y: np.pad(x, 1, constant_values=y[:, :2]), M, N),
    (lambda x, y: np.pad(x, ((0, 2), (3, 1)), "linear_ramp", end_values=y[:, :2]), M, N),
    (lambda k: np.pad(k, 3, "linear_ramp", end_values=-4), integers(2, 3)),
)
family(
    "windows",
    (lambda x: sliding_window_view(x, (2, 2)), M),
    (lambda x: sliding_window_view(x, (2, 2), (-1, -1)), T),
    (lambda x: sliding_window_view(np.tile(x, 12), 70), V),
    (lambda x: strided(x[1:], (2, 3), (2 * x.itemsize, x.itemsize)), V),
    (lambda x: strided(x.T[::-1], (2, 2), x.T[::-1].strides[::-1]), S),
    (lambda x: (np.diagonal(x, 1, 2, 0), np.trace(x, -1, 1, 2), np.diag(x[0], 1)), T),
    (lambda x: (np.diag(x), np.diag(x, 2), np.diagflat(x, -1)), U),
    (after(lambda x, y: np.fill_diagonal(x, y[:2], wrap=True)), X, U),
    *((lambda a, v, f=f, k=k: [f(*pair, mode) for mode in ("full", "same", "valid")
                               for pair in ((a, v[:k]), (v[:k], a))], complexes(7), complexes(6))
      for f, k in ((np.convolve, 2), (np.convolve, 5), (np.correlate, 3), (np.correlate, 6))),
)
family(
    "products",
    (lambda x, y: (np.dot(x, y.T), np.inner(x, y), np.outer(x, y), np.kron(x, y[0])), M, N),
    (lambda x, t: (np.dot(x, t), np.dot(x[0], t), np.dot(x[0, 0], t)), M, T),
    (lambda x, z: (np.vdot(z, x), np.cross(x, z), np.cross(x.T, z[0], axisa=0, axisc=0)), M, Z),
    (lambda x, s, u: np.linalg.multi_dot([x, s, s, u]), M, S, U),
)
family(
    "einsum",
    (lambda x, y: np.einsum("ij,kj", x, y), M, N),
    (lambda s: [np.einsum(e, s) for e in ("ii", "ii->i", "ji", "ij->", "...i->...")], S),
    (lambda x, t: [np.einsum(e, x, t) for e in ("ij,ijk->ki", "ab,cde->ad", "...,...k")], M, T),
    (lambda x, s, t: np.einsum("ij,jj,ikl,km->lm", x, s, t, s), M, S, T),
    (lambda x, y: np.einsum("...j,...j->...", x[:, None], y), M, X),
    (lambda x, y: np.einsum("ij,ij->j", x[:1], y) + np.einsum(x, [0, 1], y[0, 0], [], [1]), M, N),
    (lambda x, z: np.einsum("iA,ib,ib", x, z, z, optimize=["einsum_path", (1, 2), (0, 1)]), M, Z),
)
family(
    "calculus",
    (lambda x: np.gradient(x, 0.5), M),
    (lambda x, t: (np.gradient(x, t), np.gradient(x, t, edge_order=2)), V, KNOTS),
    (lambda x, h: np.gradient(x, h[0], h, axis=(2, 1), edge_order=2), T, np.cumsum(P[0])),
    (lambda x, t: (np.trapezoid(x, t[0]), np.trapezoid(x, t, axis=0), np.trapezoid(x, dx=t[0, 0])), M, N),
    (lambda x: (np.unwrap(4 * x), np.unwrap(x, 1.7, period=2.0), np.ediff1d(x, x[0], x[:2])), V),
    (lambda p, x: (np.polyval(p, x), np.vander(p, 4), np.polyadd(p, x[0, :2])), U, M),
    (lambda p: (np.polyder(p, 2), np.polyint(p, 2, p[:2]), np.polysub(p[:2], p)), V),
    single=False,
)
family(
    "interp",
    (lambda x, t, y: np.interp(3 * x, t, y), M, KNOTS, V),
    (lambda x, t, y: np.interp(4 * x, t, y, left=y[2], right=-1.0), M, KNOTS, complexes(6)),
    (lambda x, t, y: np.interp(x, t, y, period=2.5), M, KNOTS, V),
    (lambda x, y, w: np.polyfit(x, y, 2, w=w), V, W, positives(6)),
    single=False,
)
family(
    "statistics",
    (lambda x, w: (np.average(x, weights=w), *np.average(x, 1, w[0], True), np.ptp(x, 0)), M, P),
    (lambda x, w: (np.cov(x), np.cov(x[0], x[1], bias=True), np.cov(x.T, rowvar=False, ddof=0),
                   np.cov(x, fweights=[1, 2, 3], aweights=w[0])), Z, P),
    (lambda x: np.corrcoef(x.T), X),
    (lambda w: np.bincount([0, 3, 3], w, minlength=5), U),
    (lambda x, w: (*np.histogram(x, 3, weights=w), *np.histogram(x, 2, (-0.5, 1))), M, N),
    (lambda x, w, edges: np.histogram(x, edges, density=True, weights=w)[0], M, P, KNOTS),
    (lambda x, c: (np.std(x, 1, mean=c[:, :1]), np.var(x, ddof=1, mean=c[:1, :1])), M, N),
    (lambda x: (x.transpose(2, 0, 1)[::-1].ravel("K"), x.T.ravel("A"), x.mT.flatten("A")), T),
    (lambda x: (np.median(x), np.median(x, (0, 2), keepdims=True), np.median(x, 1)), T),
    (lambda x, q: (np.quantile(x, q, (0, 2)), np.percentile(x, 30, 1, keepdims=True)), T, P / 3),
    (lambda x: [np.quantile(x, [0, 0.25, 0.5, 0.62, 1], method=m) for m in METHODS], V),
    single=False,
)
family(
    "nan",
    *((lambda x, names=names: [getattr(np, f"nan{name}")(x + np.array(NAN, x.dtype, like=x), 1)
                               for name in names.split()], M)
      for names in ("sum mean", "prod max min var std", "cumsum cumprod median")),
    (lambda x: np.nanquantile(x + np.array(NAN, x.dtype, like=x), 0.3, axis=1), M),
    (lambda x: np.nan_to_num(x + np.array([np.nan, np.inf, 0], x.dtype, like=x), posinf=2.0), M),
)
family(
    "selection",
    (lambda x, y: np.select([x > 1, x > -1], [y, x * y], 3.0), M, N),
    (lambda k, x: np.choose(k, [x, x**2, x[0]]), integers(2, 3, low=0, high=3), M),
    (lambda x: (np.partition(x, 2)[2], np.isclose(x, x + 1e-7 * x[::-1]), np.isposinf(x)), V),
    (lambda x: np.apply_along_axis(lambda line: np.outer(line, line[:2]), 0, x), M),
    (lambda x, t: [np.digitize(x, b, r) for b in (t, t[::-1]) for r in (False, True)], M, KNOTS),
    (lambda x: (*np.unravel_index(np.nanargmax(x), x.shape), np.nanargmin(x, 1), np.poly(x[0])), M),
    (lambda x: np.full(3, x[0, 0], like=x), M),
    (after(lambda x, y, m: np.copyto(x, y, where=m)), M, U, MASK),
    (after(lambda x, y: np.put(x.T, [0, 5, 2, 1], y)), M, U),
    (after(lambda x, y, m: (np.putmask(x, m, y), np.place(x, ~m, y[:2]))), M, U, MASK),
    (after(lambda x, y: np.put_along_axis(x, np.argsort(x)[:, :1], y[:2, None], 1)), M, U),
)
family(
    "by_value",
    (lambda x: np.piecewise(x, [x < -1, x > 1], [np.sin, 2.0, np.square]), V),
    (lambda x: (np.compress(x[0] > 0, x, 1), np.extract(x > 0, x), *np.unique(x, True, True)), M),
    (lambda s: np.sort(np.linalg.eigvals(s + s.T)), S),
    (lambda p: (np.polymul(p, p[:2]), np.sort(abs(np.roots(p))), np.trim_zeros(np.pad(p, 2))), U),
    (lambda x, y: (np.union1d(x, y), np.setxor1d(x, x[0]), np.setdiff1d(x, x[1]), np.intersect1d(x, x[0])), M, U),
    (lambda p, q: (*np.polydiv(p, q), np.trim_zeros(np.pad(p, 2), "b"), np.histogram(p, "sturges")[1]), V, U),
    static=False,
)
family(
    "keywords",
    (lambda x, m: (np.nanmax(x, 1, initial=0.1, where=m), np.nanprod(x, initial=2, where=m)), M, MASK),
    (lambda x, c: (np.nanvar(x, 1, mean=c[:, :1], correction=1), np.nanstd(x, where=[True, False, True])), M, N),
    (lambda x, m: (np.logaddexp.reduce(x, 1, where=m, initial=0), np.clip(x, -1, 1, out=x * 2, where=m)), M, MASK),
    (lambda x, s: (np.matmul(x.T, s, axes=[(1, 0), (0, 1), (1, 0)]), np.vecdot(x, x, axis=0, keepdims=True)), M, S),
    (lambda x: (*np.frexp(x), np.sort_complex(x), np.apply_over_axes(np.sum, x, [1, 0])), M),
    (lambda x: [np.pad(x, ((0, 3), (7, 1)), mode, reflect_type="odd") for mode in ("reflect", "symmetric")], M),
    (lambda x: [np.pad(x, 1, mode, stat_length=(1, 2)) for mode in ("mean", "maximum")], M),
    (lambda x: np.pad(x, 1, lambda line, widths, axis, options: assign(line, 0, line[1] * line[2])), M),
    (lambda x: np.eye(2, 3, like=x, dtype=x.dtype) * np.tri(2, 3, like=x, dtype=x.dtype) * x.T.reshape(2, 3, order="A"), M),
    (lambda s: (np.poly(s), np.linalg.svd(s, hermitian=True)[0] ** 2), S),
)
family(
    "weights",
    (lambda x, w: np.quantile(x, [0, 0.3, 1], 1, method="inverted_cdf", weights=w[0]), M, P),
    (lambda x, y, w: np.histogram2d(x, y, (2, 3), density=True, weights=w), V, W, positives(6)),
    (lambda x, w: np.histogramdd(x, [2, [-2, 0, 2], 1], weights=w[:5]), X, V),
    (lambda x, y: (*np.polyfit(x, y, 1, cov=True), np.histogram_bin_edges(x, 3)), V, W),
    single=False,
)
family(
    "linalg",
    (lambda s, u: (np.linalg.solve(s, u), np.linalg.det(s), np.linalg.norm(s, axis=1)), S, U),
    (lambda s: (np.linalg.eigvalsh(s, "U"), np.linalg.eigh(s, UPLO="U")[1] ** 2), S),
    (lambda x: (np.linalg.svd(x, compute_uv=False), np.linalg.qr(x, "r") ** 2, np.linalg.pinv(x)), X),
    (lambda s: (np.linalg.pinv(s, hermitian=True), np.linalg.svd(s, True, False, True)), S),
    (lambda s: (np.linalg.cond(s), np.linalg.cond(s, 1), np.linalg.matrix_power(s, 3)), S),
    (lambda s, u: (np.linalg.tensorinv(s[None], 2), np.linalg.tensorsolve(s[..., None], u)), S, U),
    (lambda x: np.linalg.lstsq(x[:, :2], x[:, 2], rcond=None)[0], X),
)
family(
    "fft",
    (lambda x: (np.fft.rfft(x, 4, 1, None), np.fft.fftshift(x, 1)), M),
    (lambda z: (np.fft.ifft2(z, norm="ortho"), np.fft.irfftn(z, (2, 5), (0, 1))), Z),
)
# fmt: on
