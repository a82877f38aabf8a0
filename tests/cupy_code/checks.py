"""What must hold of a program on CuPy. CI runs this on the CPU, and gpu-check on a GPU."""

import importlib
import types

import numpy as np

import arraygrad as ag
from tests.support import assert_close, numerical_jacobian

_SCIPY = "fft", "linalg", "ndimage", "signal", "sparse", "special"


def _with_scipy(library, scipy, **more):
    """A copy of the module `library` that has its SciPy as ``.scipy``."""
    module = types.ModuleType(library.__name__)
    vars(module).update(vars(library), fft=library.fft, **more)
    parts = {name: importlib.import_module(f"{scipy}.{name}") for name in _SCIPY}
    importlib.import_module(f"{scipy}.sparse.linalg")
    module.scipy = types.SimpleNamespace(**parts)
    return module


def on_host():
    """NumPy, with the names that only CuPy has."""
    more = {"asnumpy": np.asarray, "get_array_module": lambda x: np, "fuse": lambda: lambda f: f}
    return _with_scipy(np, "scipy", **more)


def check_program(cupy, program, compiles=True):
    """Its value and gradient, eager and compiled, against finite differences in NumPy."""
    host, cp = on_host(), _with_scipy(cupy, "cupyx.scipy")
    *points, w = np.random.default_rng(0).uniform(0.5, 1.5, (4, 4, 4))
    on_gpu = cupy.asarray(w)
    eager = ag.value_and_grad(lambda x: program(cp, x, on_gpu))
    compiled = ag.jit(eager, strict=True) if compiles else eager
    for x, step in zip([points[0], *points], [eager, compiled, compiled, compiled]):
        found = step(cupy.asarray(x))
        assert [type(part) for part in found] == [cupy.ndarray] * 2
        expected = numerical_jacobian(lambda x: program(host, x, w), x, 1e-5)
        assert_close(found[0].get(), program(host, x.copy(), w), 1e-9)
        assert_close(found[1].get(), expected, 1e-6, 1e-6 * np.abs(expected).max())
    assert_close(on_gpu.get(), w, 0, 0)
