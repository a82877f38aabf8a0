"""A look at a special point runs the function again, and nobody may be able to tell."""

import io
import itertools
import logging
import math
import random

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

xp = ag.namespace(np)


def tied(x):
    """The identity, with a branch that loses its slope at zero."""
    return x if x != 0 else 0.0


def test_effects_on_python_objects_happen_once():
    class Model:
        def __init__(self):
            self.calls, self.history, self.latest = 0, [], {}

        def __call__(self, x, seen):
            self.calls += 1
            self.history.append(float(x))
            self.latest["x"] = float(x)
            seen.add(len(self.history))
            return tied(x)

    model, seen = Model(), set()
    assert_close(ag.grad(model)(0.0, seen), 1)
    assert (model.calls, model.history, model.latest, seen) == (1, [0.0], {"x": 0.0}, {1})


def test_effects_on_arrays_happen_once():
    counts, work, own = np.zeros(2), np.ones(2), xp.ones(2)

    def f(x):
        counts[0] += 1
        work[:], own[0] = tied(x), x
        return np.sum(work)

    assert_close(ag.grad(f)(0.0), 2)
    assert (counts.tolist(), work.tolist(), own.tolist()) == ([1, 0], [0, 0], [0, 1])


def test_output_happens_once(capsys, caplog, tmp_path):
    text = io.StringIO()

    def f(x):
        print("called")
        text.write("a")
        logging.getLogger("model").warning("called")
        with open(tmp_path / "log", "a") as file:
            file.write("a")
        np.save(tmp_path / "x.npy", ag.stop_gradient(x))
        return tied(x)

    assert_close(ag.grad(f)(0.0), 1)
    assert (capsys.readouterr().out, text.getvalue(), len(caplog.records)) == ("called\n", "a", 1)
    assert ((tmp_path / "log").read_text(), np.load(tmp_path / "x.npy")) == ("a", 0)


@pytest.mark.parametrize(
    "make",
    [np.random.default_rng, np.random.RandomState, random.Random, xp.random.default_rng],
    ids=["generator", "legacy", "python", "ours"],
)
def test_draws_are_those_of_the_first_run_and_are_made_once(make):
    used, fresh = make(1), make(1)
    assert_close(ag.grad(lambda x: used.random() * tied(x))(0.0), float(fresh.random()), 1e-9)
    assert float(used.random()) == float(fresh.random())


def test_a_generator_that_the_function_makes():
    assert_close(
        ag.grad(lambda x: random.Random(1).random() * tied(x))(0.0), random.Random(1).random()
    )


def test_a_compiled_call_draws_once():
    used, fresh = xp.random.default_rng(1), xp.random.default_rng(1)
    gradient = ag.jit(ag.grad(lambda x: used.random() * np.sign(x) * abs(x)))
    for x in 1.0, 0.0, 0.0, 2.0:
        assert_close(gradient(x), float(fresh.random()), 1e-9)


def test_an_iterator_gives_one_item():
    batches = itertools.count(3)
    assert_close(ag.grad(lambda x: next(batches) * tied(x))(0.0), 3)
    assert next(batches) == 4


def test_a_function_that_cannot_be_repeated_is_refused():
    steps, batches = [1], itertools.count(3)

    def annealed(x):
        steps[0] += 1
        return steps[0] * tied(x)

    for f in annealed, lambda x: sum(itertools.islice(batches, 2)) * tied(x):
        with pytest.raises(ag.NotDifferentiableError, match=r"test_rehearsals\.py.*stop_gradient"):
            ag.grad(f)(0.0)
    assert (steps, next(batches)) == ([2], 5)


def test_a_stopped_comparison_chooses_its_branch():
    assert ag.grad(lambda x: x if ag.stop_gradient(x) != 0 else 0.0 * x)(0.0) == 0


def test_a_structural_tie_is_looked_at_once(maybe_jit, monkeypatch):
    from arraygrad._transforms.points.nearby import Neighbourhood

    looks, sample = [], Neighbourhood.sample
    monkeypatch.setattr(Neighbourhood, "sample", lambda *a: looks.append(1) or sample(*a))

    def energy(p):
        r2 = np.sum((p[:, None] - p) ** 2, axis=-1)
        return np.sum(np.where(r2 > 0, 1 / np.where(r2 > 0, r2, 1), 0))

    gradient, rng = maybe_jit(ag.grad(energy)), np.random.default_rng(0)
    gradient(rng.random((5, 3)))
    assert len(looks) <= 1
    looks.clear()
    for _ in range(5):
        gradient(rng.random((5, 3)))
    assert not looks


@pytest.mark.parametrize(
    "same", [np.array_equal, np.array_equiv, np.allclose, lambda a, b: all(map(math.isclose, a, b))]
)
@pytest.mark.filterwarnings("ignore::arraygrad.JitFallbackWarning")
def test_a_value_from_the_function_s_own_cache_has_its_derivative(same, maybe_jit):
    class Model:
        last = None

        def __call__(self, x):
            if self.last is None or not same(x, self.last):
                self.last, self.total = x.copy(), np.sum(np.sin(x))
            return self.total * x[0]

    model, x = Model(), np.array([0.7, 1.3])
    model(x)
    gradient, expected = maybe_jit(ag.grad(model)), np.cos(x) * x[0] + [np.sin(x).sum(), 0]
    assert_close([gradient(x), gradient(x)], [expected] * 2, 1e-7)


@pytest.mark.parametrize(
    "is_done",
    [lambda new, z: np.linalg.norm(new - z) < 1e-10, lambda new, z: np.allclose(new, z, 0, 1e-10)],
)
@pytest.mark.filterwarnings("ignore::arraygrad.JitFallbackWarning")
def test_an_iteration_that_starts_converged_has_the_slope_of_its_solution(is_done, maybe_jit):
    def solve(x, z):
        while not is_done(new := np.cos(z * x) / 2, z):
            z = new
        return z

    x = np.array([0.7, 1.3])
    z = solve(x, np.ones(2))
    expected = -z * np.sin(z * x) / (2 + x * np.sin(z * x))
    assert_close(maybe_jit(ag.grad(lambda x: np.sum(solve(x, z))))(x), expected, 1e-3)
