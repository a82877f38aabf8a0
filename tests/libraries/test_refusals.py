"""Libraries that drop a tracked value, with or without telling."""

import os
import subprocess
import sys

import joblib
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
import sklearn
from sklearn import linear_model, model_selection, preprocessing

import arraygrad as ag
from tests.libraries.inputs import X0, mat, target
from tests.support import assert_close, numerical_jacobian

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
xp = ag.namespace(np)


@pytest.fixture
def dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


def searched(x, **options):
    model = linear_model.Ridge(solver="svd")
    search = model_selection.GridSearchCV(model, {"alpha": [9.0, 0.1]}, cv=2, **options)
    return xp.sum(search.fit(mat(xp, x), target(xp, x)).predict(mat(xp, x)))


def assert_right(f):
    assert_close(ag.grad(f)(X0), numerical_jacobian(lambda x: float(f(xp.asarray(x))), X0), 1e-5)


def test_a_grid_search_is_followed(dispatch):
    assert_right(searched)


def test_a_grid_search_in_threads_cannot_swallow_the_error(dispatch):
    with joblib.parallel_config("threading"), pytest.raises(ag.GradientLostError, match="float"):
        ag.grad(lambda x: searched(x, n_jobs=2))(X0)


def test_a_failure_to_pickle_for_a_worker_surfaces():
    def f(x):
        try:
            joblib.hash(x)
        except Exception:
            return xp.sum(ag.stop_gradient(x))

    with pytest.raises(ag.GradientLostError, match="pickling"):
        ag.grad(f)(X0)


def test_on_the_imperative_tape_a_swallowed_error_stops_one_backward_pass(dispatch):
    x = xp.asarray(X0, copy=True, requires_grad=True)
    with pytest.raises(ag.GradientLostError, match="swallowed"):
        searched(x).backward()
    xp.sum(x).backward()
    assert_close(x.grad, np.ones(24))


def test_an_error_that_reached_the_user_does_not_come_back():
    x = xp.asarray(X0, copy=True, requires_grad=True)
    with pytest.raises(ag.GradientLostError, match=r"ag\.follow"):
        scipy.linalg.det(mat(xp, x[:9], 3))
    xp.sum(x).backward()
    assert_close(x.grad, np.ones(24))


def test_a_library_may_read_a_tracked_value_with_item(dispatch):
    def f(x):
        model, score = linear_model.Ridge(solver="svd"), lambda m, a, b: xp.sum(m.predict(a) - b)
        return model_selection.cross_val_score(model, mat(xp, x), x[:8], cv=2, scoring=score).sum()

    assert_right(f)


def test_scikit_learn_needs_no_setting():
    assert_right(lambda x: (preprocessing.scale(mat(xp, x)) ** 3).sum())


_WITHOUT_THE_SWITCH = """
import numpy as np, scipy.special, arraygrad as ag
print(ag.grad(lambda x: scipy.special.erf(x) + scipy.special.digamma(x))(1.0))
print(ag.grad(scipy.special.logsumexp)(np.ones(2))[0])
"""


def test_scipy_needs_no_setting():
    environment = {key: value for key, value in os.environ.items() if key != "SCIPY_ARRAY_API"}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = [sys.executable, "-c", _WITHOUT_THE_SWITCH]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    expected = [2 / np.sqrt(np.pi) / np.e + np.pi**2 / 6, 0.5]
    assert_close(list(map(float, done.stdout.split())), expected)


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_the_matmul_operator_takes_sparse_matrices(kind, maybe_jit):
    dense = np.array([[0.0, 2.0, 0.0], [3.0, 0.0, 4.0]])
    a = kind(dense)
    assert_close(maybe_jit(ag.jacobian(lambda x: a @ x))(X0[:3]), dense)
    assert_close(maybe_jit(ag.jacobian(lambda x: x @ a))(X0[:2]), dense.T)
    assert_close(xp.ones((4, 2)) @ a, np.ones((4, 2)) @ dense)
    assert_close(a @ xp.ones(3), dense.sum(1))
