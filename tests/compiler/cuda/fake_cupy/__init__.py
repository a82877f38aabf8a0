"""A strict stand-in for CuPy 14 on NumPy's memory, to test the CUDA code without a GPU.

It has only names that CuPy has, refuses what CuPy refuses and misbehaves where CuPy does. Where
CuPy would run on with a race or on the wrong GPU, it raises. `machine` counts copies and waits::

    with installed() as cupy, machine.counting() as counts:
        ag.grad(f)(cupy.ones(3))
    assert counts.waits == 0
"""

import functools
import sys
from contextlib import contextmanager
from types import ModuleType

from tests.compiler.cuda.fake_cupy import functions, libraries, runtime
from tests.compiler.cuda.fake_cupy.raw_kernel import RawKernel
from tests.compiler.cuda.fake_cupy.runtime import machine

__all__ = ["installed", "machine"]

#: These hold on to whichever CuPy they were imported with, so they come and go with it.
_PACKAGES = ("cupy", "cupyx", "array_api_compat.cupy", "arraygrad._devices.cupy_backend")
_dormant_backend = {}


@functools.cache
def _modules():
    """The stand-in's modules by name. They are made once, as imported modules are."""
    contents = {**functions.MODULES, **runtime.MODULES, **libraries.MODULES}
    contents["cupy"] = {**contents["cupy"], "RawKernel": RawKernel}
    modules = {}
    for name in sorted(contents):
        module = modules[name] = ModuleType(name)
        vars(module).update(contents[name], __path__=[])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


def _take_modules():
    names = [n for n in sys.modules if any(n == p or n.startswith(f"{p}.") for p in _PACKAGES)]
    for package in _PACKAGES[2:]:
        parent, _, child = package.rpartition(".")
        if parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def installed(gpus=2, driver=True):
    """Make ``import cupy`` give the stand-in, on a machine with that many GPUs, and yield it."""
    from arraygrad._devices import registry

    # Tests on the usual machine share one adapter, as the calls of one process would.
    dormant = _dormant_backend if (gpus, driver) == (2, True) else {}
    outer_modules, outer_backend = _take_modules(), registry._backends.pop("cupy", None)
    outer_machine = dict(vars(machine))
    sys.modules.update(_modules())
    registry._backends.update(dormant)
    machine.reset(gpus, driver)
    try:
        yield sys.modules["cupy"]
    finally:
        registry._by_type.pop(sys.modules["cupy"].ndarray, None)
        if "cupy" in registry._backends:
            dormant["cupy"] = registry._backends.pop("cupy")
        _modules().update(_take_modules())
        sys.modules.update(outer_modules)
        vars(machine).update(outer_machine)
        if outer_backend is not None:
            registry._backends["cupy"] = outer_backend
