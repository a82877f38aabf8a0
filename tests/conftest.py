import importlib

import pytest

import arraygrad as ag
from arraygrad._graph.graph import Graph
from arraygrad._graph.verify import verify


@pytest.fixture(autouse=True, scope="session")
def _verified_graphs():
    """Each graph that tracing or a pass makes is verified; the types too, if it is short."""
    make = Graph.__init__

    def make_and_verify(graph, *parts):
        make(graph, *parts)
        verify(graph, types=len(graph.nodes) <= 100)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Graph, "__init__", make_and_verify)
        yield


@pytest.fixture(params=["numpy", "jax.numpy", "array_api_strict"])
def xp(request):
    """The namespace of each back end in turn."""
    return ag.namespace(importlib.import_module(request.param))


@pytest.fixture(params=["eager", "jit"])
def maybe_jit(request):
    """Leaves a function as it is, then compiles it."""
    return (lambda f: f) if request.param == "eager" else lambda f: ag.jit(f, strict=True)
