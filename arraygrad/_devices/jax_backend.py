"""JAX, whose arrays are immutable and whose widest dtypes depend on a global switch."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from arraygrad._devices import jax_sharding
from arraygrad._devices.base import Backend, Device, patched
from arraygrad._devices.checks import DeviceError
from arraygrad._devices.lengths import ShardedShape
from arraygrad._devices.special_values import with_complex_limits, with_signed_zeros

if TYPE_CHECKING:
    from arraygrad._core.primitive import Primitive

_WRONG_AT_LIMITS = "acos acosh asinh atanh cosh exp expm1 log log1p sign sinh sqrt tanh"

#: Inside ``jax.jit`` nothing can raise, so index checks queue (low, high, axis, size) here.
deferred_index_checks: ContextVar[list[tuple[Any, Any, int, int]]] = ContextVar("index_checks")


@functools.partial(jax.jit, static_argnames="add", donate_argnums=0)
def _update_block(target: Any, starts: Any, block: Any, *, add: bool) -> Any:
    starts = list(starts)
    if add:
        block = block + jax.lax.dynamic_slice(target, starts, block.shape)
    return jax.lax.dynamic_update_slice(target, block, starts)


def _update_slice(target: Any, key: tuple[Any, ...], value: Any, *, add: bool) -> Any:
    """A write that donates `target` where it can, so that it costs the size of the slice."""
    parts = [slice(p, p + 1, 1) if isinstance(p, int) else p for p in key if p is not None]
    traced = isinstance(target, jax.core.Tracer) or isinstance(value, jax.core.Tracer)
    if traced or not parts or not value.size or any(part.step != 1 for part in parts):
        return target.at[key].add(value) if add else target.at[key].set(value)
    block = value.reshape([part.stop - part.start for part in parts])
    return _update_block(target, np.array([part.start for part in parts]), block, add=add)


class JaxBackend(Backend):
    mutable = False
    defers_to_arrays = True
    takes_scalars = True
    target = "jax"
    compiles_across_devices = True
    special_module = "jax.scipy.special"
    special_names: ClassVar[dict[str, str]] = {"psi": "digamma"}
    weak_special_functions = frozenset({
        "beta", "betaln", "dawsn", "exp1", "expi", "expn", "fresnel", "hyp1f1", "hyp2f1",
        "log_ndtr", "poch", "sici", "zeta",
    })  # fmt: skip

    def __init__(self) -> None:
        limits = {name: with_complex_limits(jnp, name) for name in _WRONG_AT_LIMITS.split()}
        mended: dict[str, Any] = {**limits, **with_signed_zeros(jnp)}
        # JAX's sign of -0 is -0.
        mended["sign"] = lambda x: jnp.where(x == 0, jnp.zeros_like(x), limits["sign"](x))
        super().__init__(patched(jnp, **{name: jax.jit(f) for name, f in mended.items()}), "jax")

    def run(
        self,
        primitive: "Primitive",
        device: Device,
        operands: Sequence[Any],
        params: dict[str, Any],
    ) -> Any:
        def run(*raws: Any) -> Any:
            return Backend.run(self, primitive, device, raws, params)

        out = jax_sharding.with_automatic_axes(run, operands)
        shape = params.get("shape")
        if type(shape) is ShardedShape and device._native in shape.sharding.device_set:
            return jax_sharding.placed(out, shape.sharding)
        return out

    def is_staged(self, raw: Any) -> bool:
        return isinstance(raw, jax.core.Tracer)

    def repeat(self, count: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
        if self.is_staged(count):
            return jax.lax.fori_loop(0, count.astype(int), step, state)
        return super().repeat(count, step, state)

    def call_if(self, condition: Any, action: Callable[[], None]) -> None:
        jax.lax.cond(condition, lambda: jax.debug.callback(action), lambda: None)

    def is_followed_by_library(self, raw: Any) -> bool:
        return self.is_staged(raw)

    def detached(self, raw: Any) -> Any:
        return jax.lax.stop_gradient(raw) if self.is_staged(raw) else raw

    def mixes_with_numpy(self, device: Device) -> bool:
        return True

    def is_on_host(self, device: Device) -> bool:
        return bool(device._native.platform == "cpu")

    def call_on_host(
        self,
        function: Callable[..., Any],
        raws: Sequence[Any],
        device: Device,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> Any:
        if any(map(self.is_staged, raws)):
            return jax.pure_callback(function, jax.ShapeDtypeStruct(shape, dtype), *raws)
        return super().call_on_host(function, raws, device, shape, dtype)

    def solve_triangular(self, a: Any, b: Any, *, lower: bool) -> Any:
        return jax.lax.linalg.triangular_solve(a, b, left_side=True, lower=lower)

    def random_floats(
        self,
        seed: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        device: Device,
        *,
        normal: bool,
    ) -> Any:
        key = jax.random.fold_in(jax.random.key(seed >> 32), seed & 0xFFFFFFFF)
        draw = jax.random.normal if normal else jax.random.uniform
        return draw(jax.device_put(key, self.placement(device)), shape, self.native_dtype(dtype))

    def shape_of(self, raw: Any) -> tuple[int, ...]:
        return jax_sharding.shape_of(raw)

    def native_dtype(self, dtype: np.dtype[Any]) -> Any:
        return jax.dtypes.canonicalize_dtype(dtype)

    def numpy_dtype(self, native: Any) -> np.dtype[Any]:
        dtype = np.dtype(native)
        if dtype.kind not in "biufc":
            raise TypeError(f"arraygrad does not support the dtype {dtype}; cast it to float32")
        return dtype

    def offers(self, dtype: np.dtype[Any], device: Device) -> bool:
        return dtype in self._native_dtypes and jax.dtypes.canonicalize_dtype(dtype) == dtype

    def device_name(self, native: Any) -> str:
        return f"jax:{native.platform}:{native.id}"

    def device_of(self, raw: Any) -> Device:
        if isinstance(raw, jax.core.Tracer):
            return self.default_device()
        return self.device(min(raw.devices(), key=lambda native: native.id))

    def default_device(self) -> Device:
        chosen = jax.config.jax_default_device  # A device, a platform's name or None.
        return self.device(chosen if isinstance(chosen, jax.Device) else jax.devices(chosen)[0])

    def device_named(self, name: str) -> Device:
        if name.startswith("jax:gpu") and all(d.platform != "gpu" for d in jax.devices()):
            raise DeviceError(
                f"{name} is not available: JAX sees no GPU. It needs an NVIDIA driver and its "
                'CUDA plugin: pip install "jax[cuda13]".'
            )
        return super().device_named(name)

    def devices(self) -> tuple[Device, ...]:
        return tuple(map(self.device, dict.fromkeys([*jax.devices(), *jax.devices("cpu")])))

    def placement(self, device: Device) -> Any:
        # Arrays that are not committed to a device follow the other operands, sharded ones too.
        return None if device is self.default_device() else device._native

    def from_host(self, array: Any, device: Device) -> Any:
        # Copied first: JAX may adopt aligned host memory, and then assumes that it never changes.
        return jax.device_put(self.staged(array, device), self.placement(device))

    def move(self, raw: Any, device: Device) -> Any:
        return jax.device_put(raw, device._native, may_alias=False)

    def gpu_index(self, device: Device) -> int | None:
        return device._native.local_hardware_id if device._native.platform == "gpu" else None

    def copy(self, raw: Any) -> Any:
        return jnp.array(raw, copy=True)

    def read_slice(self, source: Any, key: tuple[Any, ...]) -> Any:
        return source[key]

    def write_slice(self, target: Any, key: tuple[Any, ...], value: Any) -> Any:
        return _update_slice(target, key, value, add=False)

    def add_to_slice(self, target: Any, key: tuple[Any, ...], value: Any) -> Any:
        return _update_slice(target, key, value, add=True)

    def check_indices(self, indices: Sequence[Any], shape: Sequence[int], axis: int) -> None:
        queue = deferred_index_checks.get(None)
        if queue is None:
            super().check_indices(indices, shape, axis)
            return
        for k, index in enumerate(indices, axis):
            if index.size:
                queue.append((index.min(), index.max(), k, shape[k]))

    def _check_extremes(self, extremes: Any, shape: Sequence[int], axis: int) -> None:
        check = functools.partial(super()._check_extremes, shape=shape, axis=axis)
        if isinstance(extremes, jax.core.Tracer):  # Inside the user's own jax.jit.
            jax.debug.callback(check, extremes)
        else:
            check(extremes)

    def gather(self, source: Any, indices: Sequence[Any], axis: int) -> Any:
        return source[(slice(None),) * axis + tuple(indices)]

    def scatter(self, target: Any, indices: Sequence[Any], axis: int, value: Any) -> Any:
        return target.at[(slice(None),) * axis + tuple(indices)].set(value)

    def scatter_add(self, target: Any, indices: Sequence[Any], axis: int, value: Any) -> Any:
        return target.at[(slice(None),) * axis + tuple(indices)].add(value)
