"""Draws from NumPy's and Python's generators are those of eager mode."""

import random

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import arraygrad as ag
from tests.support import assert_close


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_raw_generators_give_the_draws_of_eager_mode(make):
    generator, twin = make(0), make(0)
    draw = generator.random
    functions = [lambda x, _: x + generator.random(), lambda x, g: x + g.random()]
    for f in map(ag.jit, [*functions, lambda x, _: x + draw()]):
        with pytest.warns(ag.JitFallbackWarning, match="random"):
            assert [f(0.0, generator) for _ in range(3)] == [twin.random() for _ in range(3)]


def test_an_unseeded_generator_is_fresh_and_a_seeded_one_compiles():
    fresh = ag.jit(lambda x: x + np.random.default_rng().random())
    with pytest.warns(ag.JitFallbackWarning, match="random"):
        assert fresh(0.0) != fresh(0.0)
    seeded = ag.jit(lambda x: x + np.random.default_rng(3).random(), strict=True)
    assert seeded(0.0) == np.random.default_rng(3).random()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.ranf(),
        lambda: np.random.sample(),
        lambda: np.random.Generator(np.random.get_bit_generator()).random(),
        lambda: (np.random.rand(), np.random.seed(np.random.randint(10**9)))[0],
        lambda: (np.random.seed(), np.random.rand())[1],
        lambda: ((own := np.random.RandomState(0)).seed(), own.rand())[1],
        lambda: np.random.default_rng(np.random.SeedSequence(spawn_key=(1,))).random(),
        lambda: Rotation.random().as_quat()[0],
        lambda: stats.nchypergeom_fisher.rvs(10**5, 50_000, 10**4, 2.0, size=9).std(),
        lambda: (random.seed(), random.random())[1],
    ],
)
def test_draws_that_follow_from_no_seed_are_not_frozen(draw):
    f = ag.jit(lambda x: x + draw())
    with pytest.warns(ag.JitFallbackWarning, match="random"):
        assert len({f(0.0) for _ in range(3)}) == 3


_SHARED = np.random.RandomState()


@pytest.mark.parametrize(
    ("source", "normal"),
    [
        (np.random, lambda: np.random.randn()),
        (random, lambda: random.gauss(0, 1)),
        (_SHARED, lambda: _SHARED.normal()),
    ],
)
@pytest.mark.parametrize("steps", [1, 41])
def test_a_function_that_seeds_a_shared_generator_compiles(source, normal, steps):
    def walk(x, seed):
        source.seed(seed)
        for _ in range(steps):
            x = np.sin(x) + normal()
        return x

    compiled = ag.jit(walk, strict=True)
    for x, seed in (0.5, 1), (0.7, 1), (0.7, 2), (0.1, 3), (0.2, 4), (0.3, 1):
        expected = walk(x, seed), normal(), normal()
        assert_close([compiled(x, seed), normal(), normal()], expected)


def test_a_step_that_seeds_a_shared_generator_gives_the_draws_of_eager_mode():
    def step(total, x):
        np.random.seed(1)
        return total + x * np.random.rand(), None

    def f(xs):
        return ag.scan(step, 0.0, xs)[0] * np.random.rand()

    xs, compiled = np.arange(5.0), ag.jit(f, strict=True)
    assert_close([compiled(xs), compiled(xs)], [f(xs)] * 2)
