"""The programs by kind, and the libraries that run each kind."""

from typing import NamedTuple

import numpy as np

from benchmarks.gradbench import GRADBENCH
from benchmarks.irregular_workloads import IRREGULAR_WORKLOADS
from benchmarks.loop_workloads import LOOP_WORKLOADS
from benchmarks.more_workloads import MORE_WORKLOADS
from benchmarks.npbench import NPBENCH
from benchmarks.workloads import WORKLOADS, Task, Workload

SMALL, FUSED, BLAS = list(WORKLOADS)[:3], list(WORKLOADS)[3:9], list(WORKLOADS)[9:]
#: The cost of a call that has next to nothing to compute.
TINY = Workload(lambda xp, x: xp.sum(x * x), lambda r: (r.random(4),))

_EAGER = ("eager", "PyTorch", "autograd")
_COMPILED = ("jit", "jax.jit")


class Kind(NamedTuple):
    title: str
    programs: dict[str, Workload | Task]
    libraries: tuple[str, ...]


def _picked(names):
    return {name: WORKLOADS[name] for name in names}


# torch.compile needs minutes for a long loop, and autograd lacks much that the later kinds use.
KINDS = {
    "small": Kind("Many operations on tiny arrays", _picked(SMALL), (*_EAGER, *_COMPILED)),
    "fused": Kind(
        "Stencils, pairwise sums, elementwise work",
        _picked(FUSED) | MORE_WORKLOADS,
        (*_EAGER, *_COMPILED, "torch.compile"),
    ),
    "blas": Kind("Large matrices", _picked(BLAS), (*_EAGER, *_COMPILED, "torch.compile")),
    "irregular": Kind(
        "Index arrays, complex numbers, small matrices",
        IRREGULAR_WORKLOADS,
        ("eager", "PyTorch", *_COMPILED, "torch.compile"),
    ),
    "loops": Kind("Long loops of small steps", LOOP_WORKLOADS, _COMPILED),
    "npbench": Kind("NPBench's kernels without loops", NPBENCH, _COMPILED),
    "gradbench": Kind("GradBench's evals", GRADBENCH, _COMPILED),
    "call": Kind("One tiny call", {"tiny": TINY}, (*_EAGER, *_COMPILED)),
}
PROGRAMS = {name: program for kind in KINDS.values() for name, program in kind.programs.items()}
assert len(PROGRAMS) == sum(len(kind.programs) for kind in KINDS.values()), "a name is used twice"


def inputs_of(name):
    return PROGRAMS[name].inputs(np.random.default_rng(0))
