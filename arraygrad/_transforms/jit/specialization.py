"""What one trace of a function found out."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from arraygrad._follow.guards import Guards
from arraygrad._graph.graph import Graph
from arraygrad._transforms.jit.frozen import Contents
from arraygrad._transforms.jit.paths import Condition
from arraygrad._transforms.jit.results import Recipe, Store
from arraygrad._transforms.jit.written import Write
from arraygrad._transforms.points.compiled import TieCheck


@dataclass
class Specialization:
    """Everything that a trace found out. Sources are the arguments, then the captured arrays.

    The graph's outputs are those of the results, then the new contents of written sources, and
    last the count of ties and the answers to conditions, each if there is any.
    """

    graph: Graph
    #: They find the captured arrays, and then the owners of `stores`.
    guards: Guards
    #: What they found during the trace. The first call takes it.
    found: list[Any]
    result: Recipe
    stores: list[Store]
    writes: list[Write]
    conditions: list[Condition]
    #: The sources whose contents the trace depends on.
    frozen: dict[int, Contents] = field(default_factory=dict)
    reusable: bool = True
    #: The places with numbers that the function advanced and used, with their names.
    counters: dict[Hashable, str] = field(default_factory=dict)
    #: Whether it changed Python state that it had read, so that its next call may differ.
    alters_state: bool = False
    ties: TieCheck | None = None
    #: The sites at which it is more general than the traced call needed.
    liberties: Sequence[Hashable] = ()
