"""Runs CUDA source on the CPU, unchanged, through g++. ``gpu.cpp`` says how."""

import ctypes
import functools
import itertools
import pathlib
import shutil
import subprocess
import sys
import tempfile
import threading

import numpy as np

from tests.compiler.cuda.tools import missing

_HERE = pathlib.Path(__file__).parent
_CHECKED = (
    "-fsanitize=kernel-address",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-globals=1",
    "--param=asan-stack=0",
)
_MOST_VARIABLES = 4096
_numbers = itertools.count()
_one_at_a_time = threading.Lock()


class KernelFault(AssertionError):
    """What would be a crash, a hang or a race on a GPU."""


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="simulated-gpu-")


def compiler():
    """Skips the test where there is none. The checks of accesses rely on GCC and on Linux."""
    found = sys.platform == "linux" and shutil.which("g++")
    return found or missing("g++ on Linux, to run CUDA kernels on the CPU")


def _build(text, *flags, mode=ctypes.RTLD_LOCAL):
    library = f"{_folder().name}/{next(_numbers)}.so"
    command = [compiler(), "-std=c++11", "-shared", "-fPIC", "-pipe", "-x", "c++", "-", *flags]
    done = subprocess.run([*command, "-o", library], input=text, capture_output=True, text=True)
    if done.returncode:
        raise KernelFault(f"g++ refused a kernel:\n{done.stderr[:4000]}")
    return ctypes.CDLL(library, mode)


@functools.cache
def _gpu():
    # Fortified longjmp refuses to change stacks.
    flags = "-O1", "-U_FORTIFY_SOURCE", "-fcf-protection=none"
    gpu = _build((_HERE / "gpu.cpp").read_text(), *flags, mode=ctypes.RTLD_GLOBAL)
    gpu.launch.restype = ctypes.c_char_p
    return gpu


def _address(array):
    return ctypes.c_void_p(array.ctypes.data)


class Kernel:
    def __init__(self, entry, shared):
        self._entry, self._shared = entry, shared

    def _run(self, blocks, threads, arguments, regions, backwards):
        values = np.zeros(len(arguments), np.uint64)
        for value, argument in zip(values.view(np.uint8).reshape(-1, 8), arguments):
            value[: argument.itemsize] = np.frombuffer(argument.tobytes(), np.uint8)
        addresses = values.ctypes.data + 8 * np.arange(len(values))
        own = [(array.ctypes.data, array.nbytes, 0) for array in (values, addresses)]
        table = np.array([*regions, *own], np.uint64)
        failure = _gpu().launch(
            self._entry, _address(addresses), blocks, threads, backwards,
            _address(table), len(table), _address(self._shared), len(self._shared),
        )  # fmt: skip
        if failure:
            raise KernelFault(failure.decode())

    def __call__(self, blocks, threads, arguments, regions):
        """Run in both orders of blocks and threads, which must give the same bits.

        `arguments` are NumPy scalars, and `regions` the memory that the kernel may touch, as
        ``(address, bytes, is writable)``.
        """
        written = [(start, size) for start, size, writable in regions if writable]

        def contents():
            return [ctypes.string_at(*region) for region in written]

        with _one_at_a_time:
            before = contents()
            self._run(blocks, threads, arguments, regions, False)
            forwards = contents()
            for (start, size), content in zip(written, before):
                ctypes.memmove(start, content, size)
            self._run(blocks, threads, arguments, regions, True)
            if contents() != forwards:
                raise KernelFault("a race: the result depends on the order of the threads")


def compile_kernels(sources):
    """A `Kernel` for each ``(text, name)``, from one run of the compiler."""
    parts = [(_HERE / "cuda.h").read_text()]
    for number, (text, name) in enumerate(sources):
        parts += [
            f"#define {name} kernel{number}\nnamespace unit{number} {{\n{text}\n}}\n#undef {name}",
            f'extern "C" void entry{number}(void** args) {{ call(unit{number}::kernel{number}, args); }}',  # noqa: E501
        ]
    with _one_at_a_time:
        gpu = _gpu()
        flags = "-O0", "-ffp-contract=off", "-fno-builtin", "-fno-exceptions", "-fno-gnu-unique"
        library = _build("\n".join(parts), *flags, *_CHECKED, "-w", "-nodefaultlibs", "-lm")
        shared = np.zeros((_MOST_VARIABLES, 3), np.uint64)
        shared = shared[: gpu.take_shared_memory(_address(shared), len(shared))]
    return [Kernel(getattr(library, f"entry{number}"), shared) for number in range(len(sources))]
