"""How each library computes a value and gradient.

An entry takes a loss and its NumPy inputs, and gives a function without arguments that finishes
the computation before it returns.
"""

import functools
import importlib.util
import types

import numpy as np

#: With these variables, a processor that has AVX-512 stands in for one that has only AVX2.
AVX2 = {
    "ARRAYGRAD_DISABLE_AVX512": "1",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def _arraygrad(loss, inputs, compiled):
    import arraygrad as ag

    f = ag.value_and_grad(functools.partial(loss, ag.namespace(np)))
    return functools.partial(ag.jit(f, strict=True) if compiled else f, *inputs)


def _torch(loss, inputs, compiled, device="cpu"):
    import torch

    # Under torch.compile, array-api-compat's wrappers would be traced along with the program.
    xp = types.SimpleNamespace(**{**vars(torch), "max": torch.amax, "min": torch.amin})
    f = functools.partial(loss, xp)
    f = torch.compile(f) if compiled else f
    x, *constants = (torch.from_numpy(array).to(device) for array in inputs)
    x.requires_grad_()

    def call():
        value = f(x, *constants)
        return value.detach(), *torch.autograd.grad(value, x)

    return call


def _jax_task(run, inputs):
    import jax

    jax.config.update("jax_enable_x64", True)
    f = jax.jit(functools.partial(run, jax, jax.numpy))
    arrays = [jax.device_put(array) for array in inputs]
    return lambda: jax.block_until_ready(f(*arrays))


def _jax(loss, inputs):
    return _jax_task(lambda ad, xp, *x: ad.value_and_grad(functools.partial(loss, xp))(*x), inputs)


def _autograd(loss, inputs):
    import autograd
    import autograd.numpy

    return functools.partial(
        autograd.value_and_grad(functools.partial(loss, autograd.numpy)), *inputs
    )


#: The package that each needs, and its entry.
LIBRARIES = {
    "eager": ("arraygrad", functools.partial(_arraygrad, compiled=False)),
    "jit": ("arraygrad", functools.partial(_arraygrad, compiled=True)),
    "PyTorch": ("torch", functools.partial(_torch, compiled=False)),
    "autograd": ("autograd", _autograd),
    "jax.jit": ("jax", _jax),
    "torch.compile": ("torch", functools.partial(_torch, compiled=True)),
}
OURS = ("eager", "jit")


def prepare_task(library, run, inputs):
    """As an entry, for a `Task` and ``jit`` or ``jax.jit``."""
    if library == "jax.jit":
        return _jax_task(run, inputs)
    import arraygrad as ag

    return functools.partial(ag.jit(functools.partial(run, ag, np), strict=True), *inputs)


def installed():
    return [name for name, (package, _) in LIBRARIES.items() if importlib.util.find_spec(package)]
