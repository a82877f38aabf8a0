"""array-api-strict, whose extra devices refuse to hand their data to NumPy."""

from collections.abc import Hashable
from typing import Any

import array_api_strict
import numpy as np

from arraygrad._devices.base import Backend
from arraygrad._devices.numpy_backend import memory_owner


class StrictBackend(Backend):
    def __init__(self) -> None:
        super().__init__(array_api_strict, "array_api_strict")

    def device_name(self, native: Any) -> str:
        return f"{self.name}:{native._device}"

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        return raw._array

    def host_view(self, raw: Any) -> np.ndarray[Any, Any] | None:
        return raw._array

    def memory_key(self, raw: Any) -> Hashable:
        return id(memory_owner(raw._array))
