"""Where a routine runs: on the other library's own arrays, or on NumPy's or CuPy's beside them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from arraygrad._array.operands import array_operand
from arraygrad._core.value import device_of, unbox
from arraygrad._devices import registry
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._devices.transfer import moved
from arraygrad._transforms.bridges.gate import across

_Found = TypeVar("_Found")


def _lent(raw: Any, target: Device, is_protected: bool) -> Any:
    """`raw` on `target`, in the same memory if no write can reach that."""
    source = device_of(array_operand(raw))
    backend = source._backend
    if target is CPU and backend.is_on_host(source):
        view = backend.to_host(raw).view()
        view.flags.writeable = False
        return view
    gpu = backend.gpu_index(source)
    if is_protected and gpu is not None and gpu == target._backend.gpu_index(target):
        return target._backend.from_gpu(raw, target)
    return moved(raw, source, target)


class Site:
    """The other library's own back end."""

    def run(
        self, function: Callable[..., _Found], arrays: Sequence[Any], tracked: Collection[int] = ()
    ) -> _Found:
        """`function` on `arrays` as they are here. It differentiates in those at `tracked`."""
        with across():
            return function(*arrays)


class Beside(Site):
    """NumPy for arrays on the host and CuPy for those on a GPU, unless `device` names another."""

    def __init__(self, device: Device | str | None) -> None:
        self._device = None if device is None else registry.device(device)
        self._writes_to_arguments = False

    def device_for(self, source: Device) -> Device:
        if self._device is not None:
            return self._device
        gpu = source._backend.gpu_index(source)
        return CPU if gpu is None else registry.device(f"cuda:{gpu}")

    def at(self, source: Device) -> Beside:
        """The site for arrays that belong on `source`, wherever they come from."""
        device = self.device_for(source)
        return self if device is CPU or device is self._device else Beside(device)

    def run(
        self, function: Callable[..., _Found], arrays: Sequence[Any], tracked: Collection[int] = ()
    ) -> _Found:
        targets = [self.device_for(device_of(array_operand(array))) for array in arrays]
        target = next((device for device in targets if device is not CPU), CPU)
        given = [_lent(array, target, k in tracked) for k, array in enumerate(arrays)]
        if not self._writes_to_arguments:
            try:
                return super().run(function, given)
            except ValueError as error:
                if "read-only" not in str(error):
                    raise
                self._writes_to_arguments = True
        return super().run(function, [x.copy() if type(x) is np.ndarray else x for x in given])


def returned(result: Any, home: Device) -> Any:
    """A routine's result as an array of the other library, by default on its device `home`."""
    value = array_operand(result)
    source = device_of(value)
    return unbox(value) if source._backend is home._backend else moved(unbox(value), source, home)
