"""The generated code on other processors, among threads, and at the edges of memory."""

import ctypes
import mmap
import os
import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import pytest

import arraygrad as ag
from arraygrad._compiler.targets.llvm import launches, machine, runtime
from tests.compiler.expression_graphs import assert_same, make_function, make_inputs, make_loss
from tests.compiler.tools import for_each_thread_count

xp = ag.namespace(np)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def reductions(x):
    y = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return xp.sum(y), xp.sum(y, axis=0), xp.sum(y, axis=1)


@pytest.fixture
def matrix():
    return np.random.default_rng(0).normal(size=(700, 333))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86-64 host")
@pytest.mark.parametrize("features", ["+sse2", "+avx2,+fma"])
def test_older_instruction_sets(features, monkeypatch):
    host = machine.host()
    if not set(features.split(",")) <= set(host.features.split(",")):
        pytest.skip(f"this processor lacks {features}")
    monkeypatch.setattr(machine, "host", lambda: host._replace(name="x86-64", features=features))
    for seed in range(2000, 2010):
        inputs, f = make_inputs(seed, large=seed % 2 == 0), make_function(xp, seed)
        assert_same(ag.jit(f, strict=True)(*inputs), f(*inputs))


@pytest.mark.parametrize(
    ("triple", "name"),
    [("aarch64-unknown-linux-gnu", "neoverse-n1"), ("arm64-apple-darwin", "apple-m1")],
)
def test_compiles_for_aarch64(monkeypatch, triple, name):
    arm = machine.Processor(triple, name, "+neon")
    monkeypatch.setattr(machine, "host", lambda: arm)
    texts = [runtime.driver_text(arm.triple)]
    for seed in range(3):
        explanation = ag.explain(ag.grad(make_loss(xp, seed)), *make_inputs(seed, large=True))
        texts += [kernel.source for kernel in explanation.kernels]
    context = llvm.create_context()
    modules = [machine.optimized(text, arm, context) for text in texts]
    assembly = "".join(arm.target_machine().emit_assembly(module) for module in modules)
    for module in modules:
        module.close()
    assert ".2d" in assembly


def between_forbidden_pages(array, at_end):
    """A copy of `array` that touches a page which it would be fatal to read."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in 0, page + size:
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
        )
    start = page + (size - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("seed", range(3000, 3016))
def test_kernels_stay_inside_their_arrays(seed):
    inputs = make_inputs(seed, special=False, large=seed % 4 == 0)
    gradient = ag.grad(make_loss(xp, seed), argnums=(0, 1, 2))
    compiled = ag.jit(gradient, strict=True)
    for at_end in False, True:
        fenced = [between_forbidden_pages(array, at_end) for array in inputs]
        assert_same(compiled(*fenced), gradient(*inputs), 1e-7)


def test_same_bits_for_any_number_of_threads(matrix):
    compiled, eager = ag.jit(reductions, strict=True), ag.grad(lambda x: reductions(x)[0])
    assert len(for_each_thread_count(lambda: [*compiled(matrix), eager(np.tile(matrix, 2))])) == 1
    assert any(thread.name == "arraygrad-1" for thread in threading.enumerate())


@pytest.mark.parametrize("shape", [(70_001,), (700, 333), (9, 40, 333)])
def test_chunks_too_long_for_one_tile(shape, monkeypatch):
    monkeypatch.setattr(launches, "_TILE_WORK", 20_000)
    x = np.random.default_rng(0).normal(size=shape)
    for f in xp.sin, xp.sum, xp.max, lambda x: xp.sum(x * x, axis=0), lambda x: xp.sum(x, axis=-1):
        assert_same([ag.jit(f, strict=True)(x)], [f(x)])


@pytest.mark.parametrize("shape", [(70_003,), (301, 258), (5, 40, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stores_that_go_past_the_caches(shape, dtype, monkeypatch):
    def f(x):
        return x * 3, xp.concat([x[..., 2:] + x[..., :1], -x[..., :2], x, x], axis=-1), x[1:] - x[0]

    monkeypatch.setattr(launches, "_STREAMED_BYTES", 1 << 17)
    x = np.random.default_rng(0).normal(size=shape).astype(dtype)
    assert_same(ag.jit(f, strict=True)(x), f(x))


def test_calls_from_several_threads_keep_their_own_results(matrix):
    compiled = ag.jit(reductions, strict=True)
    inputs = [matrix * (1 + k / 8) for k in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled, inputs))
    for x, found in zip(inputs, results):
        assert_same(found, reductions(x))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_compiled_functions_work_after_fork(matrix):
    compiled = ag.jit(reductions, strict=True)
    expected = compiled(matrix)[0]
    if (child := os.fork()) == 0:
        status = 1
        try:
            same = compiled(matrix)[0] == expected
            status = int(
                not (same and ag.jit(lambda x: xp.sum(x * 0 + 2))(matrix) == 2 * matrix.size)
            )
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_the_native_call_releases_the_gil():
    assert not runtime.runtime().run._flags_ & ctypes._FUNCFLAG_PYTHONAPI
