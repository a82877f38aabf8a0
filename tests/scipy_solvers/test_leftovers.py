"""What a solver's function stores has its true numbers, and never a derivative of zero."""

import dataclasses

import numpy as np
import pytest
from scipy import integrate, optimize

import arraygrad as ag
from tests.support import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::arraygrad.JitFallbackWarning")
X = np.array([0.7, 1.3])


@dataclasses.dataclass
class State:
    level: np.ndarray


class Reactor:
    def __init__(self):
        self.log, self.scratch = [], np.ones(3)

    def balance(self, z, x):
        self.heat = 2 * z[0] * x[1]
        self.state = State(z * x[0])
        self.scratch[1:] = z[0] * x
        self.log.append((z[0], z * x))
        return z**3 + z * self.scratch[0] + self.scratch[2] - x[0]


READINGS = {
    "attribute": lambda reactor: reactor.heat,
    "dataclass": lambda reactor: reactor.state.level[0],
    "scratch": lambda reactor: reactor.scratch.sum(),
    "number in a log": lambda reactor: reactor.log[-1][0],
    "array in a log": lambda reactor: reactor.log[-1][1][1],
}


def solved(x, read, reactor=None, *, again=False):
    reactor = reactor or Reactor()
    z = optimize.fsolve(reactor.balance, [1.0], (x,), xtol=1e-13)
    if again:
        reactor.balance(z, x)
    return z[0] + read(reactor)


def differences(f):
    return [(f(X + h) - f(X - h)) / 2e-5 for h in 1e-5 * np.eye(2)]


@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
@pytest.mark.parametrize("outer", [lambda f: f, ag.jit], ids=["eager", "jit"])
def test_a_stored_value_is_true_and_refuses_a_derivative(read, outer):
    assert_close(outer(lambda x: solved(x, read))(X), solved(X, read))
    with pytest.raises(ag.NotDifferentiableError, match="again on the solution"):
        outer(ag.grad(lambda x: solved(x, read)))(X)
    assert np.isnan(outer(ag.jacobian(lambda x: solved(x, read), mode="forward"))(X)).all()


@pytest.mark.parametrize("read", READINGS.values(), ids=READINGS)
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_calling_the_function_again_gives_the_derivative(read, mode):
    def f(x):
        reactor = Reactor()
        return solved(x, read, reactor, again=True) * solved(2 * x, read, reactor, again=True)

    assert_close(ag.jacobian(f, mode=mode)(X), differences(f), 1e-6)


def test_what_was_stored_is_plain_afterwards():
    reactor, twin = Reactor(), Reactor()
    ag.grad(lambda x: solved(x, lambda _: 0.0, reactor))(X)
    solved(X, lambda _: 0.0, twin)
    assert isinstance(reactor.heat, float) and type(reactor.log[0][1]) is np.ndarray
    assert_close([reactor.heat, *reactor.scratch], [twin.heat, *twin.scratch])
    assert_close([entry[1] for entry in reactor.log], [entry[1] for entry in twin.log])


def test_a_stored_value_is_unavailable_under_vmap():
    def f(x, reads):
        def residual(z):
            residual.last = z
            return z**3 + z - x[0]

        return optimize.brentq(residual, 0, 2) + (residual.last if reads else 0)

    assert_close(ag.vmap(f, (0, None))(X[None], False), [f(X, False)])
    with pytest.raises(RuntimeError, match="not available under vmap"):
        ag.vmap(f, (0, None))(X[None], True)


def test_a_buffer_for_the_result_still_compiles():
    def f(x):
        rates = np.zeros(1)

        def field(y, t):
            rates[:] = -x[0] * y
            return rates

        return integrate.odeint(field, x[1:], [0, 1], rtol=1e-11, atol=1e-12)[1, 0]

    assert_close(ag.jit(ag.grad(f), strict=True)(X), differences(f), 1e-5)
