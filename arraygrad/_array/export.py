"""Ways out of arraygrad, and their refusal for tracked values."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from arraygrad._array import probes, swallowed
from arraygrad._array.handle import (
    Handle,
    Storage,
    View,
    is_writable_buffer,
    locate,
    peek,
    read,
    storage_of,
)
from arraygrad._array.shadows import followed
from arraygrad._autograd.imperative import ImperativeTape, is_imperative
from arraygrad._autograd.tape import Recorded
from arraygrad._concurrency import PerThread
from arraygrad._core.mode import current_trace
from arraygrad._core.pins import copy_buffer
from arraygrad._core.value import Tracer, Value, concrete, layers, stop_gradient
from arraygrad._errors import GradientLostError, user_line

_WAYS_OUT = (
    "Use NumPy's or xp's functions in its place, make the value a constant with "
    "ag.stop_gradient(x), or give the code a derivative with ag.custom_vjp or ag.implicit."
)
_NOT_FOLLOWED = (
    "On the imperative tape, decorate the function with ag.follow, so that NumPy's arrays and "
    "Python's numbers can hold tracked values."
)

#: The name of the running call that followed code made, if that call is not followed itself.
_unseen: PerThread[str | None] = PerThread("unseen", None)
unseen_caller = _unseen.get
enter_followed_code = functools.partial(_unseen.set, None)


@contextmanager
def unseen_code(name: str | None) -> Iterator[None]:
    token = _unseen.set(name)
    try:
        yield
    finally:
        _unseen.reset(token)


def refuse_if_tracked(value: Value, action: str) -> None:
    """Raise GradientLostError, now and again when the transform exits, in case it is swallowed."""
    tracked = [layer for layer in layers(value) if layer.level.differentiates]
    if not tracked:
        return
    is_imperative_only = all(type(layer.level) is ImperativeTape for layer in tracked)
    caller, (filename, line) = unseen_caller(), user_line()
    subject = action if caller is None else f"{caller} has no derivative here: {action}"
    advice = (
        f"{_NOT_FOLLOWED} " if is_imperative_only and caller is None and not followed.get() else ""
    )
    error = GradientLostError(
        f"{subject} would lose the gradient of a tracked value, at {filename}:{line}. "
        f"{advice}{_WAYS_OUT}"
    )
    for layer in tracked:
        if type(layer) is not Recorded or type(layer.level) is not ImperativeTape:
            layer.level.failure = layer.level.failure or error
        elif probes.is_called_by_library():
            swallowed.raise_at_backward(layer.node, error)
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


def is_known(handle: Handle) -> bool:
    """Whether the contents can be looked at, which they cannot under vmap or while jit traces."""
    return current_trace() is None and all(t.level.differentiates for t in layers(peek(handle)))
