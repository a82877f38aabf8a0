"""Every fusable primitive in every dtype: NVRTC compiles it, and it computes what NumPy does."""

import pytest

from arraygrad._compiler.executors import describe
from arraygrad._compiler.fusion.expressions import BASIC, FUNCTIONS
from arraygrad._compiler.fusion.ir import Kernel
from arraygrad._compiler.fusion.planning import fuse
from arraygrad._graph.tracing import trace_values
from tests.compiler.cuda import primitives
from tests.compiler.cuda.tools import compile_all_with_nvrtc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def graphs(dtype):
    yield trace_values(primitives.elementwise(dtype), primitives.awkward_pairs(dtype))
    yield trace_values(primitives.reductions, [primitives.matrix(dtype)])


@pytest.mark.parametrize("dtype", primitives.DTYPES, ids=str)
def test_nvrtc_compiles_them(dtype):
    descriptions = [describe(graph, "cuda") for graph in graphs(dtype)]
    compile_all_with_nvrtc(text for each in descriptions for text in each.sources.values())


@pytest.mark.parametrize("dtype", primitives.DTYPES, ids=str)
def test_they_match_numpy(cupy, dtype):
    primitives.check_dtype(cupy, dtype)


def test_these_tests_reach_every_operation_of_the_emitter():
    plans = [fuse(graph) for dtype in primitives.DTYPES for graph in graphs(dtype)]
    kernels = [step for plan in plans for step in plan.steps if isinstance(step, Kernel)]
    seen = {step.op for kernel in kernels for stage in kernel.stages for step in stage.body}
    assert seen >= BASIC | FUNCTIONS | {"cast", "reduce"}
