"""array-api-strict, whose extra devices refuse to hand their data to NumPy."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import array_api_strict
import numpy as np

from arraygrad._devices.base import Backend, Device, patched
from arraygrad._devices.numpy_backend import memory_owner

if TYPE_CHECKING:
    from arraygrad._core.primitive import Primitive


def _sign(x: Any) -> Any:
    """Its own keeps the sign of a complex zero, which the standard forbids."""
    xp = array_api_strict
    return xp.where(x == 0, xp.zeros_like(x), xp.sign(x))


class StrictBackend(Backend):
    def __init__(self) -> None:
        super().__init__(patched(array_api_strict, sign=_sign), "array_api_strict")

    def run(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        try:
            return super().run(primitive, device, operands, params)
        except ValueError as error:
            if "does not support dtype" not in str(error):
                raise
        # Some of its functions widen their result to a dtype that its narrow devices then refuse.
        return self.run_on_host(primitive, device, operands, params)

    def device_name(self, native: Any) -> str:
        return f"{self.name}:{native._device}"

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        return raw._array

    def host_view(self, raw: Any) -> np.ndarray[Any, Any] | None:
        return raw._array

    def memory_key(self, raw: Any) -> Hashable:
        return id(memory_owner(raw._array))
