"""How an Array is read from outside: numbers, text, NumPy arrays, DLPack and pickles."""

from __future__ import annotations

import math
import operator
import sys
from typing import Any

import numpy as np

from arraygrad._array import advice, export, probes
from arraygrad._array.handle import Handle, dtype_of, peek, read, shape_of_handle
from arraygrad._core.value import (
    Buffer,
    Tracer,
    computed,
    concrete,
    device_of,
    is_pending,
    is_tracked,
    stop_gradient,
)

_USE_NUMPY = "Where a function of the math module is the caller, use NumPy's of the same name."


def _is_lazy(value: Any) -> bool:
    return device_of(value)._backend.lazy


class Readable(Handle):
    __slots__ = ()

    # Reads that keep the gradient, because they make no number that it could flow through

    def item(self, *index: int) -> Any:
        """One element as a Python number. It is a constant: no gradient flows through it."""
        value = read(self)
        if isinstance(value, Tracer) and advice.is_called_by_library():
            export.refuse_if_tracked(value, "a library's call of x.item()")
        return computed(value, "x.item()").item(*index)

    def __bool__(self) -> bool:
        value = read(self)
        if isinstance(value, Tracer):
            probes.answer_if_lazy(value, sys._getframe(1))
        return bool(computed(value, "a Python condition"))

    def __int__(self) -> int:
        return int(computed(read(self), "int(x)"))

    def __index__(self) -> int:
        if peek(self).dtype.kind not in "iu" or shape_of_handle(self):
            raise TypeError("only 0-d integer arrays can be used as an integer")
        return operator.index(computed(read(self), "using an array as an integer"))

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        return math.floor(computed(read(self), "math.floor(x)").item())

    def __ceil__(self) -> int:
        return math.ceil(computed(read(self), "math.ceil(x)").item())

    def _host_copy_for_printing(self) -> np.ndarray[Any, Any] | None:
        value = read(self)
        while isinstance(value, Tracer) and value.level.alive and value.level.differentiates:
            value = value.parts()[0]
        return (
            None if isinstance(value, Tracer) or is_pending(value) else computed(value, "printing")
        )

    def __repr__(self) -> str:
        value = peek(self)
        details = f"dtype={dtype_of(self)}"
        if (device := device_of(value).name) != "cpu":
            details += f", device={device!r}"
        escaped = isinstance(value, Tracer) and not value.level.alive
        host = None if escaped else self._host_copy_for_printing()
        if host is None and not escaped and is_pending(stop_gradient(value)):
            details += ", tracked" if is_tracked(value) else ""
            return f"Array(<lazy>, shape={shape_of_handle(self)}, {details})"
        if host is None:
            tracer = value if escaped else read(self)
            assert isinstance(tracer, Tracer)
            level = tracer.level.name
            state = f"escaped from {level}" if escaped else f"inside {level}"
            return f"Array(<{state}>, shape={shape_of_handle(self)}, {details})"
        text = np.array2string(host, separator=", ", prefix="Array(")
        return f"Array({text}, {details}{', tracked' if is_tracked(value) else ''})"

    def __str__(self) -> str:
        host = self._host_copy_for_printing()
        return repr(self) if host is None else str(host)

    def __format__(self, spec: str) -> str:
        return format(computed(read(self), "formatting a value"), spec) if spec else str(self)

    # Exports, which refuse tracked values

    def _exported_to_host(self, action: str, hint: str = "") -> np.ndarray[Any, Any]:
        return computed(export.exported(self, action, hint), action)

    def __float__(self) -> float:
        if isinstance(peek(self), Tracer) and probes.is_percent_formatting(sys._getframe(1)):
            return float(computed(read(self), "formatting a value"))
        return float(self._exported_to_host("float(x)", _USE_NUMPY))

    def __complex__(self) -> complex:
        return complex(self._exported_to_host("complex(x)"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if isinstance(read(self), Tracer) and probes.is_sparse_product(sys._getframe(1)):
            return np.array(None)
        host = self._exported_to_host("converting to a NumPy array", advice.FROM_LIST)
        return np.array(host, dtype, copy=copy)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers. Refused for a tracked array."""
        return self._exported_to_host("x.tolist()", "list(x) keeps the gradient.").tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """The elements as bytes. Refused for a tracked array."""
        return self._exported_to_host("x.tobytes()").tobytes(order)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        given = {"stream": stream, "max_version": max_version, "dl_device": dl_device, "copy": copy}
        options = {name: option for name, option in given.items() if option is not None}
        value = export.exported(self, "DLPack export")
        if _is_lazy(value):
            value = computed(value, "DLPack export")
        return (value.raw if type(value) is Buffer else np.asarray(value)).__dlpack__(**options)

    def __dlpack_device__(self, /) -> tuple[Any, int]:
        value = concrete(peek(self), "DLPack export")
        value = np.empty(0) if _is_lazy(value) else value
        return (value.raw if type(value) is Buffer else np.asarray(value)).__dlpack_device__()
