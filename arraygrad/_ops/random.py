"""Random draws: primitives without operands, whose state is a NumPy generator on the host."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arraygrad._core.mode import current_trace, observers, reproducible
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import (
    DType,
    Params,
    Shape,
    Spec,
    Value,
    ValueLike,
    box,
    next_rank,
    running_levels,
)
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.hosting import is_on_host


class Stream:
    """The state of a generator.

    Transforms up to the rank `born` were running when it was seeded. A loop would seed it anew
    for each example, so the examples of those share its draws.
    """

    def __init__(self, seed: Any) -> None:
        self.restart(seed)

    def restart(self, seed: Any) -> None:
        self.source = np.random.default_rng(seed)
        shared = seed is None or isinstance(seed, np.random.Generator | np.random.BitGenerator)
        self.born = 0 if shared else next_rank()


class LocalStream(Stream, threading.local):
    """The state of a generator that a compiled function creates, in each call and thread."""


@dataclass(frozen=True, eq=False)
class Law:
    """What to draw: the method of NumPy's generator, and its arguments besides size and dtype."""

    method: str
    shape: Shape
    dtype: DType
    device: Device
    options: tuple[tuple[str, Any], ...] = ()

    def sample(self, source: np.random.Generator) -> Value:
        device = self.device
        if self.method in ("random", "standard_normal") and not is_on_host(device):
            return box(self.sample_natively(int(source.integers(2**63))), device)
        if self.method == "permutation":
            ordered = np.broadcast_to(np.arange(self.shape[-1], dtype=self.dtype), self.shape)
            drawn = source.permuted(ordered, axis=-1, out=ordered.copy())
        else:
            method = getattr(source, self.method)
            drawn = method(size=self.shape, dtype=self.dtype, **dict(self.options))
        return drawn if device is CPU else box(device._backend.from_host(drawn, device), device)

    def sample_natively(self, seed: int) -> Any:
        """Floats from the library's own generator, which spares an accelerator the upload."""
        backend, is_uniform = self.device._backend, self.method == "random"
        library = importlib.import_module(backend.name)
        dtype = backend.native_dtype(self.dtype)
        place = backend.placement(self.device)
        if backend.name == "jax":
            key = library.random.fold_in(library.random.key(seed >> 32), seed & 0xFFFFFFFF)
            function = library.random.uniform if is_uniform else library.random.normal
            return function(library.device_put(key, place), self.shape, dtype)
        if backend.name == "torch":
            generator = library.Generator(self.device._native).manual_seed(seed)
            function = library.rand if is_uniform else library.randn
            return function(self.shape, generator=generator, dtype=dtype, device=place)
        with self.device._native:
            return getattr(library.random.default_rng(seed), self.method)(self.shape, dtype=dtype)


def _sample(stream: Stream, law: Law) -> Value:
    if (trace := current_trace()) is not None:
        return trace.process(draw, (), {"stream": stream, "law": law})
    if not observers:
        return law.sample(stream.source)
    bits = stream.source.bit_generator
    state = bits.state

    def repeat() -> Value:
        twin = type(bits)(0)
        twin.state = state
        return law.sample(np.random.Generator(twin))

    return reproducible(law.sample(stream.source), repeat)


def mapping_levels(stream: Stream) -> list[Any]:
    """The running vmaps whose examples each get their own draw, the outermost first."""
    trace = current_trace()
    floor = max(stream.born, 0 if trace is None else trace.rank)
    mapping = (level for level in running_levels() if getattr(level, "examples", None) is not None)
    return sorted((level for level in mapping if level.rank > floor), key=lambda level: level.rank)


def _draw(*, stream: Stream, law: Law) -> Value:
    levels = mapping_levels(stream)
    if levels:
        law = replace(law, shape=(*(level.examples for level in levels), *law.shape))
    value = _sample(stream, law)
    for level in levels:
        value = level.per_example(value)
    return value


def _restart(*, stream: Stream, seed: Any) -> np.bool:
    stream.restart(seed)
    if (trace := current_trace()) is not None:
        trace.process(restart, (), {"stream": stream, "seed": seed})
    return np.True_


class _Effect(Primitive):
    """With no operand to bring a level, its function finds the running ones by itself."""

    impure = True

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        # Not through an observer, which would step aside and so miss `reproducible`.
        return self.numpy(**params)

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return self.numpy(**params)

    def result_device(self, device: Device, params: Params) -> Device:
        return params["law"].device if "law" in params else CPU


draw: Primitive = _Effect(
    "random_draw", _draw, infer=lambda *, stream, law: Spec(law.shape, law.dtype)
)
restart: Primitive = _Effect(
    "random_restart", _restart, infer=lambda *, stream, seed: Spec((), np.dtype(bool))
)
