"""What a release has pickled loads and works in every later one. write.py made the files."""

import gzip
import importlib
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import optree
import pytest
from numpy.testing import assert_array_equal

import arraygrad as ag
from arraygrad._old_names import MOVED
from tests.stored.uses import X, draws, public_names
from tests.support import assert_close

HERE = Path(__file__).parent


def entries(group):
    """``(release, name, pickle, expected)``"""
    found = [
        (path.parent.name, name, *entry)
        for path in sorted(HERE.glob(f"*/{group}.pickle.gz"))
        for name, entry in pickle.loads(gzip.decompress(path.read_bytes())).items()
    ]
    assert found
    return found


def each_stored(group):
    cases = [pytest.param(*entry[1:], id=" ".join(entry[:2])) for entry in entries(group)]
    return pytest.mark.parametrize(("name", "stored", "expected"), cases)


@each_stored("arrays")
def test_arrays(name, stored, expected):
    x, (values, device, requires_grad) = pickle.loads(stored), expected
    assert (type(x), x.device.name, x.requires_grad) == (ag.Array, device, requires_grad)
    assert_array_equal(np.asarray(x.detach().to_device("cpu")), values, strict=True)
    if requires_grad:
        (x * x).sum().backward()
        assert_close(x.grad.to_device("cpu"), 2 * values)
    else:
        x[...] = True
        assert bool((x == x.__array_namespace__().ones_like(x)).all())


@each_stored("places")
def test_namespaces_and_devices(name, stored, expected):
    xp, device, zeros, info = pickle.loads(stored)
    assert xp is ag.namespace(importlib.import_module(name))
    assert device is ag.device(expected) is zeros(2).device is info.default_device()


@each_stored("generators")
def test_generators_go_on_with_the_same_draws(name, stored, expected):
    rng = pickle.loads(stored)
    for found, wanted in zip(draws(rng), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)
    assert rng.random(1).__array_namespace__() is ag.namespace(importlib.import_module(name))


def test_every_public_function_and_class():
    present, xp = public_names(), ag.namespace(np)
    loaded = {name: pickle.loads(stored) for _, name, stored, _ in entries("public")}
    # These come with a copy of the object that they are bound to.
    assert_close(loaded.pop("xp.fft.fftfreq")(4), np.fft.fftfreq(4))
    assert_close(loaded.pop("xp.fft.rfftfreq")(4), np.fft.rfftfreq(4))
    drawn = loaded.pop("xp.random.default_rng")(1).random(2)
    assert_close(drawn, xp.random.default_rng(1).random(2))
    assert [name for name, thing in loaded.items() if thing != present[name]] == []


@each_stored("results")
def test_named_results(name, stored, expected):
    result = pickle.loads(stored)
    for field, values in expected.items():
        assert_array_equal(np.asarray(getattr(result, field)), values, strict=True)


@each_stored("errors")
def test_errors_and_warnings(name, stored, expected):
    error = pickle.loads(stored)
    assert (type(error), str(error)) == (public_names()[name], "a message")


@each_stored("transformed")
def test_transformed_functions(name, stored, expected):
    leaves = optree.tree_leaves(pickle.loads(stored)(X.copy()))
    for found, wanted in zip(leaves, expected, strict=True):
        assert_close(found, wanted)


@each_stored("lazy")
def test_lazy_arrays(name, stored, expected):
    values, dask_version = expected
    try:
        found = pickle.loads(stored).to_device("cpu")
    except Exception:
        # Dask promises nothing across its versions. The next test holds for all of them.
        if dask.__version__ == dask_version:
            raise
    else:
        assert_close(found, values)


@each_stored("tasks")
def test_tasks_of_lazy_arrays(name, stored, expected):
    function, arguments = pickle.loads(stored)
    found = optree.tree_leaves(function(*arguments))
    for part, wanted in zip(found, optree.tree_leaves(expected), strict=True):
        assert_close(part, wanted)


def test_primitives_keep_their_names():
    for _, name, stored, _ in entries("primitives"):
        assert pickle.loads(stored).name == name


def test_every_moved_name_is_in_a_stored_task_or_error():
    stored = [entry[2] for group in ("tasks", "errors") for entry in entries(group)]
    for module, names in MOVED.items():
        for name in names:
            assert any(module.encode() in s and name.encode() in s for s in stored), name


def test_stand_ins_answer_only_for_moved_names():
    stand_in = sys.modules["arraygrad._devices.dask_blocks"]
    assert not hasattr(stand_in, "on_blocks")
    assert [name for name, _ in inspect.getmembers(stand_in) if not name.startswith("__")] == []


def test_a_pickle_with_an_old_name_can_be_what_imports_arraygrad():
    program = """
import pickle, sys
print(pickle.load(sys.stdin.buffer).__name__, "dask" in sys.modules)
"""
    stored = next(e[2] for e in entries("public") if e[1].endswith("DegenerateSpectrumWarning"))
    printed = subprocess.check_output(
        [sys.executable, "-c", program], input=stored, cwd=HERE.parents[1]
    )
    assert printed.split() == [b"DegenerateSpectrumWarning", b"False"]


_DUMP_LATE_PRIMITIVES = """
import importlib, pickle, pkgutil, sys
import arraygrad._scipy, arraygrad._special
from arraygrad._core.value import PRIMITIVES

early = set(PRIMITIVES)
for package in arraygrad._scipy, arraygrad._special:
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
pickle.dump([PRIMITIVES[name] for name in PRIMITIVES if name not in early], sys.stdout.buffer)
"""


def test_primitives_that_load_on_first_use_unpickle_in_a_new_process():
    stored = subprocess.check_output([sys.executable, "-c", _DUMP_LATE_PRIMITIVES])
    load = "import pickle, sys; print(*pickle.load(sys.stdin.buffer))"
    names = subprocess.check_output([sys.executable, "-c", load], input=stored).split()
    assert {b"special.owens_t", b"recursive_filter"} <= set(names)
