"""The inspection API: what a back end offers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from arraygrad._api._arguments import DeviceLike
from arraygrad._api.data_types import isdtype
from arraygrad._core.value import DType
from arraygrad._devices.base import DTYPE_NAMES, Backend, Device
from arraygrad._ops.shapes import index_dtype


class Info:
    """The capabilities, devices and dtypes of a namespace."""

    def __init__(self, backend: Backend, find_device: Callable[[DeviceLike], Device]) -> None:
        self._backend = backend
        self._find_device = find_device

    def capabilities(self) -> dict[str, Any]:
        """Whether masks and data-dependent shapes work, and the most axes an array may have."""
        own = getattr(self._backend.xp, "__array_namespace_info__", None)
        limit = 64 if own is None else own().capabilities().get("max dimensions") or 64
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": min(limit, 64),
        }

    def default_device(self) -> Device:
        """Where arrays are made if no device is named."""
        return self._backend.default_device()

    def devices(self) -> tuple[Device, ...]:
        """All devices of the back end."""
        return tuple(self._backend.devices())

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """The dtypes that Python numbers and indices get on a device."""
        target = self._find_device(device)
        kinds = {"real floating": float, "complex floating": complex, "integral": int}
        defaults = {name: target._backend.narrow(np.dtype(k), target) for name, k in kinds.items()}
        return {**defaults, "indexing": index_dtype(target)}

    def dtypes(
        self, *, device: DeviceLike = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes that a device offers, by name; with `kind`, only of that kind."""
        target = self._find_device(device)
        return {
            dtype.name: dtype
            for dtype in map(np.dtype, DTYPE_NAMES)
            if target._backend.offers(dtype, target) and (kind is None or isdtype(dtype, kind))
        }
