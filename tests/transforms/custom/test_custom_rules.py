import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg

import arraygrad as ag
from tests.support import assert_close
from tests.transforms import compositions
from tests.transforms.compositions import check_first_order, check_second_order

xp = ag.namespace(np)
X = np.array([0.3, -0.8, 1.2, 0.5])


def hidden(function):
    return lambda *args: function(*map(ag.unwrap, args))


# Their bodies cannot be differentiated, so only the rules can give the right answer.


@ag.custom_vjp
def sine(x):
    return hidden(np.sin)(x)


sine.defvjp(lambda x: (sine(x), xp.cos(x)), lambda slope, g: (g * slope,))


@ag.custom_vjp
def exponential(x):
    return hidden(np.exp)(x)


def _opaque_forward(x):
    y = hidden(np.exp)(x)
    return y, {"y": y}


exponential.defvjp(_opaque_forward, lambda saved, g: (g * saved["y"],))


@ag.custom_jvp
def scaled_sine(x, scale, power=2):
    return hidden(np.sin)(x) * scale**power


@scaled_sine.defjvp
def _rule(primals, tangents):
    (x, scale, power), (dx, dscale, _) = primals, tangents
    slope = xp.cos(x) * scale**power * dx + power * xp.sin(x) * scale ** (power - 1) * dscale
    return scaled_sine(x, scale, power), slope


def _banded(diagonal):
    return np.stack([np.ones(4), np.asarray(diagonal), np.ones(4)])


@ag.custom_vjp
def solve(diagonal, b):
    return scipy.linalg.solve_banded((1, 1), _banded(diagonal), np.asarray(b), overwrite_b=True)


def _solve_backward(saved, g):
    diagonal, x = saved
    adjoint = scipy.linalg.solve_banded((1, 1), _banded(diagonal), ag.unwrap(g))
    return -adjoint * np.asarray(x), adjoint


def _solve_forward(diagonal, b):
    x = scipy.linalg.solve_banded((1, 1), _banded(diagonal), np.asarray(b))
    return x, (diagonal, x)


solve.defvjp(_solve_forward, _solve_backward)


@ag.custom_vjp
def factored(diagonal, b):
    return _factor(diagonal, b)[0]


def _factor(diagonal, b):
    matrix = np.diag(np.asarray(diagonal)) + np.eye(4, k=1) + np.eye(4, k=-1)
    lu = scipy.sparse.linalg.splu(scipy.sparse.csc_array(matrix))
    x = lu.solve(np.asarray(b))
    return x, (lu, x)


def _factored_backward(saved, g):
    adjoint = saved[0].solve(np.asarray(g))
    return -adjoint * saved[1], adjoint


factored.defvjp(_factor, _factored_backward)


@ag.custom_jvp
def opaque_slope(x):
    return hidden(np.tanh)(x)


opaque_slope.defjvp(lambda p, t: (hidden(np.tanh)(p[0]), t[0] / hidden(np.cosh)(p[0]) ** 2))


def transparent_rules(x):
    return xp.sum(sine(x * x) * exponential(x) + scaled_sine(x, scale=x[0]))


def transparent_reference(x):
    return np.sum(np.sin(x * x) * np.exp(x) + np.sin(x) * x[0] ** 2)


def solved_reference(x):
    return np.sum(np.linalg.solve(np.diag(4 + x) + np.eye(4, k=1) + np.eye(4, k=-1), x) ** 2)


@pytest.mark.parametrize("name", compositions.FIRST_ORDER)
def test_rules_nest_with_every_transform(name):
    check_first_order(name, transparent_rules, transparent_reference, X)
    check_first_order(name, lambda x: xp.sum(opaque_slope(x)), lambda x: np.tanh(x).sum(), X)


@pytest.mark.parametrize("name", compositions.SECOND_ORDER)
def test_second_derivatives(name):
    check_second_order(name, transparent_rules, transparent_reference, X)


@pytest.mark.parametrize("solver", [solve, factored])
@pytest.mark.parametrize("name", compositions.REVERSE)
def test_a_foreign_solver(name, solver):
    check_first_order(name, lambda x: xp.sum(solver(4 + x, x) ** 2), solved_reference, X)


@pytest.mark.parametrize("checkpoints", [None, 2])
@pytest.mark.parametrize("name", ["grad", "jit(grad)", "vmap(jit(grad))"])
def test_inside_a_scan(name, checkpoints):
    def f(x):
        step = lambda u, _: (sine(solve(4 + x, u)) + u, None)  # noqa: E731
        return xp.sum(ag.scan(step, x, length=4, checkpoints=checkpoints)[0])

    check_first_order(name, f, lambda x: f(xp.asarray(x)), X)


@pytest.mark.parametrize("name", [*compositions.FORWARD, "hessian"])
def test_forward_mode_through_an_opaque_backward_rule_is_refused(name):
    transform = (compositions.FORWARD | compositions.SECOND_ORDER)[name]
    with pytest.raises(ag.NotDifferentiableError, match="solve"):
        transform(lambda x: xp.sum(solve(4 + x, x) ** 2))(X)


def test_a_rule_that_reads_its_cotangent_as_a_constant_has_no_transpose():
    f = ag.custom_vjp(lambda x: 2 * x)
    f.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * ag.stop_gradient(g),))
    with pytest.raises(ag.NotDifferentiableError, match="only its own mode"):
        ag.jvp(f, (X,), (X,))


def test_a_tall_jacobian_of_an_opaque_rule():
    f = lambda s: solve(4 + s * X, X)  # noqa: E731
    assert_close(ag.jacobian(f)(0.5), (f(0.5 + 1e-6) - f(0.5 - 1e-6)) / 2e-6, 1e-6)


def test_foreign_code_runs_at_each_compiled_call_and_spares_the_arguments():
    compiled = ag.jit(lambda d, b: solve(d, b) + b, strict=True)
    for shift in 4, 5:
        b = X.copy()
        assert_close(compiled(shift + X, b), solve(shift + X, X) + X)
        assert_close(b, X)
    assert_close(ag.vmap(solve, (None, 0))(4 + X, np.eye(4))[2], solve(4 + X, np.eye(4)[2]))
    assert ag.vmap(solve, (None, 0))(4 + X, np.ones((0, 4))).shape == (0, 4)


def test_every_back_end(xp, maybe_jit):
    x = xp.asarray(X)
    found = maybe_jit(ag.grad(lambda x: xp.sum(exponential(x) + sine(x))))(x)
    assert found.device == x.device
    assert_close(found, np.exp(X) + np.cos(X))


def test_complex_rules_follow_the_gradient_convention():
    square = ag.custom_vjp(lambda z: z * z)
    square.defvjp(lambda z: (square(z), z), lambda z, g: (2 * xp.conj(z) * g,))
    cube = ag.custom_jvp(lambda z: z**3)
    cube.defjvp(lambda p, t: (cube(*p), 3 * p[0] ** 2 * t[0]))
    ag.check_grads(lambda z: square(z) + cube(z), (X + 0.5j * X[::-1],), order=2)


def test_nested_arguments_and_results():
    @ag.custom_vjp
    def f(pair, indices, mode):
        return {"picked": pair["a"][indices], "product": pair["a"] * pair["b"], "n": xp.asarray(3)}

    def backward(saved, g):
        pair, indices = saved
        da = g["product"] * pair["b"]
        da[indices] += g["picked"]
        return {"a": da, "b": None}, None, None

    f.defvjp(lambda pair, indices, mode: (f(pair, indices, mode), (pair, indices)), backward)
    found = ag.grad(lambda p: xp.sum(f(p, np.array([1]), "fast")["picked"]))({"a": X, "b": X})
    assert_close(found["a"], [0, 1, 0, 0])
    assert_close(found["b"], np.zeros(4))


def closing_over(w, x):
    @ag.custom_vjp
    def f(x):
        return xp.sin(x) * w

    f.defvjp(lambda x: (f(x), xp.cos(x)), lambda slope, g: (g * slope * w,))
    return xp.sum(f(x))


@pytest.mark.parametrize("name", ["grad", "imperative", "jit(grad)", "forward", "vmap(grad)"])
def test_the_derivative_of_a_closure_is_not_dropped(name):
    reference = lambda x: np.sum(np.sin(x * x) * np.exp(x))  # noqa: E731
    check_first_order(name, lambda x: closing_over(xp.exp(x), x * x), reference, X)


def test_closures_that_cannot_be_followed_are_refused():
    def opaque(w):
        f = ag.custom_vjp(lambda x: np.from_dlpack(x) * np.from_dlpack(w))
        f.defvjp(lambda x: (f(x), None), lambda _, g: (g,))
        return xp.sum(f(w))

    with pytest.raises(ag.GradientLostError):
        ag.grad(opaque)(X)
    with pytest.raises(ag.NotDifferentiableError, match="closes over"):
        ag.grad(lambda x: xp.sum(ag.vmap(closing_over, (0, None))(X, x)))(X)
    with pytest.warns(ag.JitFallbackWarning, match="closes over"):
        assert_close(ag.grad(ag.jit(closing_over))(X, X), np.sin(X))


def test_a_saved_argument_is_as_it_was():
    product = ag.custom_vjp(lambda x, c: x * c)
    product.defvjp(lambda x, c: (x * c, c), lambda c, g: (g * c, None))

    def loss(x):
        c = xp.full(4, 2.0)
        y = product(x, c)
        c[...] = 9.0
        return xp.sum(y)

    assert_close(ag.grad(loss)(X), np.full(4, 2.0))


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda _, g: g, TypeError, r"blend must return a tuple of 2.*\(left\)"),
        (lambda _, g: (g,), TypeError, "blend must return a tuple of 2"),
        (lambda _, g: (g, (g, g[:2])), ValueError, r"blend.*shape \(2,\) for argument 1 \(right\)"),
        (lambda _, g: (g, g), TypeError, r"blend returned an array for argument 1 \(right\)"),
        (lambda _, g: ((g, g), None), TypeError, r"blend.*for argument 0 \(left\)"),
    ],
)
def test_a_wrong_backward_rule_names_the_function_and_the_argument(
    maybe_jit, backward, error, message
):
    @ag.custom_vjp
    def blend(left, right):
        return left + right[0] + right[1]

    blend.defvjp(lambda *args: (blend(*args), None), backward)
    with pytest.raises(error, match=message):
        maybe_jit(ag.grad(lambda x: xp.sum(blend(x, (x, x)))))(X)


def test_other_wrong_rules():
    @ag.custom_jvp
    def double(x):
        return 2 * x

    with pytest.raises(ag.NotDifferentiableError, match=r"double\.defjvp"):
        ag.grad(double)(1.0)
    double.defjvp(lambda p, t: (2 * p[0], t[0][:2]))
    with pytest.raises(ValueError, match=r"double returned shape \(2,\)"):
        ag.jvp(double, (X,), (X,))
    double.defjvp(lambda p, t: 2 * t[0])
    with pytest.raises(TypeError, match=r"double must return \(out, tangent\)"):
        ag.jvp(double, (X,), (X,))


def test_raw_in_raw_out_and_pickling():
    assert type(sine(X)) is np.ndarray and type(sine(xp.asarray(X))) is ag.Array
    assert pickle.dumps(sine)


@ag.custom_jvp
def solve_forward_only(diagonal, b):
    return scipy.linalg.solve_banded((1, 1), _banded(diagonal), np.asarray(b))


@solve_forward_only.defjvp
def _solve_again(primals, tangents):
    x = solve_forward_only(*primals)
    return x, solve_forward_only(primals[0], tangents[1] - tangents[0] * x)


@pytest.mark.parametrize("name", compositions.FIRST_ORDER)
def test_a_forward_rule_that_gives_its_tangents_to_a_solver(name):
    check_first_order(
        name, lambda x: xp.sum(solve_forward_only(4 + x, x) ** 2), solved_reference, X
    )


def test_an_opaque_forward_rule_serves_reverse_mode_while_that_is_affordable():
    transform = ag.custom_jvp(hidden(np.fft.fft))
    transform.defjvp(lambda p, t: (transform(*p), hidden(np.fft.fft)(*t)))
    ag.check_grads(transform, (X + 1j * X**2,))
    with pytest.raises(ag.NotDifferentiableError, match="custom_vjp"):
        ag.grad(lambda x: xp.sum(xp.abs(transform(x))))(np.ones(5000))


def test_a_missing_rule_matters_only_if_a_derivative_reaches_it():
    f = ag.custom_vjp(xp.sin)
    f.defvjp(lambda x: (f(x), None), lambda _, g: 1 / 0)
    a, b = xp.asarray(X, requires_grad=True), xp.asarray(X, requires_grad=True)
    assert_close(ag.gradients(xp.sum(a * a) + xp.sum(f(b)), a), 2 * X)
    bare = ag.custom_vjp(xp.cos)
    gradient, aux = ag.grad(lambda x: (xp.sum(x * x), bare(x)), has_aux=True)(X)
    assert_close([gradient, aux], [2 * X, np.cos(X)])
    with pytest.raises(ag.NotDifferentiableError, match="defvjp"):
        ag.grad(bare)(1.0)


def test_a_rule_that_clips_serves_reverse_mode_only():
    clipped = ag.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (xp.clip(g, -1.0, 1.0),))
    assert_close(ag.grad(lambda x: xp.sum(clipped(x) ** 2))(X), np.clip(2 * X, -1, 1))
    with pytest.raises(ag.NotDifferentiableError, match="not linear"):
        ag.jvp(clipped, (X,), (X,))
