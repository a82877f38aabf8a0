"""Random draws: primitives without operands, whose state is a NumPy generator on the host."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from arraygrad._core.mode import current_trace
from arraygrad._core.primitive import Primitive
from arraygrad._core.value import (
    DType,
    Level,
    Params,
    Shape,
    Spec,
    Value,
    box,
    innermost_level,
    next_rank,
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
        with backend.xp.empty(0, device=place).device:
            return getattr(library.random.default_rng(seed), self.method)(self.shape, dtype=dtype)


#: Gives the numbers of one draw again.
_Repeat = Callable[[], Value]
_active: ContextVar[_Pass | None] = ContextVar("draws", default=None)


@dataclass
class _Pass:
    """One run of a block that records or repeats draws."""

    repeats: list[_Repeat]
    #: What is left to repeat; None while recording.
    remaining: Iterator[_Repeat] | None
    trace: Any
    outer: _Pass | None


class Draws:
    """The draws of a block of code that is going to be run again.

    The first ``with draws:`` block draws as usual. Each later one gets the same numbers in the
    same order, and advances no generator. Outside jit only the generators' states are kept.
    """

    def __init__(self) -> None:
        self._repeats: list[_Repeat] = []
        self._recorded = False

    def __enter__(self) -> None:
        remaining = iter(self._repeats) if self._recorded else None
        self._recorded = True
        _active.set(_Pass(self._repeats, remaining, current_trace(), _active.get()))

    def __exit__(self, *error: object) -> None:
        finished: Any = _active.get()
        _active.set(finished.outer)


def _fresh(stream: Stream, law: Law) -> tuple[Value, _Repeat]:
    if (trace := current_trace()) is not None:
        node = trace.process(draw, (), {"stream": stream, "law": law})
        return node, lambda: node
    bits = stream.source.bit_generator
    state = bits.state

    def repeat() -> Value:
        twin = type(bits)(0)
        twin.state = state
        return law.sample(np.random.Generator(twin))

    return law.sample(stream.source), repeat


def _take(run: _Pass | None, stream: Stream, law: Law) -> tuple[Value, _Repeat]:
    # A graph that is being traced inside the block draws later, when it runs.
    if run is None or run.trace is not current_trace():
        return _fresh(stream, law)
    if run.remaining is None:
        value, repeat = _take(run.outer, stream, law)
        run.repeats.append(repeat)
        return value, repeat
    earlier = next(run.remaining, None)
    if earlier is None or (value := earlier()).shape != law.shape:
        raise RuntimeError(
            "a function drew other random numbers when it was recomputed for the backward pass. "
            "Make it draw the same shapes in the same order each time, or draw outside it."
        )
    return value, earlier


def _mapping_levels(stream: Stream) -> list[Any]:
    """The running vmaps whose examples each get their own draw, the outermost first."""
    trace = current_trace()
    floor = max(stream.born, 0 if trace is None else trace.rank)
    found = []
    level: Any = innermost_level.get()
    while isinstance(level, Level):
        if level.rank > floor and getattr(level, "examples", None) is not None:
            found.append(level)
        level = level._token.old_value
    return found[::-1]


def _draw(*, stream: Stream, law: Law) -> Value:
    levels = _mapping_levels(stream)
    if levels:
        law = replace(law, shape=(*(level.examples for level in levels), *law.shape))
    value = _take(_active.get(), stream, law)[0]
    for level in levels:
        value = level.per_example(value)
    return value


def _restart(*, stream: Stream, seed: Any) -> Value:
    stream.restart(seed)
    if (trace := current_trace()) is not None:
        trace.process(restart, (), {"stream": stream, "seed": seed})
    return np.True_


class _Effect(Primitive):
    """With no operand to bring a level, its function finds the running ones by itself."""

    impure = True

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
