import contextlib

import array_api_strict
import numpy as np
import pytest
from scipy import stats

import arraygrad as ag
from tests.libraries.catalogue import DIFFERENTIABLE, REFUSED, check_derivatives
from tests.libraries.inputs import X0

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")

NUMPY = ag.namespace(np)
#: These ask whether their array is lazy, and branch on values unless it says so.
LAZY = ["stats.skew_unbiased_axis", "stats.pearsonr", "spatial.apply", "cluster.whiten"]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_call_differentiates(name):
    check_derivatives(DIFFERENTIABLE[name], NUMPY)


@pytest.mark.parametrize("name", REFUSED)
def test_call_that_leaves_is_right_or_raises(name):
    with contextlib.suppress(ag.GradientLostError, ag.NotDifferentiableError):
        check_derivatives(REFUSED[name], NUMPY)


@pytest.mark.parametrize("name", list(DIFFERENTIABLE)[::12])
def test_call_differentiates_on_another_back_end(name):
    check_derivatives(DIFFERENTIABLE[name], ag.namespace(array_api_strict))


@pytest.mark.parametrize("name", LAZY)
def test_lazy_paths_compile_and_batch(name):
    check_derivatives(DIFFERENTIABLE[name], NUMPY, lambda f: ag.jit(f, strict=True))
    check_derivatives(
        DIFFERENTIABLE[name], NUMPY, lambda f: lambda x: ag.vmap(f)(NUMPY.stack([x * x, x]))[1]
    )


def test_compiled_code_checks_its_input_as_scipy_does():
    compiled = ag.jit(lambda x: stats.skew(x, nan_policy="raise"), strict=True)
    assert compiled(X0) == pytest.approx(stats.skew(X0))
    with pytest.raises(ValueError, match="nan"):
        compiled(X0 * np.nan)
