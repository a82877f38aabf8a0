"""What primitives declare about themselves holds for the calls that real functions make."""

import functools

import numpy as np
import pytest
import scipy.sparse

import arraygrad as ag
from arraygrad._core.mode import Observer
from arraygrad._core.primitive import Primitive, like_first
from arraygrad._core.traits import LinearIn, Linearity, Memory, Traits
from arraygrad._core.value import PRIMITIVES, is_python_scalar
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.windows import Move
from arraygrad._scipy import fft, ndimage, signal  # noqa: F401 - they declare primitives.
from arraygrad._transforms.solving.systems import System

xp = ag.namespace(np)
rng = np.random.default_rng(0)
A, V, T = rng.normal(size=(3, 3)) + 3 * np.eye(3), rng.normal(size=3), np.triu(np.ones((3, 3)))
PICKS = np.array([2, 0])
WINDOW = {"key": (slice(1, 3, 1), slice(0, 3, 1)), "moves": (Move(1),)}


class Dense(System):
    def factor(self):
        return lambda b, transposed: np.linalg.solve(A, b)


#: Parameters and operands for the primitives that no function below reaches on NumPy.
DIRECT = {
    "barrier": ((V, A), {"count": 1, "devices": ()}),
    "with_rule": ((V, A), {"count": 1, "devices": ()}),
    "transfer": ((V,), {"source": ag.device("cpu"), "target": ag.device("cpu")}),
    "take_window": ((A, np.int64(1)), WINDOW),
    "put_window": ((A, V[1:], np.int64(1)), WINDOW),
    "add_to_window": ((A, V[1:], np.int64(1)), WINDOW),
    "correlate": ((A, V), {"before": (1,), "shape": (4,), "guards": (False, False)}),
    "windows": ((A,), {"axis": 0, "size": 2, "hop": 1}),
    "overlap_add": ((A,), {"axis": 0, "hop": 1, "length": 5}),
    "image_filter": ((A, T), {"before": (0, 1), "mode": "mirror"}),
    "recursive_filter": ((A, V, np.array([1.0, 0.5, 0.1]), A[:, :2]), {}),
    "cosine_transform": ((A,), {"name": "dst", "type": 3, "axis": 0}),
    "compress": ((V, V > 0), {"axis": 0}),
    "decompress": ((V[:2], np.array([True, False, True])), {"axis": 0}),
    "shard": ((V,), {"shape": (3,)}),
    "solved": ((T,), {"system": Dense(), "transposed": False, "is_slope": False, "device": CPU}),
    "stein": ((A / 9, A.T / 9, T), {}),
}


class Calls(Observer):
    def __init__(self):
        self.first = {}

    def process(self, primitive, args, params, top):
        if top is None and not any(map(is_python_scalar, args)):
            kept = {name: value for name, value in params.items() if name != "inplace"}
            self.first.setdefault(primitive.name, (tuple(map(np.array, args)), kept))
        return self.proceed(primitive, args, params, top)


def many_operations(a):
    b = xp.asarray(a, copy=True)
    b[0], b[PICKS] = a[1], a[1:]
    parts = [
        b[PICKS], xp.concat([a, b]), xp.stack([a, b]).T, xp.reshape(a, (9,)), a @ b,
        xp.cumulative_sum(a, axis=0), xp.cumulative_prod(a, axis=0), (a * 1j).imag,
        xp.astype(a, xp.complex128).real,
        xp.fft.fft(a).imag, xp.fft.irfft(xp.fft.rfft(a)), xp.linalg.solve(a, b), xp.linalg.det(a),
        xp.linalg.cholesky(a @ a.T), xp.linalg.pinv(a[:2]), xp.linalg.eigh(a)[1],
        xp.sparse_matmul(scipy.sparse.csr_array(T), a),
    ]  # fmt: skip
    return sum(xp.sum(part**3) for part in parts)


@functools.cache
def real_calls():
    with Calls() as calls:
        ag.jvp(ag.grad(many_operations), (A,), (T,))
    return calls.first


def call_of(primitive):
    if primitive.name == "where":
        return (V > 0, V, -V), {}
    if isinstance(primitive, Elementwise):
        operand = V if len(primitive.partials) > 1 else V + 1j * A[0]
        return (operand,) * len(primitive.partials), {}
    return DIRECT.get(primitive.name) or real_calls()[primitive.name]


def linear_groups():
    for primitive in PRIMITIVES.values():
        linear = primitive.traits.linear
        if primitive.numpy is NotImplemented:  # tests/linalg runs it on the back ends that use it.
            continue
        if isinstance(linear, LinearIn):
            yield from ((primitive.name, sorted(group)) for group in linear.groups)
        elif linear in (Linearity.ALL, Linearity.SUM):
            yield primitive.name, None


@pytest.mark.parametrize(("name", "group"), list(linear_groups()), ids=str)
def test_declared_linearity(name, group):
    args, params = call_of(PRIMITIVES[name])
    group = group or range(len(args))

    def at(point):
        operands = [point.get(k, arg) for k, arg in enumerate(args)]
        return np.asarray(PRIMITIVES[name].numpy(*operands, **params))

    def random_like(x):
        parts = rng.normal(size=(2, *x.shape))
        return np.asarray(parts[0] + 1j * parts[1] if x.dtype.kind == "c" else parts[0])

    p, q = ({k: random_like(args[k]) for k in group} for _ in range(2))
    mixed = at({k: np.asarray(2 * p[k] - 3 * q[k]) for k in group})
    assert mixed.any()
    np.testing.assert_allclose(mixed, 2 * at(p) - 3 * at(q), atol=1e-11)


def test_only_views_share_memory():
    for name, (args, params) in real_calls().items():
        primitive = PRIMITIVES[name]
        if primitive.traits.memory is not Memory.VIEW and not primitive.multiple:
            result = primitive.numpy(*args, **params)
            assert not any(np.shares_memory(result, arg) for arg in args), name


def test_traits_cannot_be_left_out():
    with pytest.raises(TypeError, match="traits"):
        Primitive("undeclared", np.sin, infer=like_first)
    with pytest.raises(TypeError, match="traits"):
        Elementwise("undeclared", np.sin)
    with pytest.raises(TypeError, match="memory"):
        Traits(linear=Linearity.ALL)
