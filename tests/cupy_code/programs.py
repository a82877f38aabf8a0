"""Small programs as CuPy's users write them. `checks` says what must hold of each.

Each takes ``cp``, which is CuPy or for the reference NumPy; `x`, which is differentiated; and `w`,
a plain array. Both are 4 by 4, with entries between 0.5 and 1.5.
"""

import functools

import numpy as np

import arraygrad as ag

PROGRAMS = {}


def program(f):
    PROGRAMS[f.__name__] = f
    return f


@program
def operators_and_methods(cp, x, w):
    mixed = w * x + w @ x - w / x + w**x + (w > x) * x + w[0, 0] * x + w.dot(x) + w.clip(x, 1.2)
    return ((mixed - x.mean(axis=0)) ** 2 / w).T.ravel().cumsum().max()


@program
def numpys_functions_on_a_mix(cp, x, w):
    joined = np.concatenate([w, x])
    return (
        np.sum(np.sin(x) * np.dot(w, x)) + np.linalg.norm(joined) + np.add.outer(w[0], x[0]).var()
    )


@program
def the_namespace_with_raw_indices(cp, x, w):
    xp, rows = np if cp.__name__ == "numpy" else ag.namespace(cp), cp.asarray([0, 2, 2, 3])
    return xp.sum(x[rows] * x[:, rows] * w) + xp.sum(x[w > 1] ** 2)


@program
def ufuncs_and_reductions(cp, x, w):
    y = cp.sin(x) * cp.exp(-x) + cp.maximum(x, w) + cp.where(x > 1, x**2, w * x)
    return cp.sum(y * w) + cp.mean(y) + cp.max(y) + cp.nansum(y) + cp.add.reduce(y, axis=1)[2]


@program
def joining(cp, x, w):
    rows = cp.array([x[0], w[1], x[2] * 2])
    point = cp.array([x[0, 0], 1.0, x[1, 1]])
    return (cp.concatenate([x, w]) ** 3).sum() + cp.stack([x, x * w]).var() + point @ rows[:, 0]


@program
def products(cp, x, w):
    traces = cp.einsum("ij,jk,ki->", x, w, x) + cp.trace(cp.matmul(x, cp.outer(w[0], x[1])))
    return traces + cp.dot(x[0], w).sum() + cp.tensordot(x, x * w)


@program
def spectral_step(cp, x, w):
    k = cp.fft.fftfreq(4)
    damping = cp.exp(-(k[:, None] ** 2) - cp.fft.rfftfreq(4) ** 2)
    smooth = cp.fft.irfft2(cp.fft.rfft2(x) * damping)
    return (abs(cp.fft.ifft2(cp.fft.fftshift(cp.fft.fft2(smooth)) * cp.exp(1j * w))) ** 3).sum()


@program
def gaussian_process(cp, x, w):
    points, y = x.ravel(), w.ravel()
    k = cp.exp(-((points[:, None] - points) ** 2)) + cp.eye(16)
    fit = y @ cp.linalg.solve(k, y) + cp.linalg.slogdet(k)[1]
    return fit + cp.log(cp.diag(cp.linalg.cholesky(k))).sum() + cp.linalg.eigvalsh(k)[-1]


@program
def writes_into_zeros(cp, x, w):
    u = cp.zeros((6, 6))
    inner = u[1:-1, 1:-1]
    inner[...] = x
    for _ in range(2):
        inner += 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] - 2 * inner)
    return cp.sum((u.T[1:-1, 1:-1] - w) ** 2) + u.sum()


@program
def accumulator(cp, x, w):
    total = same = cp.zeros(4)
    for k in range(4):
        total += x[k] ** 2 * w[k]
    return same.sum()


@program
def out_arguments(cp, x, w):
    work, sums = cp.empty_like(w), cp.empty(4)
    cp.multiply(x, w, out=work)
    cp.sin(work, work)
    cp.sum(work, axis=0, out=sums)
    cp.copyto(work, x, where=w > 1)
    cp.fill_diagonal(work, sums)
    return (work * work).sum()


@program
def complex_parts(cp, x, w):
    z = cp.zeros((4, 4), complex)
    z.real, z.imag[1:] = x, (w * x)[1:]
    return cp.angle(z * z + 1).sum()


@program
def deposit_on_a_grid(cp, x, w):
    cells, grid = (w.ravel() * 3).astype(int), cp.zeros(6)
    cp.add.at(grid, cells, x.ravel() ** 2)
    return cp.sum(grid**2 * cp.bincount(cells, x.ravel(), minlength=6))


@program
def conversions(cp, x, w):
    y = cp.ascontiguousarray(cp.asarray(x).T) + cp.full((4, 4), x[0, 0]) + cp.asarray(np.eye(4))
    return (cp.array(y, copy=True) ** 2 * w * cp.linspace(0, float(x[1, 1]), 4)).sum()


@program
def code_for_both_libraries(cp, x, w):
    lib = cp.get_array_module(x)
    assert isinstance(x, cp.ndarray) and lib is cp.get_array_module(w)
    return lib.sum(lib.log1p(lib.exp(x)) * lib.linspace(0, 1, 4) * w)


@program
def through_the_host(cp, x, w):
    host = np.cumsum(cp.asnumpy(x * w), axis=0) * np.arange(4)
    again = x.get() if hasattr(x, "get") else x
    return cp.sum(cp.asarray(np.sin(host) + again) * x)


@program
def devices_and_streams(cp, x, w):
    if cp.__name__ == "numpy":
        return (x * x * w).sum()
    with x.device, cp.cuda.Device(x.device.id), cp.cuda.Stream(non_blocking=True) as stream:
        total = (x * x * w * cp.ones(4)).sum()
    stream.synchronize()
    assert x.device == w.device
    return total


@program
def stencil_with_padding(cp, x, w):
    padded = cp.pad(x, 1, mode="edge")
    curvature = cp.roll(padded, 1, 0) + cp.diff(padded, axis=1, prepend=0) - cp.flip(padded)
    windows = cp.lib.stride_tricks.sliding_window_view(curvature, 3, axis=0)
    return (cp.gradient(x, axis=0) * w).sum() + (windows**2).mean() + cp.sort(x, axis=1)[1] @ w[0]


@program
def a_model_with_state(cp, x, w):
    class Layer:
        def __init__(self):
            self.weights, self.hidden = w / 4, cp.zeros(4)

        def __call__(self, row):
            self.hidden[:] = cp.tanh(self.weights @ self.hidden + row)
            return self.hidden

    layer = Layer()
    return sum(cp.linalg.norm(layer(row)) for row in x)


@program
def a_branch_on_values(cp, x, w):
    residual = x - w
    while cp.abs(residual).max() > 0.3:
        residual = residual / 2
    return cp.sum(residual**2) if cp.all(x > 0) else x.sum()


@program
def functions_that_take_functions(cp, x, w):
    @cp.fuse()
    def blend(a, b):
        return a * cp.cos(b) + b

    rows = cp.apply_along_axis(lambda row: cp.sum(row * x[0]), 1, w)
    return cp.sum(blend(x, w) * rows)


@program
def special_functions(cp, x, w):
    special = cp.scipy.special
    y = special.erf(x) * special.gammaln(x + w) + special.expit(x) + special.xlogy(w, x)
    return special.logsumexp(y) + (special.softmax(y, axis=1) * w).sum()


# A user's own kernels. They take the arguments as they come.

_CUBE = """extern "C" __global__ void cube(const double* x, double* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * x[i] * x[i];
}"""


@functools.cache
def cubes(cp):
    """Three ways to cube an array. NumPy has only one."""
    if cp.__name__ == "numpy":
        return [lambda x: x**3] * 3
    raw = cp.RawKernel(_CUBE, "cube")
    product = cp.ReductionKernel("T x", "T y", "x", "a * b", "y = a", "1", "product")

    def launch(x):
        y = cp.empty_like(x)
        raw((1,), (32,), (x, y, np.int32(x.size)))
        return y

    elementwise = cp.ElementwiseKernel("T x", "T y", "y = x * x * x", "cube")
    return [elementwise, launch, lambda x: product(cp.stack([x, x, x]), axis=0)]


def _with_rule(kernel):
    cube = ag.custom_vjp(lambda x: kernel(x))
    cube.defvjp(lambda x: (cube(x), x), lambda x, g: (3 * x * x * g,))
    return cube


@program
def kernels_with_rules(cp, x, w):
    kernels = cubes(cp) if cp.__name__ == "numpy" else map(_with_rule, cubes(cp))
    return sum((kernel(x * w + k) * w).sum() for k, kernel in enumerate(kernels))


@program
def kernels_on_constants(cp, x, w):
    return sum((kernel(w + k) * x**2).sum() for k, kernel in enumerate(cubes(cp)))


@program
def image_filters(cp, x, w):
    ndimage = cp.scipy.ndimage
    edges = ndimage.sobel(ndimage.gaussian_filter(x, 1.0)) + ndimage.uniform_filter(x, 3)
    return (ndimage.convolve(edges, x[:2, :3], mode="wrap") ** 2 * ndimage.laplace(w)).sum()


@program
def resampled_images(cp, x, w):
    ndimage = cp.scipy.ndimage
    moved = ndimage.map_coordinates(w, 1.7 * x[:2], order=1) + ndimage.shift(x, 0.3, order=1)
    return (moved**2).sum() + (ndimage.maximum_filter(x, 2) * w).sum()


@program
def signals(cp, x, w):
    signal = cp.scipy.signal
    blurred = signal.convolve2d(x, w[:2, :2], mode="same") + signal.fftconvolve(x, x, mode="same")
    return (blurred**2).sum() + signal.lfilter(x[0, :2], cp.asarray([2.0, 0.5]), x[1]).prod()


@program
def transforms(cp, x, w):
    fft = cp.scipy.fft
    return (abs(fft.rfft2(x * w)) ** 3).sum() + (fft.dct(x, norm="ortho") ** 2 * w).sum()


@program
def factorisations(cp, x, w):
    linalg, a = cp.scipy.linalg, x + 4 * cp.eye(4)
    solved = linalg.solve_triangular(a, w, lower=True) + linalg.lu_solve(linalg.lu_factor(a), w)
    return (solved**2).sum() + (linalg.expm(x / 4) * w).sum() + linalg.toeplitz(x[0]).var()
