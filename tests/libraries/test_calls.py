import contextlib
import pathlib

import array_api_strict
import numpy as np
import pytest

import arraygrad as ag
from tests.libraries.catalogue import DIFFERENTIABLE, REFUSED, check_derivatives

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


def test_an_option_that_lazy_arrays_lack_makes_jit_run_eagerly():
    with pytest.warns(ag.JitFallbackWarning, match="nan_policy"):
        check_derivatives(DIFFERENTIABLE["stats.skew_omit_nan"], NUMPY, ag.jit)


def test_the_table_in_the_docs_lists_every_call():
    page = (pathlib.Path(__file__).parents[2] / "docs" / "scipy-table.md").read_text()
    assert [n for n in DIFFERENTIABLE | REFUSED if f"`{n.partition('.')[2]}`" not in page] == []
