"""Ways out of arraygrad, and their refusal for tracked values."""

from typing import Any

import numpy as np

from arraygrad._array.handle import (
    Handle,
    Storage,
    View,
    is_writable_buffer,
    locate,
    read,
    storage_of,
)
from arraygrad._autograd.imperative import ImperativeTape, is_imperative
from arraygrad._autograd.tape import Recorded
from arraygrad._core.mode import current_trace
from arraygrad._core.pins import copy_buffer
from arraygrad._core.value import Tracer, Value, concrete, layers, stop_gradient
from arraygrad._errors import GradientLostError

_WAYS_OUT = (
    "Keep computing with xp functions, or say what you mean: ag.stop_gradient(x) makes it a "
    "constant, x.item() reads a number, and ag.custom_vjp gives foreign code a derivative."
)


def refuse_if_tracked(value: Value, action: str, advice: str = _WAYS_OUT) -> None:
    """Raise GradientLostError, now and again when the transform exits, in case it is swallowed."""
    levels = [layer.level for layer in layers(value) if layer.level.differentiates]
    if levels:
        error = GradientLostError(f"{action} would lose the gradient of a tracked value. {advice}")
        for level in levels:
            if type(level) is not ImperativeTape:
                level.failure = level.failure or error
        raise error


def detached(handle: Handle) -> Any:
    """A handle to the same contents without derivatives; the same memory, as in PyTorch."""
    root, path = locate(handle)
    value = root._value
    if current_trace() is None and is_imperative(value) and is_writable_buffer(value.primal):
        if value.private:  # The tape may have saved this memory without protection.
            value = Recorded(value.level, copy_buffer(value.primal), value.node, private=False)
            root._value = value
            storage_of(root).owned = False
        alias = handle._of(value.primal, Storage(borrowed=True))
        return handle._of(None, View(alias, path)) if path else alias
    return snapshot(handle)


def snapshot(handle: Handle) -> Any:
    """A new handle to the present contents, without derivatives."""
    value = stop_gradient(read(handle))
    return handle._of(copy_buffer(value) if is_writable_buffer(value) else value)


def exported(handle: Handle, action: str) -> Value:
    """The untracked contents of `handle`, sharing its memory where they are not computed."""
    value = read(handle)
    refuse_if_tracked(value, action)
    if isinstance(value, Tracer):
        value = concrete(value, action)
        if type(value) is np.ndarray:
            value = value.view()
            value.flags.writeable = False  # A write to it could not reach the compiled function.
        return value
    root = locate(handle)[0]
    if isinstance(root._value, Tracer):  # Tracked, but under no_grad.
        return read(detached(handle))
    if is_writable_buffer(root._value):
        storage_of(root).borrowed = True
    return value
