"""Random draws: primitives whose state is a NumPy generator on the host."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arraygrad._core.mode import current_trace, observers, reproducible
from arraygrad._core.primitive import Primitive
from arraygrad._core.traits import ARRAY_FUNCTION, Effect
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
    stop_gradient,
    to_host,
)
from arraygrad._core.watches import note_generator
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU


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

    def _choices(self, source: np.random.Generator, *chances: Any) -> Any:
        """`shape` may have axes for examples before those of `size`. Each example draws anew."""
        options = dict(self.options)
        examples = self.shape[: len(self.shape) - len(options["size"])]
        rows = [
            source.choice(p=chances[0][at] if chances else None, **options)
            for at in np.ndindex(examples)
        ]
        return np.array(rows, self.dtype).reshape(self.shape)

    def sample(self, source: np.random.Generator, *parameters: Any) -> Value:
        device = self.device
        if self.method in ("random", "standard_normal") and not device._backend.is_on_host(device):
            # The library's own generator spares an accelerator the upload.
            seed, normal = int(source.integers(2**63)), self.method == "standard_normal"
            raw = device._backend.random_floats(seed, self.shape, self.dtype, device, normal=normal)
            return box(raw, device)
        if self.method == "permutation":
            ordered = np.broadcast_to(np.arange(self.shape[-1], dtype=self.dtype), self.shape)
            drawn = source.permuted(ordered, axis=-1, out=ordered.copy())
        elif self.method == "choice":
            drawn = self._choices(source, *parameters)
        elif parameters:
            drawn = getattr(source, self.method)(*parameters, size=self.shape).astype(self.dtype)
        else:
            method = getattr(source, self.method)
            drawn = method(size=self.shape, dtype=self.dtype, **dict(self.options))
        return drawn if device is CPU else box(device._backend.from_host(drawn, device), device)


def _sample(stream: Stream, law: Law, operands: Sequence[Value]) -> Value:
    if (trace := current_trace()) is not None:
        return trace.process(draw, tuple(operands), {"stream": stream, "law": law})
    parameters = [np.array(to_host(x, "a parameter of a distribution")) for x in operands]
    note_generator(stream.source)
    if not observers:
        return law.sample(stream.source, *parameters)
    bits = stream.source.bit_generator
    state = bits.state

    def repeat() -> Value:
        twin = type(bits)(0)
        twin.state = state
        return law.sample(np.random.Generator(twin), *parameters)

    return reproducible(law.sample(stream.source, *parameters), repeat)


def mapping_levels(stream: Stream) -> list[Any]:
    """The running vmaps whose examples each get their own draw, the outermost first."""
    trace = current_trace()
    floor = max(stream.born, 0 if trace is None else trace.rank)
    mapping = (level for level in running_levels() if type(getattr(level, "examples", None)) is int)
    return sorted((level for level in mapping if level.rank > floor), key=lambda level: level.rank)


def _draw(*operands: Value, stream: Stream, law: Law) -> Value:
    """The `operands` are parameters that decide how many numbers of the stream are used up."""
    levels, parameters = mapping_levels(stream), list(map(stop_gradient, operands))
    for level in reversed(levels):
        parameters = [level.stacked(x, level.examples) for x in parameters]
    if levels:
        law = replace(law, shape=(*(level.examples for level in levels), *law.shape))
    value = _sample(stream, law, parameters)
    for level in levels:
        value = level.per_example(value)
    return value


def _restart(*, stream: Stream, seed: Any) -> np.bool:
    stream.restart(seed)
    if (trace := current_trace()) is not None:
        trace.process(restart, (), {"stream": stream, "seed": seed})
    return np.True_


class _Effect(Primitive):
    """There may be no operand to bring a level, so its function finds the running ones."""

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        # Not through an observer, which would step aside and so miss `reproducible`.
        return self.numpy(*args, **params)

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        return self.numpy(*(box(raw, device) for raw in args), **params)

    def result_device(self, device: Device, params: Params) -> Device:
        return params["law"].device if "law" in params else CPU


draw: Primitive = _Effect(
    "random_draw",
    _draw,
    infer=lambda *operands, stream, law: Spec(law.shape, law.dtype),
    traits=ARRAY_FUNCTION.but(effect=Effect.IMPURE),
)
restart: Primitive = _Effect(
    "random_restart",
    _restart,
    infer=lambda *, stream, seed: Spec((), np.dtype(bool)),
    traits=ARRAY_FUNCTION.but(effect=Effect.IMPURE),
)
