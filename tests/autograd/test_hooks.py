import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close
from tests.transforms import compositions

xp = ag.namespace(np)
X = np.array([0.3, -0.8, 1.2])


def hooked(hook):
    def loss(x):
        y = x * x
        y.register_hook(hook)
        return xp.sum(2 * y) + y[0] * 3

    return loss


def in_a_scan(loss):
    def step(x, k):
        return x, loss(x) if k == 2 else 0.0

    return lambda x: xp.sum(ag.scan(step, x, np.arange(6), checkpoints=2)[1])


@pytest.mark.parametrize(
    "enclose", [lambda f: f, ag.checkpoint, lambda f: ag.checkpoint(ag.checkpoint(f)), in_a_scan]
)
@pytest.mark.parametrize("name", ["grad", "imperative"])
def test_a_hook_sees_the_summed_cotangent_once(name, enclose):
    seen = []
    found = compositions.REVERSE[name](enclose(hooked(seen.append)))(X)
    assert_close(seen, [[5, 2, 2]])
    assert_close(found, 2 * X * [5, 2, 2])


@pytest.mark.parametrize(
    "name", ["grad", "jit(grad)", "vmap(grad)", "grad(vmap)", "jit(grad(checkpoint))"]
)
def test_a_hook_may_replace_the_cotangent(name):
    found = compositions.REVERSE[name](hooked(lambda g: g / xp.sum(g)))(X)
    assert_close(found, 2 * X * [5, 2, 2] / 9)


def test_a_hook_is_not_compiled_away():
    with pytest.warns(ag.JitFallbackWarning, match="hook"):
        assert_close(ag.grad(ag.jit(hooked(lambda g: 0 * g)))(X), np.zeros(3))


def test_hooks_run_in_order_until_they_are_removed(xp):
    w = xp.asarray(X, requires_grad=True)
    first = w.register_hook(lambda g: g + 1)
    w.register_hook(lambda g: g * 2)
    for expected in 4, 2:
        w.grad = None
        xp.sum(w).backward()
        assert_close(w.grad, np.full(3, expected))
        first.remove()


def test_a_hook_cannot_spoil_the_cotangent_of_another_value():
    def loss(x):
        a, b = 2 * x, 3 * x
        b.register_hook(lambda g: g.__setitem__(..., 0.0))
        return xp.sum(xp.sin(a + b))

    assert_close(ag.grad(loss)(X), 5 * np.cos(5 * X))


def test_a_complex_hook_sees_the_gradient():
    z, seen = xp.asarray(X + 1j, requires_grad=True), []
    z.register_hook(seen.append)
    xp.sum(xp.abs(z) ** 2).backward()
    assert_close(seen[0], 2 * (X + 1j))


def test_hooks_do_not_stop_other_transforms():
    ag.check_grads(hooked(lambda g: None), (X,), order=2)


def test_bad_hooks():
    with pytest.raises(ValueError, match="result of a hook has shape"):
        ag.grad(hooked(lambda g: g[:2]))(X)
    with pytest.raises(RuntimeError, match="tracked"):
        xp.ones(2).register_hook(print)


@pytest.mark.parametrize("effect", ["append", "count", "count and replace", "print"])
def test_a_hook_with_effects_runs_at_each_compiled_call(effect, capsys):
    seen = []
    hooks = {
        "append": seen.append,
        "count": lambda g: seen.append(1),
        "count and replace": lambda g: seen.append(1) or g * 1,
        "print": lambda g: print("called"),
    }
    compiled = ag.jit(ag.grad(hooked(hooks[effect])))
    with pytest.warns(ag.JitFallbackWarning, match="hook"):
        compiled(X)
    capsys.readouterr()
    compiled(X), compiled(X)
    assert capsys.readouterr().out.count("called") == 2 if effect == "print" else len(seen) == 3


def test_a_hook_that_keeps_its_cotangent_in_the_graph_is_compiled():
    outside = xp.zeros(3)

    def gradient(x):
        seen = []
        ag.grad(hooked(seen.append))(x)
        ag.grad(lambda x: x[0] * hooked(lambda g: outside.__setitem__(..., g))(x))(x)
        return seen[0]

    compiled = ag.jit(gradient, strict=True)
    for x in X, 2 * X:
        assert_close(compiled(x), [5, 2, 2])
        assert_close(outside, x[0] * np.array([5, 2, 2]))
