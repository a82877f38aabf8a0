"""Threaded kernels for single eager operations on large arrays, once one has recurred enough.

Nobody can tell them from NumPy: they round alike, and whenever a result is not finite NumPy
computes it again, with its warnings.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._compiler.no_machine_code import NoMachineCodeError
from arraygrad._core import large
from arraygrad._core.value import PRIMITIVES, DType, Shape
from arraygrad._devices.numpy_backend import CPU
from arraygrad._graph.graph import Graph, Node
from arraygrad._graph.passes import Builder
from arraygrad._ops.guarded import compact
from arraygrad._ops.kinds import kind_of

#: NumPy takes about as long over this many elements as compiling a kernel does.
_PATIENCE = 1 << 22
_ADD_IN_PLACE = "+="

_has_machine_code = True


class _Candidate:
    """An operation on certain operands, each ``(stored shape, dtype, window or None)``."""

    def __init__(self, name: str, shape: Shape, operands: tuple[Any, ...]) -> None:
        self._name, self._shape, self._operands = name, shape, operands
        self._elements = 0
        self._kernel: Callable[..., Sequence[Any]] | None = None

    def _has_recurred(self) -> bool:
        """Count one more use, and say whether they are enough to repay compiling."""
        self._elements += math.prod(self._shape)
        return self._elements > _PATIENCE

    def kernel(self) -> Callable[..., Sequence[Any]] | None:
        """For one more use, the kernel; None while NumPy is to do the work."""
        global _has_machine_code
        if self._kernel is None and _has_machine_code and self._has_recurred():
            try:
                self._kernel = self._compiled()
            except NoMachineCodeError:
                _has_machine_code = False
        return self._kernel

    def _compiled(self) -> Callable[..., Sequence[Any]]:
        from arraygrad._compiler.targets.llvm.target import compile_graph

        build = Builder()
        inputs = [Node("input", (), {}, shape, dtype, CPU) for shape, dtype, _ in self._operands]
        keys = [tuple(slice(a, b, 1) for a, b in window or ()) for _, _, window in self._operands]
        args = [build.make("index", x, key=key) if key else x for x, key in zip(inputs, keys)]
        if self._name == _ADD_IN_PLACE:
            result = build.make("add", *args)
            if keys[0]:
                result = build.make("assign", inputs[0], result, key=keys[0])
            return compile_graph(Graph(inputs, build.nodes, [result]), align_outputs=False)
        result = build.make("broadcast_to", build.make(self._name, *args), shape=self._shape)
        finite = build.make("isfinite", result) if result.dtype.kind == "f" else None
        axes = tuple(range(result.ndim))
        checks = [build.make("all", finite, axes=axes, keepdims=False)] if finite else []
        return compile_graph(Graph(inputs, build.nodes, [result, *checks]), align_outputs=False)


_candidate = functools.lru_cache(maxsize=512)(_Candidate)


def _stored(array: Any) -> tuple[Any, Any] | None:
    """A row-major array, and the window of it that `array` is, if it is not the whole."""
    if array.flags.c_contiguous:
        return array, None
    base = array.base
    if type(base) is not np.ndarray or not base.flags.c_contiguous:
        return None
    if base.strides != array.strides or base.dtype != array.dtype:
        return None
    distance = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
    window = []
    for size, limit, stride in zip(array.shape, base.shape, base.strides):
        start, distance = divmod(distance, stride)
        if start + size > limit:
            return None
        window.append((start, start + size))
    return None if distance else (base, tuple(window))


def run_kernel(name: str, args: Sequence[Any]) -> Any:
    result = np.broadcast(*args)
    if result.size < large.LARGE or np.geterr()["under"] != "ignore":
        return None
    primitive: Any = PRIMITIVES[name]
    dtypes: Sequence[DType] = primitive.signature(tuple(map(kind_of, args)))
    if dtypes[-2].char not in "fd":
        return None
    arrays, operands = [], []
    for arg, dtype in zip(args, dtypes):
        if type(arg) is not np.ndarray and not abs(arg) < 1e30:
            return None  # Converting it may overflow, which is NumPy's to report.
        found = _stored(compact(arg) if type(arg) is np.ndarray else np.asarray(arg, dtype))
        if found is None or found[0].dtype != dtype:
            return None
        arrays.append(found[0])
        operands.append((found[0].shape, dtype, found[1]))
    if (kernel := _candidate(name, result.shape, tuple(operands)).kernel()) is None:
        return None
    out, *checks = kernel(*arrays)
    return out if all(checks) else None


def add_with_kernel(target: Any, value: Any) -> bool:
    into, addend = _stored(target), _stored(compact(value))
    if not (into and addend and target.dtype.char in "fd" and target.dtype == value.dtype):
        return False
    # The kernel rewrites all the memory around a window.
    if 2 * target.size < into[0].size or not (into[0].flags.aligned and target.dtype.isnative):
        return False
    operands = tuple((array.shape, array.dtype, window) for array, window in (into, addend))
    if (kernel := _candidate(_ADD_IN_PLACE, target.shape, operands).kernel()) is None:
        return False
    kernel(into[0], addend[0], out=into[0])
    return True
