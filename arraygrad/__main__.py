"""``python -m arraygrad`` prints what a bug report needs to say about this installation."""

import importlib
import importlib.metadata
import importlib.util
import os
import platform
import subprocess
import sys
from collections.abc import Callable

import arraygrad as ag
from arraygrad._devices.registry import namespace_modules

_LIBRARIES = (
    "numpy", "llvmlite", "optree", "opt_einsum", "array-api-compat", "scipy", "scikit-learn",
)  # fmt: skip
_SETTINGS = (
    "ARRAYGRAD_NUM_THREADS", "SCIPY_ARRAY_API", "JAX_ENABLE_X64", "JAX_PLATFORMS",
    "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENBLAS_CORETYPE",
)  # fmt: skip
_PATIENCE_SECONDS = 120


def _version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _back_end(module: str) -> str:
    xp = ag.namespace(importlib.import_module(module))
    version = getattr(sys.modules[module.partition(".")[0]], "__version__", "unknown version")
    return f"{version}, devices: {', '.join(map(str, xp.__array_namespace_info__().devices()))}"


def _processor() -> str:
    from arraygrad._compiler.targets.llvm.machine import host

    processor = host()
    features = sorted(name[1:] for name in processor.features.split(",") if name.startswith("+"))
    return f"{processor.name}, {ag.get_num_threads()} threads, features: {' '.join(features)}"


def _compiler() -> str:
    slope = ag.jit(ag.grad(lambda x: (x * x).sum()), strict=True)
    found = slope(ag.namespace(sys.modules["numpy"]).arange(3.0)).tolist()
    return "works" if found == [0, 2, 4] else f"WRONG: the slope of x * x at 0, 1, 2 is {found}"


def _print_outcome(probe: Callable[..., str], *args: str) -> None:
    try:
        print(probe(*args))
    except Exception as error:
        print(f"broken: {type(error).__name__}: {' '.join(str(error).split())}")


def _apart(probe: Callable[..., str], *args: str) -> str:
    """What `probe` says in a process of its own, because a bad driver may crash or hang it."""
    code = f"import arraygrad.__main__ as m; m._print_outcome(m.{probe.__name__}, *{args!r})"
    try:
        child = subprocess.run(
            [sys.executable, "-c", code],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"broken: no answer in {_PATIENCE_SECONDS} seconds"
    if child.returncode or not child.stdout.strip():
        last_words = child.stderr.strip().rpartition("\n")[2]
        return f"broken: exit status {child.returncode} {last_words}".strip()
    return child.stdout.strip().rpartition("\n")[2]


def _row(name: str, text: str) -> None:
    print(f"  {name:<23}{text}", flush=True)


def _main() -> None:
    print(f"arraygrad {ag.__version__}")
    _row("Python", f"{platform.python_version()} ({platform.python_implementation()})")
    _row("System", platform.platform())
    _row("CPU", _apart(_processor))
    _row("jit on the CPU", _apart(_compiler))
    print("Libraries")
    for library in _LIBRARIES:
        _row(library, _version(library))
    print("Back ends")
    for module in namespace_modules().values():
        found = importlib.util.find_spec(module.partition(".")[0])
        _row(module, _apart(_back_end, module) if found else "not installed")
    print("Settings")
    for setting in _SETTINGS:
        _row(setting, os.environ.get(setting, "not set"))


if __name__ == "__main__":
    _main()
