"""CuPy's ufuncs and kernels on Arrays. Its override hooks lead here, in followed code or not."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from arraygrad._cupy import _versions
from arraygrad._cupy._calls import Function, Targets, first_argument, leaves, outputs_from, through
from arraygrad._cupy._opaque import call_opaque
from arraygrad._follow.reads import current_reads
from arraygrad._numpy.functions import has_version

#: By identity, since ufuncs of one name in two modules differ.
_UFUNCS = {
    id(theirs): found
    for name, theirs in _versions.public(cupy).items()
    if isinstance(found := _versions.counterpart(cupy, name), np.ufunc)
}


def _copy(source: Any, target: Any = None, *, out: Any = None, _where: Any = True, **_: Any) -> Any:
    if (target := out if target is None else target) is None:
        return source.copy()
    np.copyto(target, source, "unsafe", _where)
    return target


def _version_of(ufunc: Any) -> Function | None:
    if id(ufunc) in _UFUNCS:
        return _versions.of_ufunc(_UFUNCS[id(ufunc)])
    if ufunc is cupy._core.elementwise_copy:
        return _copy
    if ufunc.name == "cupy_where":
        return np.where
    special = sys.modules.get("cupyx.scipy.special")
    names = [] if special is None else [k for k, v in vars(special).items() if v is ufunc]
    return next(filter(None, (_versions.of_special(name, ufunc) for name in names)), None)


def _opaque(kernel: Any, name: str, targets: Targets) -> Function:
    return lambda *args, **kwargs: call_opaque(name, kernel, targets, args, kwargs)


@functools.lru_cache(maxsize=1024)
def for_ufunc(ufunc: Any) -> Function:
    targets, ours = outputs_from(ufunc.nin), _version_of(ufunc)
    name = ufunc.name.replace("cupy_", "cupy.").replace("cupyx_scipy_", "cupyx.scipy.")
    return _opaque(ufunc, name, targets) if ours is None else through(ufunc, ours, targets)


def for_method_of_ufunc(method: str) -> Function:
    theirs = vars(cupy.ufunc)[method]

    def call(ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        bound = functools.partial(theirs, ufunc)
        targets = first_argument if method == "at" else outputs_from(3 + (method == "reduceat"))
        if id(ufunc) not in _UFUNCS:
            return call_opaque(f"{ufunc.name}.{method}", bound, targets, args, kwargs)
        ours = _versions.of_ufunc(_UFUNCS[id(ufunc)], method)
        return through(bound, ours, targets)(*args, **kwargs)

    return call


def for_kernel(kernel: Any) -> Function:
    """For an ``ElementwiseKernel`` or a ``ReductionKernel``."""
    return _opaque(kernel, f"the kernel {kernel.name}", outputs_from(kernel.nin))


def call_kernel(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    return (for_ufunc if isinstance(kernel, cupy.ufunc) else for_kernel)(kernel)(*args, **kwargs)


def call_reduction(kernel: Any, x: Any, axis: Any, dtype: Any, out: Any, keepdims: bool) -> Any:
    if kernel.name.startswith("_norm_ord2"):
        return np.linalg.vector_norm(x, axis=axis, keepdims=keepdims)
    ours = vars(np).get(re.sub("^cupy_|_with_dtype$|_keep_dtype$|_complex_dtype$", "", kernel.name))
    if ours is None or not has_version(ours):
        arguments = x, axis, dtype, out, keepdims
        return call_opaque(kernel.name, kernel, outputs_from(3), arguments, {})
    options = {name: v for name, v in (("dtype", dtype), ("out", out)) if v is not None}
    return ours(x, axis=axis, keepdims=keepdims, **options)


@functools.lru_cache(maxsize=1024)
def _read_only(code: str | None, name: str | None) -> frozenset[int]:
    """The parameters of a kernel that point to constants, as far as its source plainly says."""
    text = re.sub(r"//[^\n]*|/\*.*?\*/", "", code or "", flags=re.DOTALL)
    heads = re.findall(rf"\bvoid\s+{re.escape(name or '')}\s*\(([^()#]*)\)\s*{{", text)
    if len(heads) != 1 or re.search(r"<[^>]*,", heads[0]):
        return frozenset()
    pairs = enumerate(heads[0].split(","))
    return frozenset(k for k, part in pairs if re.search(r"\bconst\b[^*]*\*[^*]*$", part))


def for_raw_kernel(kernel: Any) -> Function:
    name = getattr(kernel, "name", None)
    read_only = _read_only(getattr(kernel, "code", None), name)

    def targets(args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
        given = [x for k, x in enumerate(args[2]) if k not in read_only]
        return [x for x in given if hasattr(x, "get") and hasattr(x, "shape")]

    def call(grid: Any, block: Any, args: Sequence[Any], **options: Any) -> None:
        if (reads := current_reads()) is not None and not reads.is_rehearsal:
            if any(isinstance(x, cupy.cuda.MemoryPointer) for x in leaves(args)):
                reads.refuse(f"it gives the kernel {name} a bare pointer (pass the array)")
        given = grid, block, tuple(args)
        call_opaque(f"the kernel {name}", kernel, targets, given, options, gives_nothing=True)

    return call
