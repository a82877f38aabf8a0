"""The adapter for namespaces that have no code of their own here."""

import copy
import math
import pickle
import subprocess
import sys
from types import SimpleNamespace

import marray
import numpy as np
import pytest

import arraygrad as ag
from tests.devices.namespaces import frozen_namespace
from tests.devices.plans import entries, is_standard
from tests.ops import checks
from tests.support import assert_close

NAMESPACES = {"marray": marray.masked_namespace(np), "frozen": frozen_namespace()}


@pytest.fixture(params=NAMESPACES)
def raw(request):
    return NAMESPACES[request.param]


@entries("marray", is_standard)
def test_the_table(raw, op):
    case = checks.Case(op, op.calls[0], ag.namespace(raw))
    checks.check_value(case)
    checks.check_derivatives(case, order=1)


def test_raw_in_raw_out(raw, maybe_jit):
    xp, x = ag.namespace(raw), raw.asarray([1.0, 2.0])
    gradient = maybe_jit(ag.grad(lambda x: xp.sum(xp.sin(x) * x[::-1])))(x)
    assert type(gradient) is type(x)
    assert_close(xp.asarray(gradient), [2 * np.cos(1) + np.sin(2), np.cos(2) + np.sin(1)])


def test_writes_show_through_views(raw, maybe_jit):
    def program(xp, x):
        a = x * 1.0
        row = a[1]
        a[:, ::-2] = x[:, :2] ** 2
        row[xp.asarray([0, 0])] = x[0, 1:]
        a[None, 0, 1] += row[0]
        return a

    xp, x = ag.namespace(raw), np.arange(1.0, 7.0).reshape(2, 3)
    assert_close(maybe_jit(lambda x: program(xp, x))(xp.asarray(x)), program(np, x))
    gradient = maybe_jit(ag.grad(lambda x: xp.sum(program(xp, x))))(xp.asarray(x))
    assert_close(gradient, [[2, 5, 2], [8, 1, 0]])


def test_the_namespace_is_cached_hashable_and_picklable(raw):
    xp = ag.namespace(raw)
    assert {xp: 1}[ag.namespace(raw)]
    assert pickle.loads(pickle.dumps(xp)) is copy.deepcopy(xp) is xp
    assert xp.ones(1).__array_namespace__() is xp
    assert ag.device(xp.ones(1).device.name) is xp.ones(1).device


def test_pickles_in_another_process():
    script = """if True:
        import pickle, sys
        importable, nameless = pickle.load(sys.stdin.buffer)
        print(pickle.loads(importable).ones(2))
        try:
            pickle.loads(nameless)
        except pickle.UnpicklingError as error:
            print(error)
    """
    pickles = pickle.dumps([pickle.dumps(ag.namespace(raw)) for raw in NAMESPACES.values()])
    run = subprocess.run([sys.executable, "-c", script], input=pickles, capture_output=True)
    assert run.stdout.startswith(b"[1. 1.]\n"), run.stderr
    assert b"call ag.namespace in each process" in run.stdout


def test_two_namespaces_with_one_name_stay_apart():
    first, second = (ag.namespace(frozen_namespace()) for _ in range(2))
    assert first is not second
    with pytest.raises(ValueError, match="two devices"):
        first.ones(1) + second.ones(1)


def test_a_namespace_whose_arrays_are_numpys():
    assert ag.namespace(SimpleNamespace(**vars(np) | {"__name__": "mine"})) is ag.namespace(np)


def test_masked_entries_are_refused():
    raw = NAMESPACES["marray"]
    with pytest.raises(TypeError, match="masked entries"):
        ag.namespace(raw).sum(raw.asarray([1.0, 2.0], mask=[False, True]))


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (math, "math is not an array API namespace: it lacks asarray, zeros"),
        (np.linalg, "numpy.linalg is not an array API namespace"),
        ("numpy", "the string 'numpy' is not.*Import the module"),
        (np.ones(2), r"pass x.__array_namespace__\(\)"),
        (None, "lacks asarray"),
    ],
)
def test_what_is_no_namespace(thing, message):
    with pytest.raises(TypeError, match=message):
        ag.namespace(thing)
