"""Reachability, sub-graphs, and the verifier that `tests/conftest.py` runs on every graph."""

import numpy as np
import pytest

import arraygrad as ag
from arraygrad._core.value import stop_gradient
from arraygrad._graph.graph import Graph, Node, Repetition, Subgraph
from arraygrad._graph.tracing import trace_values
from arraygrad._graph.verify import MalformedGraphError
from arraygrad._ops.linalg.eigen import eigh
from arraygrad._ops.trigonometric import sin
from arraygrad._transforms.loops.looping import Loop

X = np.ones(3)


def test_outputs_that_carry_a_derivative():
    graph = trace_values(lambda x, y: [x * y, stop_gradient(x) + y, x > y, x], [X, X])
    assert graph.differentiable_outputs([True, False]) == [True, False, False, True]
    assert graph.differentiable_outputs([False, True]) == [True, True, False, False]


def test_reach_goes_round_a_loop():
    shift = trace_values(lambda a, b, c, d: [sin(b), sin(c), sin(c), sin(d)], [X] * 4)
    feedback = Subgraph(shift, Repetition(0, 4, 5)).feedback
    assert [n in shift.reach([2]) for n in shift.inputs] == [False, False, True, False]
    reached = shift.reach([2], feedback=feedback)
    assert [n in reached for n in shift.inputs] == [True, True, True, False]


def looped(body, carry):
    loop = Loop(trace_values(body, [X]), Repetition(0, 1, 5))
    return trace_values(loop, [carry])


def test_nested_nodes():
    graph = looped(lambda x: [sin(x)], X)
    assert [node.name for node in graph.nested_nodes()] == ["scan", "sin", "project"]


def test_a_loop_has_to_fit_its_body():
    with pytest.raises(MalformedGraphError, match="do not fit"):
        looped(lambda x: [sin(x)], np.ones(4))
    with pytest.raises(MalformedGraphError, match="carry"):
        looped(lambda x: [x > x], X)


def test_malformed_graphs_are_refused():
    graph = trace_values(lambda a: [sin(eigh(a)[0])], [np.eye(3)])
    call, values, last = graph.nodes
    narrow = Node(sin, last.operands, {}, last.shape, np.dtype("f"), ag.device("cpu"))
    for nodes, problem in [
        ([call, last, values], "not defined before"),
        ([call, values, last, last], "defined twice"),
        ([call, values], "not in the graph"),
        ([call, last.with_operands((call,))], "one result with several"),
        ([call, values, narrow], "should be float64"),
    ]:
        with pytest.raises(MalformedGraphError, match=problem):
            Graph(graph.inputs, nodes, graph.outputs)
