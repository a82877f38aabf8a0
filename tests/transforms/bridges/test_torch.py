import gc
import pickle
import weakref

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian
from tests.transforms.bridges.programs import STEPS, X, energy, simulate

torch = pytest.importorskip("torch")


@pytest.fixture
def w():
    return torch.tensor(X, requires_grad=True)


@pytest.mark.parametrize("name", STEPS)
def test_transforms_are_steps_of_its_graph(name, w):
    step, expected = STEPS[name]
    step(w).sum().backward()
    assert_close(w.grad, expected)


@pytest.mark.parametrize("name", ["stop_gradient", "custom_vjp"])
def test_so_they_are_for_arrays_on_its_tensors(name, w):
    step, expected = STEPS[name]
    ag.unwrap(step(ag.namespace(torch).asarray(w))).sum().backward()
    assert_close(w.grad, expected)


def test_what_has_no_bridge_is_refused_not_cut(w, maybe_jit):
    xp = ag.namespace(torch)
    closing = maybe_jit(lambda v: xp.sin(v * w))
    for result in xp.sin(w), closing(w.detach()), closing(w):
        with pytest.raises(ag.GradientLostError, match="Pass that tensor as an argument"):
            (ag.unwrap(result) * w).sum().backward()


def test_a_layer_does_not_cut_off_a_tensor_that_it_closes_over(w):
    with pytest.raises((ag.GradientLostError, RuntimeError), match="requires grad"):
        ag.to_torch(lambda v: v * w)(torch.ones(3, requires_grad=True)).sum().backward()


def test_parameters_are_updated_under_no_grad_only(w):
    @ag.jit
    def halve(v):
        v *= 0.5

    with pytest.raises(ag.NotDifferentiableError, match="no_grad"):
        halve(w)
    assert_close(w.detach(), X)
    with torch.no_grad():
        halve(w)
    assert_close(w.detach(), X / 2)


def test_a_layer_passes_pytorchs_own_checks(w, maybe_jit):
    layer = ag.to_torch(maybe_jit(simulate))
    assert_close(layer(w).detach(), simulate(X))
    assert torch.autograd.gradcheck(layer, [w], check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(layer, [w], fast_mode=True)


def test_complex_gradients_follow_pytorchs_convention():
    z = torch.tensor([1 + 2j, 0.5 - 1j], dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(ag.to_torch(lambda z: np.exp(z) * np.abs(z)), [z])


def test_functional_transforms():
    layer, x = ag.to_torch(simulate), torch.tensor(X)
    for jacobian in torch.func.jacrev, torch.func.jacfwd:
        assert_close(jacobian(layer)(x), numerical_jacobian(simulate, X))
    gradients = torch.func.vmap(torch.func.grad(ag.to_torch(energy)))(torch.stack([x, 2 * x]))
    assert_close(gradients, [numerical_jacobian(energy, s * X) for s in (1, 2)])


def test_nesting_statics_and_precision():
    def f(params, *, label, order):
        assert label == "a"
        return {"y": params["w"][order] * X * params["scale"], "top": np.argmax(order), "n": 7}

    w = torch.ones(3, requires_grad=True)
    out = ag.to_torch(f)({"w": w, "scale": 2.0}, label="a", order=torch.tensor([2, 0, 1]))
    assert (out["y"].dtype, out["top"].item(), out["n"]) == (torch.float32, 0, 7)
    out["y"].sum().backward()
    assert_close(w.grad, 2 * X[[1, 2, 0]], rtol=1e-6)


def test_memory_is_shared_but_never_written():
    x, seen = torch.tensor(X), []

    def look(v):
        seen.append(np.shares_memory(v, x.numpy()))
        return v

    def double(v):
        v *= 2
        return v

    ag.to_torch(look)(x)[0] = 9.0
    assert seen == [True]
    assert_close(ag.to_torch(double)(x), 2 * X)
    ag.to_torch(double)(x.requires_grad_()).sum().backward()
    assert_close(x.detach(), X)
    assert_close(x.grad, [2, 2, 2])


def test_a_write_between_the_passes_is_noticed(w):
    v = w * 1
    y = ag.to_torch(energy)(v)
    v += 1
    with pytest.raises(RuntimeError, match="inplace operation"):
        y.backward()


def test_draws_are_those_of_the_forward_pass_or_refused(w):
    rng = np.random.default_rng(0)
    noisy = ag.to_torch(lambda v: v * rng.normal(size=3))
    y = noisy(w)
    assert_close(torch.autograd.grad(y.sum(), w)[0], y.detach().numpy() / X)
    with pytest.raises(ag.NotDifferentiableError, match="another result"):
        torch.autograd.grad(noisy(w).sum(), w, create_graph=True)


def test_a_finished_step_keeps_nothing_alive(w):
    gc.disable()
    try:
        v = w * 1
        reference = weakref.ref(v)
        ag.to_torch(energy)(v).backward()
        del v
        assert reference() is None
    finally:
        gc.enable()


def test_a_layer_can_be_pickled(w):
    assert_close(pickle.loads(pickle.dumps(ag.to_torch(energy)))(w).detach(), energy(X))


def test_a_custom_rule_may_save_a_graph_of_pytorchs(maybe_jit):
    def forward(v):
        source = torch.tensor(np.asarray(v), requires_grad=True)
        result = torch.sin(source)
        return result.detach().numpy(), (source, result, torch.tensor(2.0))

    def backward(saved, g):
        source, result, two = saved
        assert type(two) is torch.Tensor
        return (torch.autograd.grad(result, source, torch.tensor(np.asarray(g)))[0].numpy(),)

    layer = ag.custom_vjp(lambda v: forward(v)[0])
    layer.defvjp(forward, backward)
    assert_close(maybe_jit(ag.grad(lambda v: np.sum(layer(v))))(X), np.cos(X))


def test_numpy_constants_mix_with_tensors(maybe_jit):
    assert_close(maybe_jit(ag.grad(lambda v: (v * X).sum()))(torch.tensor(X)), X)
