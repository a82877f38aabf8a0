"""Text that a transformed function makes of numbers is true wherever it bears on results."""

import numpy as np
import pytest

import arraygrad as ag

TABLE = {"k1": 1.0, "k2": 3.0, "k40": 9.0, "2.0": 5.0, "[2 3]": 7.0}


@pytest.mark.parametrize(
    "look_up",
    [
        lambda kinds: TABLE.get(f"k{kinds[0]}", 0.0),
        lambda kinds: TABLE.get("k%s" % kinds.tolist()[0], 0.0),  # noqa: UP031
        lambda kinds: TABLE.get(str(kinds), 0.0),
        lambda kinds: float(str(kinds[0] / 1) == "2.0"),
    ],
)
def test_the_text_of_a_captured_array_follows_its_contents(look_up):
    kinds = np.array([1, 2])
    compiled = ag.jit(lambda x: x * look_up(kinds), strict=True)
    for _ in range(3):
        assert compiled(1.0) == look_up(kinds)
        kinds += 1


def test_the_text_of_a_counter_is_that_of_each_step():
    def f(x):
        for step in range(60):
            x = np.sin(x) + TABLE.get(f"k{step}", 0.0) * x
        return x * sum(TABLE.get(f"k{step!r}", 0.5) * x for step in range(60))

    np.testing.assert_allclose(ag.jit(f, strict=True)(np.ones(2)), f(np.ones(2)))


def test_the_text_of_an_integer_that_drifts_is_that_of_each_call():
    compiled = ag.jit(lambda x, step: x * TABLE.get(f"k{step}", 0.0), strict=True)
    assert [compiled(1.0, step) for step in (7, 8, 9, 10, 40, 2)] == [0, 0, 0, 0, 9, 3]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: TABLE.get(str(x), 0.0),
        lambda x: float(f"{x}" == "2.0"),
        lambda x: float("2" in repr(x)),
        lambda x: float(str(x).startswith("2")),
        lambda x: float(len(str(9 * x))),
    ],
)
def test_computing_with_the_text_of_an_argument_runs_eagerly(f):
    compiled = ag.jit(f)
    with pytest.warns(ag.JitFallbackWarning, match="text"):
        assert [compiled(1.0), compiled(2.0)] == [f(1.0), f(2.0)]


@pytest.mark.parametrize("outer", [lambda f: f, ag.jit])
@pytest.mark.filterwarnings("ignore::arraygrad.JitFallbackWarning")
def test_each_example_has_its_own_text(outer):
    def f(kind, x):
        return x * TABLE.get(f"k{kind}", 0.5) + TABLE.get(str(x), 0.0)

    kinds, xs = np.array([1, 2, 1, 3]), np.arange(4.0)
    assert outer(ag.vmap(f))(kinds, xs).tolist() == list(map(f, kinds, xs))


def test_printing_needs_no_new_trace(capsys):
    weights = np.ones(2)

    @ag.jit(strict=True)
    def f(x):
        print(weights, f"{x}")
        return x * weights

    for _ in range(3):
        weights += 1
        assert f(1.0).tolist() == weights.tolist()
    assert len(capsys.readouterr().out.splitlines()) == 1
