"""Runs the real CuPy wheel with no GPU, on two devices whose memory is the host's.

CuPy's own Python, Cython and kernel source run. ``runtime.cpp`` replaces CUDA's runtime and driver,
g++ compiles each kernel, and NumPy and SciPy stand in for cuBLAS, cuSOLVER, cuFFT, cuRAND, cuSPARSE
and Thrust. docs/gpu.md says what this can show, and what it cannot::

    cupy_on_cpu.install()
    import cupy

    with cupy_on_cpu.counting() as counts:
        cupy.ones(3).sum()
    assert counts.waits == 0
"""

import collections
import contextlib
import ctypes
import dataclasses
import importlib
import importlib.util
import os
import shutil
import sys

from tests.cupy_on_cpu import compiling, driver, libraries
from tests.cupy_on_cpu.compiling import KernelFault as KernelFault


def what_is_missing():
    """What this machine lacks to run it, or None."""
    if sys.platform != "linux" or not shutil.which("g++"):
        return "g++ on Linux, to run CUDA kernels on the CPU"
    return None if importlib.util.find_spec("cupy_backends") else "CuPy: pip install cupy-cuda13x"


class _Importer:
    """Makes the replacements around the import of cupy, whoever asks for that. Dask does."""

    has_run = False

    def find_spec(self, name, path=None, target=None):
        if name != "cupy":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        self._loader, spec.loader = spec.loader, self
        return spec

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        sys.meta_path.remove(self)
        module.__loader__ = module.__spec__.loader = self._loader
        os.environ["CUPY_ACCELERATORS"] = ""
        importlib.import_module("cuda.pathfinder").find_nvidia_header_directory = lambda name: "."
        driver.replace()
        libraries.replace_before_import()
        self._loader.exec_module(module)
        module.cuda.compiler._compile_module_with_cache = compiling.compile_module
        module.RawKernel = importlib.import_module(f"{__name__}.raw_kernel").RawKernel
        libraries.replace_after_import()
        self.has_run = True


_importer = _Importer()


def install():
    """From now on ``import cupy`` gives CuPy on the CPU. Until then, this costs nothing."""
    if not _importer.has_run and _importer not in sys.meta_path:
        if "cupy" in sys.modules:
            raise RuntimeError("call cupy_on_cpu.install() before cupy is imported")
        sys.meta_path.insert(0, _importer)


@dataclasses.dataclass
class Counts:
    #: Of kernels, outside graphs. A memset and a copy between arrays are none.
    launches: int = 0
    graph_launches: int = 0
    uploads: int = 0
    downloads: int = 0
    #: Times that the host stood still for a GPU, as it does for each download.
    waits: int = 0
    #: The calls of NVIDIA's libraries, by name.
    routines: collections.Counter = dataclasses.field(default_factory=collections.Counter)


def _variable(name):
    return ctypes.c_long.in_dll(compiling.runtime(), name)


@contextlib.contextmanager
def counting():
    """Gives `Counts`, which are filled in at the end of the block."""
    counts, routines = Counts(), libraries.calls.copy()
    before = {name: _variable(name).value for name in vars(counts) if name != "routines"}
    try:
        yield counts
    finally:
        vars(counts).update({name: _variable(name).value - was for name, was in before.items()})
        counts.routines = libraries.calls - routines


@contextlib.contextmanager
def kernels_skipped():
    """Launches do nothing inside, so that a timing shows only the host's share."""
    _variable("skip_kernels").value = True
    try:
        yield
    finally:
        _variable("skip_kernels").value = False
