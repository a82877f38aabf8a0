"""What must hold of compiled code on CuPy. CI runs it on the CPU, and gpu-check on a GPU.

Each check takes the ``cupy`` module first, and compares with NumPy.
"""

import numpy as np

import arraygrad as ag
from benchmarks.workloads import WORKLOADS, logsumexp
from tests.compiler.expression_graphs import assert_same, make_function, make_inputs, make_loss
from tests.support import assert_close, numerical_jacobian

on_host = ag.namespace(np)

#: Around the limits of vectors, warps, blocks, one block's share of vectors, and a serial kernel.
BOUNDARIES = (5, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 4096, 4097, 4099, 20_481)
#: Many short rows, few long ones, and lengths around the same limits.
MATRICES = (
    (1500, 5), (700, 8), (300, 31), (257, 32), (130, 33), (65, 127), (33, 256), (31, 257),
    (9, 1028), (5, 2049),
)  # fmt: skip
ROWS = ((260, 32), (900, 7), (9, 1028), (6, 21, 66), (5, 8200))
#: The inputs of the workloads, at sizes that a simulation gets through.
SMALL_INPUTS = {
    "rosenbrock": [(20_001,)],
    "lse": [(20_002,)],
    "heat": [(68, 66), (68, 66)],
    "nbody": [(70, 3), (70,)],
    "norm_gelu": [(40, 260), (260,)],
    "mixture": [(2, 7, 16), (90, 16)],
    "mlp": [(30, 40), (40, 10), (500, 30), (500, 10)],
}


def download(results):
    return [ag.unwrap(x).get() for x in results]


def upload(cupy, array):
    """With the same strides where CuPy can have them, and then at an odd address."""
    if array.flags.f_contiguous:
        return cupy.asarray(np.ascontiguousarray(array.T)).T
    if array.strides[0] < 0:
        return cupy.asarray(array[::-1].copy())[::-1]
    if array.flags.c_contiguous and array.flags.aligned:
        return cupy.asarray(array)
    return cupy.asarray(np.append(array.dtype.type(0), array))[1:].reshape(array.shape)


def compare(cupy, make, inputs, rtol=1e-9):
    """``make(xp)``, which returns a list of arrays, compiled on CuPy against eager on NumPy."""
    compiled = ag.jit(make(ag.namespace(cupy)), strict=True)
    found = download(compiled(*(upload(cupy, x) for x in inputs)))
    with np.errstate(all="ignore"):
        assert_same(found, make(on_host)(*inputs), rtol)
    return found


def with_gradient(loss, argnums=(0,)):
    """For ``loss(xp, *arrays)``, the function of ``xp`` that `compare` takes."""

    def make(xp):
        both = ag.value_and_grad(lambda *arrays: loss(xp, *arrays), argnums)

        def flat(*arrays):
            value, gradients = both(*arrays)
            return [value, *gradients]

        return flat

    return make


def check_random_values(cupy, seed):
    inputs = make_inputs(seed, large=seed % 8 == 0)
    compare(cupy, lambda xp: make_function(xp, seed), inputs)


def check_random_gradients(cupy, seed):
    inputs = make_inputs(seed, special=seed % 2 == 0)
    compare(cupy, lambda xp: ag.grad(make_loss(xp, seed), argnums=(0, 1, 2)), inputs, 1e-7)


def check_vector(cupy, size, dtype):
    """Aligned, shifted, strided and reversed reads, a masked write, and reductions of all."""

    def make(xp):
        def f(x, y):
            z = x * y
            z[1:-1] = x[2:] - x[:-2]
            return [z, x[::2] + 1, x[::-1] * y, xp.sum(x * x), xp.max(y), xp.any(x == 8), x < y]

        return f

    numbers = np.random.default_rng(size).integers(-8, 9, (2, size))
    compare(cupy, make, list(numbers.astype(dtype)), 0)


def check_matrix(cupy, shape, dtype):
    """Reductions along each axis, alone and together. Whole numbers make every order exact."""

    def make(xp):
        def f(x, y, z, w):
            together = [xp.sum(z * z, axis=0), xp.sum(z * z, axis=1), xp.sum(z * z)]
            return [xp.sum(x, axis=0), xp.min(y, axis=1), *together, xp.max(w.T, axis=1), w.T + 1]

        return f

    numbers = np.random.default_rng(shape).integers(-8, 9, (4, *shape))
    compare(cupy, make, list(numbers.astype(dtype)), 0)


def normalised_softmax(xp, x, gain):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    h = gain * centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5)
    return xp.sum(xp.sin(xp.exp(h - logsumexp(xp, h, -1)[..., None]) * h))


def check_rows(cupy, shape, dtype):
    """Row reductions with their consumers and gradients, one of which sums columns."""
    numbers = np.random.default_rng(shape)
    inputs = [numbers.normal(size=size).astype(dtype) for size in (shape, shape[-1])]
    make = with_gradient(normalised_softmax, (0, 1))
    found = download(ag.jit(make(ag.namespace(cupy)), strict=True)(*map(cupy.asarray, inputs)))
    expected = make(on_host)(*(x.astype(np.float64) for x in inputs))
    for x, y in zip(found, expected, strict=True):
        assert x.dtype == dtype
        assert np.max(np.abs(x - y)) <= 200 * np.finfo(dtype).eps * np.max(np.abs(y))


def workload_inputs(name):
    numbers = np.random.default_rng(0)
    if name in SMALL_INPUTS:
        return [numbers.random(shape) for shape in SMALL_INPUTS[name]]
    inputs = WORKLOADS[name].inputs(numbers)
    if name == "gaussian_process":
        return [inputs[0], inputs[1][:70], inputs[2][:70].copy(), np.eye(70)]
    return inputs


def check_workload(cupy, name):
    compare(cupy, with_gradient(WORKLOADS[name].loss), workload_inputs(name), 1e-8)


def check_long_single_precision_sums(cupy, size):
    """A running float32 sum of these would lose three digits or more."""
    xp = ag.namespace(cupy)
    x = np.full((size, 5), 0.1, np.float32)
    found = ag.jit(lambda x: [xp.sum(x), xp.sum(x, axis=0)], strict=True)(cupy.asarray(x))
    for total, count in zip(download(found), (x.size, size)):
        np.testing.assert_allclose(total, count * float(x[0, 0]), rtol=2e-7)


def check_ties_survive_recomputation(cupy, size):
    """The maximum and its gradient compute ``a * b + c`` apart, and must get the same bits."""
    inputs = list(np.random.default_rng(1).normal(size=(3, size)))
    make = with_gradient(lambda xp, a, b, c: xp.max(a * b + c), (2,))
    assert compare(cupy, make, inputs, 0)[1].sum() == 1


def check_same_bits_on_every_run(cupy, shape):
    xp = ag.namespace(cupy)
    x = cupy.asarray(np.random.default_rng(2).normal(size=shape))
    compiled = ag.jit(lambda x: [xp.sum(x), xp.sum(x, axis=0), xp.sum(x, axis=1)], strict=True)
    runs = {b"".join(y.tobytes() for y in download(compiled(x))) for _ in range(3)}
    assert len(runs) == 1


def check_random_program(cupy, seed):
    """Views, writes and index arrays, against finite differences of the same program in NumPy."""
    from tests.array.test_random_programs import SHAPE, run_program  # It imports JAX.

    xp, x = ag.namespace(cupy), np.random.default_rng(seed).normal(size=SHAPE)
    both = ag.value_and_grad(lambda x: run_program(xp, x, seed))
    expected = numerical_jacobian(lambda x: run_program(np, x, seed), x)
    for function in both, ag.jit(both, strict=True):
        value, gradient = download(function(cupy.asarray(x)))
        assert_close(value, run_program(np, x.copy(), seed))
        assert_close(gradient, expected, 1e-5, 1e-6)


#: Operands of a product, as views of an array of shape (6, 70, 45).
VIEWS = (
    lambda a: (a[0], a[1]),
    lambda a: (a.reshape(-1)[1:1030], a.reshape(-1)[:1029]),
    lambda a: (a[0], a[1, 0]),
    lambda a: (a[0, :, :1], a[1, :1]),
    lambda a: (a[0, :45].T, a[1, :45]),
    lambda a: (a[::-1, 1:-1, ::2], a[:, None, 3, ::-2]),
    lambda a: (a[:, :, :1], a[0, 0, :1]),
    lambda a: (a[0, 0, 0, ...], a[0, 0, 1, ...]),
    lambda a: (a[0, :0], a[1, 0]),
)


def check_eager_rules(cupy, dtype):
    """Backward rules on dense, shifted, broadcast, transposed, reversed, 0-d and empty operands."""
    array = np.random.default_rng(3).uniform(0.5, 2, (6, 70, 45)).astype(dtype)

    def loss(xp, x, y):
        return xp.sum(xp.tanh(0.3 * x / y) * xp.maximum(x, y) ** 1.7)

    for views in VIEWS:
        found = with_gradient(loss, (0, 1))(ag.namespace(cupy))(*views(cupy.asarray(array)))
        expected = with_gradient(loss, (0, 1))(on_host)(*views(array))
        for x, y in zip(download(found), expected, strict=True):
            size = np.max(np.abs(y), initial=0)
            np.testing.assert_allclose(x, y, 0, 100 * np.finfo(dtype).eps * size, strict=True)
