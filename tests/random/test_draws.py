"""Random draws, against NumPy's generator and against the same code without a transform."""

import copy
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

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

    def test_a_negative_scale_gives_nan(self):
        rng = default_rng(0)
        assert np.isnan(ag.jit(lambda scale: rng.normal(0.0, scale), strict=True)(-1.0))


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
