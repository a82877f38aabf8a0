"""How an Array is read from outside: numbers, text, NumPy arrays, DLPack and pickles."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from arraygrad._array import conditions, export, printed, probes
from arraygrad._array.handle import Handle, dtype_of, peek, read, shape_of_handle
from arraygrad._core.mode import current_trace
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
from arraygrad._graph.tracing import Traced
from arraygrad._ops import elementwise
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import index_dtype


def _is_lazy(value: Any) -> bool:
    return device_of(value)._backend.lazy


class Readable(Handle):
    __slots__ = ()

    # Reads that keep the gradient, because they make no number that it could flow through

    def item(self, *index: int) -> Any:
        """One element as a Python number. It is a constant: no gradient flows through it."""
        value = read(self)
        if isinstance(value, Tracer) and (export.unseen_caller() or probes.is_called_by_library()):
            export.refuse_if_tracked(value, "x.item()")
        if value.dtype.kind in "biu" and value.size == 1 and not conditions.is_at_hand(value):
            return conditions.decide(value, "x.item()")
        return computed(value, "x.item()").item(*index)

    def __bool__(self) -> bool:
        value = read(self)
        if isinstance(value, Tracer):  # A derivative has to see where the answer changes.
            value = cast(value, np.dtype(bool))
        if conditions.is_at_hand(value):
            return bool(computed(value, "a Python condition"))
        bool(np.broadcast_to(False, value.shape))  # It raises as NumPy does.
        return bool(
            conditions.decide(cast(stop_gradient(value), np.dtype(bool)), "a Python condition")
        )

    def _integer(self, rounding: Any, purpose: str) -> int:
        value = read(self)
        if isinstance(value, Tracer) and value.dtype.kind == "f":
            value = rounding(value)  # A derivative has to see where the answer changes.
        value = stop_gradient(value)
        if conditions.is_at_hand(value):
            return int(
                rounding.numpy(computed(value, purpose))
                if value.dtype.kind == "f"
                else computed(value, purpose)
            )
        int(np.broadcast_to(np.zeros((), value.dtype), value.shape))  # It raises as NumPy does.
        if value.dtype.kind == "f":
            fits = elementwise.abs(cast(value, np.dtype(float))) < 2.0**62
            conditions.require(fits, lambda: ValueError("cannot convert this float to an integer"))
            value = cast(value, index_dtype(device_of(value)))
        return int(conditions.decide(value, purpose))

    def __int__(self) -> int:
        return self._integer(elementwise.trunc, "int(x)")

    def __index__(self) -> int:
        if peek(self).dtype.kind not in "iu" or shape_of_handle(self):
            raise TypeError("only 0-d integer arrays can be used as an integer")
        return self._integer(elementwise.trunc, "using an array as an integer")

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        return self._integer(elementwise.floor, "math.floor(x)")

    def __ceil__(self) -> int:
        return self._integer(elementwise.ceil, "math.ceil(x)")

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
        value = value if escaped else read(self)
        host = None if escaped else self._host_copy_for_printing()
        if host is None and not escaped and is_pending(stop_gradient(value)):
            details += ", tracked" if is_tracked(value) else ""
            return f"Array(<lazy>, shape={shape_of_handle(self)}, {details})"
        if host is None:
            assert isinstance(value, Tracer)
            level = value.level.name
            state = f"escaped from {level}" if escaped else f"inside {level}"
            return f"Array(<{state}>, shape={shape_of_handle(self)}, {details})"
        text = np.array2string(host, separator=", ", prefix="Array(")
        return f"Array({text}, {details}{', tracked' if is_tracked(value) else ''})"

    def __str__(self) -> str:
        host = self._host_copy_for_printing()
        if host is None and self._is_needed_as_text():
            host = self._for_text()
        return repr(self) if host is None else self._noted(str(host))

    def _brief_text(self) -> str:
        """As ``str``, with a stand-in unless the numbers are at hand."""
        return Readable.__repr__(self) if self._host_copy_for_printing() is None else str(self)

    def _is_needed_as_text(self) -> bool:
        """Text may be a key. jit notices that for the others, and vmap could not."""
        if isinstance(held := peek(self), Tracer) and not held.level.alive:
            return False
        value = stop_gradient(read(self))
        is_integer = not value.shape and value.dtype.kind in "biu"
        if type(value) is Traced:
            return is_integer or not value.dynamic
        is_watched = current_trace() is not None and not is_integer
        return isinstance(value, Tracer) and not (value.shape or is_watched or is_pending(value))

    def _noted(self, text: str) -> str:
        """`text`, which followed code may then not read back as a number."""
        return printed.noted(text, peek(self))

    def _for_text(self) -> np.ndarray[Any, Any]:
        value = stop_gradient(read(self))
        return computed(
            value.level.shown(value) if type(value) is Traced else value, "formatting a value"
        )

    def __format__(self, spec: str) -> str:
        return self._noted(format(self._for_text(), spec)) if spec else str(self)

    # Exports, which refuse tracked values

    def _exported_to_host(self, action: str) -> np.ndarray[Any, Any]:
        return computed(export.exported(self, action), action)

    def __float__(self) -> float:
        if isinstance(peek(self), Tracer) and probes.is_percent_formatting(sys._getframe(1)):
            return float(self._for_text())
        return float(self._exported_to_host("float(x)"))

    def __complex__(self) -> complex:
        return complex(self._exported_to_host("complex(x)"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if isinstance(read(self), Tracer) and probes.is_sparse_product(sys._getframe(1)):
            return np.array(None)
        host = self._exported_to_host("converting to a NumPy array")
        return np.array(host, dtype, copy=copy)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers. Refused for a tracked array."""
        return self._exported_to_host("x.tolist()").tolist()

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
