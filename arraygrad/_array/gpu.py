"""What CuPy and the code of its users ask of an Array on a GPU."""

import importlib
from collections.abc import Callable
from typing import Any

from arraygrad._array import export
from arraygrad._array.handle import Handle, peek, read
from arraygrad._core.value import device_of, is_tracked, unbox


def _cupy(module: str) -> Any:
    return importlib.import_module(f"arraygrad._cupy.{module}")


class CupyProtocols(Handle):
    """Code tells CuPy's arrays by these attributes, so an Array elsewhere has none of them."""

    __slots__ = ()

    def _require_cupy(self, name: str) -> None:
        if device_of(peek(self))._backend.array_class is None:
            raise AttributeError(f"only an Array on a CuPy device has {name}")

    @property
    def get(self) -> Callable[..., Any]:
        """On a GPU, CuPy's copy to the host. A tracked array gives a tracked Array."""
        self._require_cupy("get")
        return lambda *args, **options: _cupy("_transfers").download(self, *args, **options)

    @property
    def set(self) -> Callable[..., None]:
        """On a GPU, CuPy's copy from an array on the host into this one."""
        self._require_cupy("set")
        return lambda *args, **options: _cupy("_transfers").upload_into(self, *args, **options)

    @property
    def __cupy_get_ndarray__(self) -> Callable[[], Any]:
        self._require_cupy("a CuPy array")
        if is_tracked(read(self)):
            raise AttributeError("a tracked Array has no CuPy array")
        return lambda: unbox(export.exported(self, "converting to a CuPy array"))

    def __cupy_override_elementwise_kernel__(
        self, kernel: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        return _cupy("_kernels").call_kernel(kernel, *args, **kwargs)

    def __cupy_override_reduction_kernel__(self, kernel: Any, /, *args: Any) -> Any:
        return _cupy("_kernels").call_reduction(kernel, self, *args)
