"""NumPy, the host. Its arrays travel through the engine bare, without a wrapper."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from arraygrad._devices.base import Backend, Device


class NumpyBackend(Backend):
    target: str = "llvm"
    defers_to_arrays = True
    takes_scalars = True

    def native_dtype(self, dtype: np.dtype[Any]) -> Any:
        return dtype

    def offers(self, dtype: np.dtype[Any], device: Device) -> bool:
        return True

    def device_name(self, native: Any) -> str:
        return "cpu"

    def device_of(self, raw: Any) -> Device:
        return CPU

    def default_device(self) -> Device:
        return CPU

    def devices(self) -> tuple[Device, ...]:
        return (CPU,)

    def from_host(self, array: Any, device: Device) -> Any:
        return np.array(array)

    def copy(self, raw: Any) -> Any:
        return np.array(raw)

    def memory_key(self, raw: Any) -> Hashable:
        return id(memory_owner(raw))

    def host_view(self, raw: Any) -> np.ndarray[Any, Any] | None:
        return raw


def memory_owner(array: Any) -> Any:
    """The outermost array of its own library that `array` is a view of."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        if isinstance(array, np.ndarray) or type(array) is type(owner):
            owner = array
    return owner


NUMPY = NumpyBackend(np, "numpy")
CPU = NUMPY.device("cpu")
