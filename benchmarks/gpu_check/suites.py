"""The project's own tests, as calls that run on whichever CuPy is imported."""

import functools
import warnings

import numpy as np

import arraygrad as ag
from benchmarks.irregular_workloads import IRREGULAR_WORKLOADS
from benchmarks.loop_workloads import LOOP_WORKLOADS
from benchmarks.workloads import WORKLOADS
from tests.compiler.cuda import primitives, properties
from tests.cupy_code.checks import check_program
from tests.cupy_code.programs import PROGRAMS
from tests.ops import checks, test_hard_gradients, test_table
from tests.ops.table import all_ops
from tests.support import assert_close

_FLOATS = ("float32", "float64")
_FURTHER = LOOP_WORKLOADS | IRREGULAR_WORKLOADS


def _operation(cupy, op, call):
    test_table.everything(checks.Case(op, call, ag.namespace(cupy)))


def _hard_gradient(cupy, name, way):
    test_hard_gradients.test_hard_gradient(name, "cupy", way)


def _operations():
    """The first call of every entry comes before the second call of any."""
    ops = [op for op in all_ops() if "cupy" not in (op.unsupported or {})]
    calls = [(k, op, call) for op in ops for k, call in enumerate(op.calls)]
    for k, op, call in sorted(calls, key=lambda each: each[0]):
        yield f"{op.name}, call {k}", functools.partial(_operation, op=op, call=call)


def _calls(check, *arguments):
    return [
        (f"{check.__name__.strip('_')}{args}", lambda cupy, args=args: check(cupy, *args))
        for args in (a if isinstance(a, tuple) else (a,) for a in arguments)
    ]


def _properties():
    vectors = (*properties.BOUNDARIES, 1_000_003)
    matrices = (*properties.MATRICES, (100_000, 6), (6, 100_000), (1000, 1000))
    rows = (*properties.ROWS, (20_000, 64), (3000, 1024), (100, 20_000), (6, 50_000))
    return [
        *_calls(properties.check_workload, *WORKLOADS),
        *_calls(primitives.check_dtype, *primitives.DTYPES),
        *_calls(properties.check_long_single_precision_sums, 5_000_000),
        *_calls(properties.check_ties_survive_recomputation, 1_000_000),
        *_calls(properties.check_same_bits_on_every_run, ((2000, 3000),)),
        *_calls(properties.check_eager_rules, *_FLOATS),
        *_calls(properties.check_vector, *((n, t) for n in vectors for t in _FLOATS)),
        *_calls(properties.check_matrix, *((s, t) for s in matrices for t in _FLOATS)),
        *_calls(properties.check_rows, *((s, t) for s in rows for t in _FLOATS)),
        *_calls(properties.check_random_values, *range(60)),
        *_calls(properties.check_random_gradients, *range(1000, 1030)),
        *_calls(properties.check_random_program, *range(40)),
    ]


def _program(cupy, name):
    check_program(cupy, PROGRAMS[name])


def _against_the_cpu(cupy, name):
    loss, make_inputs = _FURTHER[name]
    inputs = make_inputs(np.random.default_rng(0))
    expected, found = (
        ag.jit(ag.value_and_grad(functools.partial(loss, ag.namespace(library))))(
            *map(library.asarray, inputs)
        )
        for library in (np, cupy)
    )
    for ours, reference in zip(found, expected):
        assert_close(ours.get(), reference, 1e-6, 1e-8 * np.abs(reference).max())


@functools.cache
def suites():
    """For each suite, its cases as a label and a function of the ``cupy`` module."""
    hard = [(name, way) for way in ("eager", "compiled") for name in test_hard_gradients.CASES]
    return {
        "operation table": list(_operations()),
        "hard gradients": _calls(_hard_gradient, *hard),
        "property tests": _properties(),
        "plain CuPy programs": _calls(_program, *PROGRAMS),
        "loops and irregular work": _calls(_against_the_cpu, *_FURTHER),
    }


def run_case(suite, number):
    import cupy

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        suites()[suite][number][1](cupy)
    cupy.cuda.runtime.deviceSynchronize()  # A fault in a kernel shows only at the next wait.
    return True
