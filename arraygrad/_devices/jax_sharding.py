"""JAX arrays that are spread over several devices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, SingleDeviceSharding

from arraygrad._devices.lengths import ShardedShape


def _sharding_of(raw: Any) -> Any:
    """None unless `raw` is a concrete array on several devices."""
    if isinstance(raw, jax.core.Tracer):
        return None
    sharding = getattr(raw, "sharding", None)
    return None if type(sharding) is SingleDeviceSharding else sharding


def shape_of(raw: Any) -> tuple[int, ...]:
    if (sharding := _sharding_of(raw)) is None:
        return tuple(raw.shape)
    shape = ShardedShape(raw.shape)
    shape.sharding = sharding
    return shape


def _is_explicit(sharding: Any) -> bool:
    return type(sharding) is NamedSharding and bool(getattr(sharding.mesh, "explicit_axes", ()))


def _automatic(sharding: Any) -> Any:
    if not _is_explicit(sharding):
        return sharding
    return NamedSharding(
        jax.sharding.Mesh(sharding.mesh.devices, sharding.mesh.axis_names), sharding.spec
    )


def placed(raw: Any, sharding: Any) -> Any:
    if isinstance(raw, jax.core.Tracer):
        return jax.lax.with_sharding_constraint(raw, _automatic(sharding))
    return jax.device_put(raw, sharding)


def with_automatic_axes(function: Callable[..., Any], raws: Sequence[Any]) -> Any:
    """``function(*raws)``, with XLA choosing the shardings even on a mesh with explicit axes.

    On those, JAX refuses every operation whose result's sharding it would have to choose, such as
    the sum across devices in a matrix product. Changing the mesh's type moves no data.
    """
    shardings = list(map(_sharding_of, raws))
    mesh = next((sharding.mesh for sharding in shardings if _is_explicit(sharding)), None)
    if mesh is None:
        return function(*raws)

    def restored(raw: Any) -> Any:
        sharding = _sharding_of(raw)
        if type(sharding) is not NamedSharding:
            return raw
        return jax.device_put(raw, NamedSharding(mesh, sharding.spec))

    with jax.set_mesh(None):
        moved = [jax.device_put(x, _automatic(s)) if s else x for x, s in zip(raws, shardings)]
        return jax.tree.map(restored, function(*moved))
