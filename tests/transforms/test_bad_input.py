"""Mistakes get an error that names the cause and the fix, and leave later calls intact."""

import contextlib
import pickle
import struct

import numpy as np
import pytest

import arraygrad as ag
from tests.support import assert_close

nx = ag.namespace(np)
X = np.array([1.0, 2.0])


def square(x):
    return nx.sum(x * x)


def circular():
    items = [X]
    items.append(items)
    return items


MISTAKES = {
    "vector result": (lambda: ag.grad(nx.sin)(X), ValueError, r"scalar.*\(2,\).*xp\.sum"),
    "one element": (lambda: ag.grad(nx.sin)(X[:1]), ValueError, r"scalar.*\(1,\)"),
    "tuple result": (lambda: ag.grad(lambda x: (x[0], x[1]))(X), TypeError, "has_aux"),
    "no result": (lambda: ag.grad(lambda x: None)(X), TypeError, "returned.*None"),
    "text result": (lambda: ag.grad(lambda x: "1")(X), TypeError, "returns arrays, not str"),
    "integer result": (lambda: ag.grad(nx.argmax)(X), TypeError, "real floating.*int64"),
    "complex result": (lambda: ag.grad(lambda x: x * 1j)(1.0), TypeError, r"xp\.real"),
    "no aux": (lambda: ag.grad(square, has_aux=True)(X), TypeError, r"\(value, aux\)"),
    "int": (lambda: ag.grad(square)(1), TypeError, "argument 0.*integer.*1.0, not 1"),
    "integers": (lambda: ag.grad(square)(np.arange(2)), TypeError, "int64.*Convert"),
    "nested bool": (lambda: ag.grad(square)({"a": X > 0}), TypeError, "boolean"),
    "text": (lambda: ag.grad(square)("x"), TypeError, "holds str.*argnums"),
    "keyword": (lambda: ag.grad(square)(x=X), TypeError, "by position"),
    "argnums": (lambda: ag.grad(square, 1)(X), TypeError, "argnums=1.*1 positional"),
    "argnums twice": (lambda: ag.grad(square, (0, -1))(X), ValueError, "twice"),
    "called": (lambda: ag.grad(square(X)), TypeError, r"ag.grad\(f\)\(x\)"),
    "cotangent": (lambda: ag.vjp(nx.sin, X)[1](np.ones(3)), ValueError, r"\(3,\).*\(2,\)"),
    "broadcast cotangent": (lambda: ag.vjp(nx.sin, X)[1](1.0), ValueError, "cotangent.*shape"),
    "nested cotangent": (lambda: ag.vjp(lambda x: (x, x), X)[1](X), ValueError, "nested like"),
    "complex cotangent": (lambda: ag.vjp(nx.sin, X)[1](X * 1j), TypeError, "complex.*real"),
    "tangent": (lambda: ag.jvp(nx.sin, (X,), (X[:1],)), ValueError, r"tangent.*\(1,\)"),
    "tangent count": (lambda: ag.jvp(nx.add, (X, X), (X,)), ValueError, "tangents"),
    "bare primals": (lambda: ag.jvp(nx.sin, X, X), TypeError, r"\(x,\), \(v,\)"),
    "batch sizes": (lambda: ag.vmap(nx.add)(X, np.ones(3)), ValueError, r"\[2, 3\].*in_axes"),
    "batch axis": (lambda: ag.vmap(nx.sin, 1)(X), ValueError, r"axis 1.*\(2,\)"),
    "no batch": (lambda: ag.vmap(nx.sin, None)(X), ValueError, "nothing to map"),
    "in_axes": (lambda: ag.vmap(nx.sin, (0, 0))(X), ValueError, "in_axes"),
    "out_axes": (lambda: ag.vmap(nx.sin, 0, None)(X), ValueError, "out_axes"),
    "mode": (lambda: ag.jacobian(nx.sin, mode="fwd"), ValueError, "'forward'"),
    "cycle, grad": (lambda: ag.grad(square)(circular()), ValueError, "contains itself"),
    "cycle, vmap": (lambda: ag.vmap(square)(circular()), ValueError, "contains itself"),
    "cycle, jit": (lambda: ag.jit(square)(circular()), ValueError, "contains itself"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_message_names_the_cause(mistake):
    call, error, message = MISTAKES[mistake]
    with pytest.raises(error, match=message):
        call()
    assert_close(ag.grad(square)(X), [2.0, 4.0])


TRANSFORMS = {
    "grad": lambda f: ag.grad(f)(X),
    "jvp": lambda f: ag.jvp(f, (X,), (X,)),
    "vmap": lambda f: ag.vmap(f)(X),
    "hessian": lambda f: ag.hessian(f)(X),
    "jit": lambda f: ag.jit(f)(X),
    "jit of grad": lambda f: ag.jit(ag.grad(f))(X),
}


@pytest.mark.parametrize("name", ["grad", "jvp", "vmap", "hessian"])
@pytest.mark.parametrize("use", [nx.sin, lambda y: y + 1, np.asarray, ag.grad(square), ag.jit(abs)])
def test_an_escaped_value_is_refused(name, use):
    kept = []

    def f(x):
        kept.append(x * 2)
        return square(x)

    with contextlib.suppress(RuntimeError):
        TRANSFORMS[name](f)
    assert "escaped" in repr(kept[0])
    with pytest.raises(RuntimeError, match=r"escaped from.*Return it"):
        use(kept[0])


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_leaves_the_next_call_unharmed(name, error):
    workspace = nx.zeros(2)

    def f(x):
        if name != "vmap":
            workspace[:] = x
        with ag.no_grad():
            raise error

    with pytest.raises(error):
        TRANSFORMS[name](f)
    workspace[:] = 3.0
    assert_close(ag.jit(ag.grad(lambda x: square(x * workspace)))(X), 18 * X)
    w = nx.asarray(X, requires_grad=True)
    square(w * workspace).backward()
    assert_close(w.grad, 18 * X)


def test_an_interrupt_in_the_backward_pass_leaves_the_next_call_unharmed():
    interrupts = [KeyboardInterrupt]

    def hook(cotangent):
        if interrupts:
            raise interrupts.pop()

    def f(x):
        y = x * x
        y.register_hook(hook)
        return y + x

    pullback = ag.vjp(f, X)[1]
    with pytest.raises(KeyboardInterrupt):
        pullback(np.ones(2))
    assert_close(pullback(np.ones(2))[0], 2 * X + 1)


EXPORTS = {
    "compiled": lambda x: struct.pack("d", x[0]),
    "bytes": lambda x: x.tobytes(),
    "pickle": pickle.dumps,
    "key": lambda x: hash(float(x[0])),
    "dlpack": np.from_dlpack,
    "unwrap": ag.unwrap,
}


@pytest.mark.filterwarnings("ignore:jit cannot compile f. it calls dumps")
@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("name", ["grad", "jvp", "jit of grad"])
@pytest.mark.parametrize("swallowed", [False, True])
def test_a_lost_gradient_is_refused(export, name, swallowed):
    def f(x):
        with contextlib.suppress(Exception) if swallowed else contextlib.nullcontext():
            EXPORTS[export](x)
        return square(x)

    with pytest.raises(ag.GradientLostError) as caught:
        TRANSFORMS[name](f)
    assert not isinstance(caught.value, TypeError | ValueError)
    assert all(way in str(caught.value) for way in ("stop_gradient", "custom_vjp"))


def test_reads_that_make_no_array_are_allowed(xp):
    def f(x):
        assert (bool(x), int(x), x.item(), f"{x:.2f}") == (True, 2, 2.5, "2.50")
        assert "2.5" in str(x) and "2.5" in repr(x)
        return x * float(ag.stop_gradient(x))

    assert_close(ag.grad(f)(xp.asarray(2.5)), 2.5)
