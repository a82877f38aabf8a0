"""Native code among signals and forks, when it is evicted, and where a process cannot have it."""

import ctypes
import gc
import os
import subprocess
import sys
import textwrap
import tracemalloc
import weakref
from collections import deque
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

import arraygrad as ag
from arraygrad._compiler.no_machine_code import NoMachineCodeError
from arraygrad._compiler.targets.llvm import machine, workspace

xp = ag.namespace(np)
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def output_of(program):
    source = "import os, signal, sys, threading, time\nimport numpy as np, arraygrad as ag\n"
    done = subprocess.run(
        [sys.executable, "-c", source + textwrap.dedent(program)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@needs_posix
def test_ctrl_c_stops_a_kernel_of_any_shape():
    # Each of these calls would take hours.
    assert output_of("""
        def running():
            frames = sys._current_frames()
            del frames[threading.main_thread().ident]
            return any(frame.f_code.co_name == "step" for frame in frames.values())

        def press():
            while not running():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        def interrupted(f, *args):
            threading.Thread(target=press, daemon=True).start()
            try:
                ag.jit(f, strict=True)(*args)
            except KeyboardInterrupt:
                return ag.jit(lambda x: np.sum(x + x))(np.ones(x.size)) == 2 * x.size

        signal.signal(signal.SIGINT, signal.default_int_handler)
        ag.set_num_threads(2)
        x = np.linspace(0, 1, 4_000_000)
        for axis in None, 0, 1:
            print(interrupted(lambda x: np.sum(np.sin(x[:, None] * x), axis=axis), x))
            while running():
                time.sleep(0.01)
        rows = np.ones((5, 1, 1))
        print(interrupted(lambda a, x: np.sum(np.sin(a * x[:, None] + x), axis=(1, 2)), rows, x))
    """) == ["True"] * 4  # fmt: skip


@needs_posix
def test_a_signal_whose_handler_returns_leaves_the_result_right():
    assert output_of("""
        x = np.linspace(0, 1, 3000)
        expected = np.sum(np.sin(x[:, None] * x))
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        print(np.isclose(ag.jit(lambda x: np.sum(np.sin(x[:, None] * x)))(x), expected))
        signal.setitimer(signal.ITIMER_REAL, 0)
    """) == ["True"]  # fmt: skip


@needs_posix
def test_a_child_forked_while_a_thread_compiles_runs_and_frees_kernels():
    failures, forks = output_of("""
        from arraygrad._compiler.targets.llvm import machine
        from arraygrad._compiler.targets.llvm.target import compile_graph
        from arraygrad._core.value import PRIMITIVES
        from arraygrad._graph.tracing import trace_values

        def use_kernel(size):
            x = np.ones(size)
            graph = trace_values(lambda x: [PRIMITIVES["add"](x, x)], [x])
            return (compile_graph(graph)(x)[0] == 2).all()

        def pause(frame, event, arg):  # Once in each function that holds or takes a lock.
            code = frame.f_code
            watched = code.co_filename.endswith(("runtime.py", "machine.py", "ffi.py"))
            frees = code.co_name == "__enter__" and sys._getframe(3).f_code.co_qualname
            place = code, frees == "ExecutionEngine._dispose"
            if event == "return" and watched and place not in seen:
                seen.add(place)
                forked.clear()
                paused.release()
                forked.wait(0.05)  # A fork may also wait for this thread.

        def work():
            sys.setprofile(pause)
            use_kernel(400_000)
            machine._recent.clear()
            sys.setprofile(None)
            finished.set(), paused.release()

        ag.set_num_threads(2)
        seen, finished, children = set(), threading.Event(), []
        paused, forked = threading.Semaphore(0), threading.Event()
        threading.Thread(target=work).start()
        while paused.acquire() and not finished.is_set():
            if not (child := os.fork()):
                signal.alarm(60)
                right = use_kernel(400_001)
                os._exit(not (right and "arraygrad-1" in [t.name for t in threading.enumerate()]))
            forked.set()
            children.append(child)
        print(sum(os.waitpid(child, 0)[1] != 0 for child in children), len(children), sep="\\n")
    """)
    assert (int(failures), int(forks) > 1) == (0, True)


def test_machine_code_and_working_memory_go_with_the_last_program(monkeypatch):
    monkeypatch.setattr(machine, "_recent", deque(maxlen=0))
    workspace.free_arenas()
    x, before = np.ones((611, 613)), set(machine._in_use)
    tracemalloc.start()
    try:
        compiled = ag.jit(lambda x: xp.sum(xp.exp(x) @ xp.sin(x).T), strict=True)
        compiled(x)
        made = [weakref.ref(c.library) for key, c in machine._in_use.items() if key not in before]
        held = tracemalloc.get_traced_memory()[0]
        del compiled
        gc.collect()
        assert held - tracemalloc.get_traced_memory()[0] > x.nbytes
    finally:
        tracemalloc.stop()
    assert made and not any(library() for library in made)


def library_calling(name):
    text = f"""
        declare double @{name}(double)
        define double @entry(double %x) {{
          %y = call double @{name}(double %x)
          ret double %y
        }}"""
    return machine.Library(text, machine.host())


def test_a_function_that_the_c_library_lacks_is_an_error():
    with pytest.raises(NoMachineCodeError, match="lacks arraygrad_absent"):
        library_calling("arraygrad_absent")


def test_a_function_exported_only_with_an_underscore_is_found():
    function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    doubled = function(lambda x: 2 * x)
    llvm.add_symbol("_arraygrad_doubled", ctypes.cast(doubled, ctypes.c_void_p).value)
    library = library_calling("arraygrad_doubled")
    assert function(library.address("entry"))(1.5) == 3


def test_jit_says_that_memory_cannot_be_made_executable(monkeypatch):
    def refuse():
        raise PermissionError

    monkeypatch.setattr(llvm, "check_jit_execution", refuse)
    with pytest.raises(ag.JitFallbackError, match="no memory be made executable"):
        ag.jit(lambda x: x * x + 0.617, strict=True)(np.ones(617))


def test_jit_says_that_llvm_does_not_load():
    assert "llvmlite does not load" in output_of("""
        sys.modules["llvmlite"] = None
        try:
            ag.jit(np.sin, strict=True)(np.ones(2))
        except ag.JitFallbackError as error:
            print(error)
    """)[0]  # fmt: skip
