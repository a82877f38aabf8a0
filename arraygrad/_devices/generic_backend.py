"""Any other array API namespace. What its arrays can do is found out by trying."""

from __future__ import annotations

import contextlib
import math
import pickle
import pkgutil
import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from arraygrad._devices.base import Backend, Device

if TYPE_CHECKING:
    from arraygrad._core.primitive import Primitive

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_by_token: dict[str, GenericBackend] = {}


def _takes_writes(xp: Any) -> bool:
    probe = xp.zeros((2,), dtype=xp.float32)
    try:
        probe[:1, ...] = xp.ones((1,), dtype=xp.float32)
    except Exception:  # The standard does not say how an immutable array refuses.
        return False
    return True


def _recipe(xp: Any) -> str | bytes:
    """How another process can get `xp`: its pickle if it has one, or else its name."""
    try:
        return pickle.dumps(xp)
    except (pickle.PicklingError, TypeError, AttributeError):
        return getattr(xp, "__name__", type(xp).__name__)


def _restore(token: str, recipe: str | bytes) -> Backend:
    """Pickles name this function, so it has to stay here."""
    from arraygrad._devices.registry import backend_of_namespace

    if token in _by_token:
        return _by_token[token]
    if isinstance(recipe, bytes):
        return backend_of_namespace(pickle.loads(recipe))
    try:
        return backend_of_namespace(pkgutil.resolve_name(recipe))
    except (ImportError, AttributeError, ValueError) as error:
        raise pickle.UnpicklingError(
            f"the namespace {recipe} was made at run time in another process, and cannot be "
            "imported here. Define it in a module, or call ag.namespace in each process."
        ) from error


class GenericBackend(Backend):
    def __init__(self, xp: Any, name: str) -> None:
        super().__init__(xp, name)
        self.mutable = _takes_writes(xp)
        self._token = uuid.uuid4().hex
        _by_token[self._token] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._token, _recipe(self.xp))

    def run(
        self, primitive: Primitive, device: Device, operands: Sequence[Any], params: dict[str, Any]
    ) -> Any:
        try:
            return super().run(primitive, device, operands, params)
        except AttributeError as error:
            owners = (self.xp, getattr(self.xp, "linalg", self), getattr(self.xp, "fft", self))
            if not any(error.obj is owner for owner in owners):
                raise
        except NotImplementedError:
            pass
        # The extensions are optional, and older versions of the standard have fewer functions.
        return self.run_on_host(primitive, device, operands, params)

    def device_name(self, native: Any) -> str:
        return self.name if native is None else super().device_name(native)

    def device_of(self, raw: Any) -> Device:
        mask = getattr(raw, "mask", None)
        if hasattr(mask, "shape") and not bool(self.xp.all(self.xp.asarray(mask) == False)):  # noqa: E712
            raise TypeError(
                "arrays with masked entries are not supported, because derivatives would count "
                "those entries. Fill them in, and select with xp.where."
            )
        return self.device(getattr(raw, "device", None))

    def to_host(self, raw: Any) -> np.ndarray[Any, Any]:
        refusals = contextlib.suppress(BufferError, RuntimeError, TypeError, ValueError)
        if hasattr(raw, "__array__"):
            with refusals:
                return np.asarray(raw)
        if hasattr(raw, "__dlpack__"):
            with refusals:
                # Old exporters refuse read-only memory, and a copy is never that.
                return np.array(np.from_dlpack(self.copy(raw)))
            with refusals:
                return np.from_dlpack(raw, device="cpu")
        # All that the standard promises.
        dtype = self.numpy_dtype(raw.dtype)
        flat, convert = self.xp.reshape(raw, (-1,)), _PYTHON_TYPES[dtype.kind]
        numbers = [convert(flat[i]) for i in range(math.prod(raw.shape))]
        return np.array(numbers, dtype).reshape(raw.shape)

    def write_slice(self, target: Any, key: tuple[Any, ...], value: Any) -> Any:
        if self.mutable:
            return super().write_slice(target, key, value)
        count = math.prod(value.shape)
        if not count:
            return target
        # Each element looks up what is written to it, if anything.
        sources = np.full(target.shape, -1)
        sources[(*key, ...)] = np.arange(count).reshape(value.shape)
        xp, device = self.xp, self.device_of(target)
        found = xp.take(
            xp.reshape(value, (count,)), self.from_host(sources.ravel() % count, device)
        )
        written = self.from_host(sources >= 0, device)
        return xp.where(written, xp.reshape(found, target.shape), target)
