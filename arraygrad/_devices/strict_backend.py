"""array-api-strict, whose extra devices refuse to hand their data to NumPy."""

from collections.abc import Hashable
from typing import Any

import array_api_strict
import numpy as np

from arraygrad._devices.base import Backend, Device
from arraygrad._devices.numpy_backend import memory_owner


class StrictBackend(Backend):
    def __init__(self) -> None:
        super().__init__(array_api_strict, "array_api_strict")
        self._offered: dict[Device, frozenset[np.dtype[Any]]] = {}

    def offers(self, dtype: np.dtype[Any], device: Device) -> bool:
        if device not in self._offered:
            names = self.xp.__array_namespace_info__().dtypes(device=device._native)
            self._offered[device] = frozenset(map(np.dtype, names))
        return dtype in self._offered[device]

    def device_name(self, native: Any) -> str:
        return f"{self.name}:{native._device}"

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        return raw._array

    def host_view(self, raw: Any) -> np.ndarray[Any, Any] | None:
        return raw._array

    def memory_key(self, raw: Any) -> Hashable:
        return id(memory_owner(raw._array))
