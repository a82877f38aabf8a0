"""Random draws, against NumPy's generator and against the same code without a transform."""

import copy
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

host = ag.namespace(np)
default_rng = host.random.default_rng
TABLE = np.arange(12.0).reshape(3, 4)


def every_draw(rng):
    return [
        rng.random(),
        rng.random((2, 3), dtype=np.float32),
        rng.standard_normal(3),
        rng.normal(),
        rng.normal(np.arange(3.0), 2, size=(2, 3)),
        rng.uniform(-1, [1.0, 5.0]),
        rng.integers(10),
        rng.integers(-3, [4, 90], size=(3, 2), dtype=np.int16, endpoint=True),
        rng.permutation(7),
        rng.permutation([3.0, 1.0, 4.0]),
        rng.permutation(TABLE, axis=1),
        rng.random(0),
        rng.exponential([1.0, 3.0]),
        rng.gamma([0.4, 3.0], 2.0, size=(3, 2)),
        rng.beta(0.5, [0.7, 4.0]),
        rng.choice(9),
        rng.choice(TABLE, 3, replace=False, axis=1),
        rng.choice(3, (2, 2), p=[0.2, 0.1, 0.7]),
        rng.choice([2.0, 5.0, 7.0], 2, replace=False, p=[0.2, 0.1, 0.7]),
    ]


def test_the_stream_is_numpys(xp, maybe_jit):
    rng, reference = xp.random.default_rng(5), np.random.default_rng(5)
    draw = maybe_jit(lambda x: every_draw(rng))
    for _ in range(3):
        for found, expected in zip(draw(xp.zeros(1)), every_draw(reference), strict=True):
            assert found.device == xp.zeros(1).device
            assert found.dtype == np.asarray(expected).dtype
            assert_close(found, expected, 1e-15, 1e-15)


def test_gradients_in_the_parameters(xp, maybe_jit):
    def f(loc, scale, low, high):
        rng = xp.random.default_rng(1)
        return xp.sum(rng.normal(loc, scale, 4)) + xp.sum(rng.uniform(low, high, 4))

    reference = np.random.default_rng(1)
    z, u = reference.standard_normal(4).sum(), reference.random(4).sum()
    found = maybe_jit(ag.grad(f, argnums=(0, 1, 2, 3)))(*map(xp.asarray, (0.5, 2.0, 1.0, 3.0)))
    assert_close([part.item() for part in found], [4, z, 4 - u, u])


@pytest.mark.parametrize(("name", "shapes"), [("gamma", [0.7]), ("gamma", [9]), ("beta", [2, 0.6])])
def test_a_draw_keeps_its_quantile(name, shapes, maybe_jit):
    law, shapes = getattr(scipy.stats, name), np.array(shapes, float)

    def draw(shapes):
        return getattr(default_rng(1), name)(*shapes, size=20)

    quantiles = law.cdf(getattr(np.random.default_rng(1), name)(*shapes, size=20), *shapes)
    expected = numerical_jacobian(lambda shapes: law.ppf(quantiles, *shapes), shapes)
    for mode in "forward", "reverse":
        assert_close(maybe_jit(ag.jacobian(draw, mode=mode))(shapes), expected, 1e-6, 1e-8)


def test_each_example_draws_with_its_own_parameters(maybe_jit):
    rng, shapes = default_rng(3), np.array([0.5, 2.0, 70.0])
    found = maybe_jit(ag.vmap(lambda a: rng.gamma(a, size=2)))(shapes)
    assert_close(found, np.random.default_rng(3).gamma(shapes[:, None], size=(3, 2)))
    assert_close(maybe_jit(ag.vmap(lambda p: rng.choice(3, p=p)))(np.eye(3)), [0, 1, 2])
    seeded = ag.vmap(lambda a: default_rng(3).gamma(a))(shapes)
    assert_close(seeded, [np.random.default_rng(3).gamma(a) for a in shapes])


def test_draws_with_parameters_in_a_loop(maybe_jit):
    def last(a, rng):
        return ag.scan(lambda a, _: (1 + rng.gamma(a), None), a, length=30)[0]

    expected, reference = 2.0, np.random.default_rng(4)
    for _ in range(30):
        expected = 1 + reference.gamma(expected)
    assert_close(maybe_jit(lambda a: last(a, default_rng(4)))(2.0), expected)


@pytest.mark.parametrize("method", ["svd", "eigh", "cholesky"])
def test_normal_vectors(method, maybe_jit):
    def draw(root, make=default_rng):
        return make(2).multivariate_normal(root[0], root @ root.T, (2, 2), method=method)

    root = np.array([[1.0, 0.3], [-0.4, 2.0]])
    assert_close(maybe_jit(draw)(root), draw(root, np.random.default_rng))
    expected = numerical_jacobian(lambda root: draw(root, np.random.default_rng), root)
    assert_close(maybe_jit(ag.jacobian(draw))(root), expected, 1e-6, 1e-8)


def test_bad_parameters_are_refused(maybe_jit):
    rng = default_rng(0)
    for draw in rng.gamma, rng.exponential, lambda x: rng.beta(x, 1), lambda x: rng.normal(0, x):
        with pytest.raises(ValueError, match="0"):
            maybe_jit(draw)(-1.0)
    with pytest.raises(ValueError, match="semidefinite"):
        rng.multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid="raise")


def test_gradient_of_a_permutation():
    gradient = ag.grad(lambda x: default_rng(2).permutation(x) @ np.arange(5.0))(np.zeros(5))
    assert_close(gradient, np.argsort(np.random.default_rng(2).permutation(5)))


def test_out():
    out = host.zeros(3)
    assert default_rng(0).random(out=out) is out
    assert_close(out, np.random.default_rng(0).random(3))


def test_pickles_and_copies_go_on_from_the_same_state(xp):
    rng = xp.random.default_rng(3)
    rng.random(5)
    twins = [pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng)]
    expected = rng.random(2)
    for twin in twins:
        found = twin.random(2)
        assert found.device == expected.device
        assert_close(found, expected)


def test_a_numpy_generator_shares_its_stream():
    source = np.random.default_rng(4)
    found = [default_rng(source).random().item(), source.random()]
    assert_close(found, np.random.default_rng(4).random(2))


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda rng: rng.normal(0, -1), ValueError, "scale < 0"),
        (lambda rng: rng.normal(np.zeros(3), size=2), ValueError, "broadcast"),
        (lambda rng: rng.normal(np.zeros((2, 2)), size=2), ValueError, "broadcast"),
        (lambda rng: rng.normal(1j), TypeError, "real"),
        (lambda rng: rng.uniform(2, 1), ValueError, "swap"),
        (lambda rng: rng.uniform(0, np.inf), OverflowError, "finite"),
        (lambda rng: rng.random(-1), ValueError, "negative"),
        (lambda rng: rng.random(dtype=int), TypeError, "float32 or float64"),
        (lambda rng: rng.integers(3, 3), ValueError, "low >= high"),
    ],
)
def test_bad_input_leaves_the_stream_alone(draw, error, message):
    rng = default_rng(0)
    with pytest.raises(error, match=message):
        draw(rng)
    assert rng.random().item() == np.random.default_rng(0).random()


class TestJit:
    def test_an_argument_advances_even_by_unused_draws(self):
        def f(rng, x):
            rng.random(3)
            return x + rng.normal() - rng.normal()

        compiled, rng, twin = ag.jit(f, strict=True), default_rng(0), default_rng(0)
        for _ in range(3):
            assert_close(compiled(rng, np.zeros(2)), f(twin, np.zeros(2)))

    def test_a_seed_inside_gives_the_same_numbers_in_every_call_and_thread(self):
        def f(x, seed):
            rng = default_rng(seed)
            return x + sum(rng.random(500) for _ in range(20))

        compiled, x = ag.jit(f, strict=True), np.zeros(500)
        compiled(x, 1)
        with ThreadPoolExecutor(3) as pool:
            for result in pool.map(lambda _: compiled(x, 1), range(12)):
                assert_close(result, f(x, 1))
        assert_close(compiled(x, 2), f(x, 2))

    def test_no_seed_inside_gives_fresh_numbers(self):
        f = ag.jit(lambda x: x + default_rng(None).random(), strict=True)
        assert f(0.0) != f(0.0)

    def test_a_rebound_generator_is_followed(self):
        rng = default_rng(0)
        f = ag.jit(lambda x: x + rng.random(), strict=True)
        f(0.0)
        rng = default_rng(9)
        assert f(0.0) == np.random.default_rng(9).random()

    def test_the_gradient_belongs_to_the_value(self):
        rng = default_rng(0)
        f = ag.value_and_grad(ag.jit(lambda scale: rng.normal(0.0, scale), strict=True))
        for z in np.random.default_rng(0).standard_normal(3):
            assert_close(f(2.0), (2 * z, z))

    def test_a_generator_that_outlives_the_call_falls_back(self):
        kept = {}

        def f(x):
            if not kept:
                kept["rng"] = default_rng(0)
            return x + kept["rng"].random()

        compiled = ag.jit(f)
        with pytest.warns(ag.JitFallbackWarning, match="random generator"):
            found = [compiled(0.0) for _ in range(3)]
        assert_close(found, np.random.default_rng(0).random(3))

    def test_falling_back_draws_once(self):
        rng = default_rng(0)
        with pytest.warns(ag.JitFallbackWarning):
            found = ag.jit(lambda x: rng.random() if rng.random() < time.time() else x)(0.0)
        assert found == np.random.default_rng(0).random(2)[1]


def _strict(f):
    return ag.jit(f, strict=True)


ARRANGEMENTS = {
    "vmap": ag.vmap,
    "jit of vmap": lambda f: _strict(ag.vmap(f)),
    "vmap of jit": lambda f: ag.vmap(_strict(f)),
}


@pytest.mark.parametrize("mapped", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
class TestVmap:
    @pytest.mark.parametrize(
        "draw",
        [
            lambda rng, x: rng.normal(x, 2.0),
            lambda rng, x: rng.random(2),
            lambda rng, x: rng.integers([5, 500]),
            lambda rng, x: rng.permutation(x),
            lambda rng, x: ag.vmap(lambda entry: entry + rng.random())(x),
            lambda rng, x: x + default_rng(1).random(4),
            lambda rng, x: x + _strict(lambda: rng.random(4))(),
            lambda rng, x: ag.jacobian(lambda x: x * rng.random(4), mode="forward")(x),
        ],
    )
    def test_each_example_draws_as_in_a_loop(self, mapped, draw):
        rng, twin = default_rng(0), default_rng(0)
        f = mapped(lambda x: draw(rng, x))
        for _ in range(2):
            assert_close(f(TABLE), [draw(twin, host.asarray(row)) for row in TABLE])


def test_a_checkpoint_recomputes_with_the_same_draws(maybe_jit):
    def gradients(wrapper):
        rng = default_rng(0)
        layer = wrapper(lambda x: host.sin(x * rng.normal(size=4)))
        f = maybe_jit(ag.grad(lambda x: host.sum(ag.vmap(layer)(layer(x)))))
        return [f(TABLE), f(TABLE)]

    assert_close(gradients(ag.checkpoint), gradients(lambda f: f))


@pytest.mark.parametrize("checkpoints", [None, 2])
def test_scan_draws_at_every_step(maybe_jit, checkpoints):
    rng = default_rng(0)

    def f(x):
        def step(carry, _):
            return carry * rng.uniform(1, 2), None

        return ag.scan(step, x, length=6, checkpoints=checkpoints)[0]

    compiled = maybe_jit(ag.value_and_grad(f))
    for factors in np.random.default_rng(0).uniform(1, 2, (2, 6)):
        assert_close(compiled(3.0), (3 * factors.prod(), factors.prod()))


@pytest.mark.parametrize("mapped", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
def test_scan_under_vmap_draws_for_each_example(mapped):
    rng = default_rng(0)

    def f(x):
        return ag.scan(lambda x, _: (x * rng.uniform(1, 2), None), x, length=4, checkpoints=2)[0]

    gradient = ag.grad(lambda x: host.sum(mapped(f)(x)))(np.ones(3))
    assert_close(gradient, np.random.default_rng(0).uniform(1, 2, (4, 3)).prod(axis=0))


@pytest.mark.parametrize("backend", ["jax.numpy", "torch"])
def test_accelerators_use_their_own_generator(backend, monkeypatch):
    xp = ag.namespace(pytest.importorskip(backend))
    monkeypatch.setattr(type(xp.zeros(()).device._backend), "is_on_host", lambda *args: False)
    rng, twin = xp.random.default_rng(0), xp.random.default_rng(0)
    first, second = (np.asarray(rng.standard_normal(4000)) for _ in range(2))
    assert_close(twin.standard_normal(4000), first)
    assert_close([first.mean(), first.std(), (first * second).mean()], [0, 1, 0], atol=0.06)
    assert not np.allclose(first, np.random.default_rng(0).standard_normal(4000))
    assert_close(np.asarray(rng.random(4000)).mean(), 0.5, atol=0.02)


def test_cupy_draws_floats_on_the_generators_gpu(cupy):
    rng = ag.namespace(cupy).random.default_rng(0, device="cuda:1")
    for drawn in rng.uniform(1, 2, size=3), rng.permutation(3):
        assert ag.unwrap(drawn).device.id == 1
