"""Noticing that another library is differentiating, or compiling, the arguments of a call."""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from arraygrad._array.array import Array, unwrap, wrap
from arraygrad._array.handle import peek
from arraygrad._array.operands import array_operand, is_array
from arraygrad._core.value import Buffer, Tracer, Value, innermost_level
from arraygrad._devices.base import Backend
from arraygrad._devices.registry import backend_of_array
from arraygrad._errors import NotDifferentiableError
from arraygrad._transforms import trees

#: ``bridge(function, args, kwargs)`` is that call as a step of the other library's graph.
Bridge: TypeAlias = Callable[[Callable[..., Any], Any, dict[str, Any]], Any]

_P = ParamSpec("_P")
_T = TypeVar("_T")
_NEVER_FOLLOWED = frozenset({np.ndarray, np.float64, float, int})
_is_across: ContextVar[bool] = ContextVar("across", default=False)


@contextmanager
def across() -> Iterator[None]:
    """Inside its block the bridge is crossed, and the other library sees no derivative."""
    token = _is_across.set(True)
    try:
        yield
    finally:
        _is_across.reset(token)


@contextmanager
def refusing_writes(arguments: Any) -> Iterator[None]:
    """A write to one of these could not reach the other library's graph."""
    before = [(array, array._value) for array in arguments if type(array) is Array]
    yield
    if any(array._value is not value for array, value in before):
        raise NotDifferentiableError(
            "the function writes to an argument that PyTorch or JAX is tracking. Write to a copy "
            "and return that, or to update parameters, call it under torch.no_grad()."
        )


def _follower(leaf: Any) -> Backend | None:
    """The library that may differentiate what is made of `leaf`."""
    if type(leaf) is Array:
        value = peek(leaf)
        leaf = value.raw if type(value) is Buffer else None
    backend = None if leaf is None or type(leaf) in _NEVER_FOLLOWED else backend_of_array(leaf)
    return backend if backend is not None and backend.is_followed_by_library(leaf) else None


def is_staged_outside(value: Value) -> bool:
    """Whether `value` has come into a transform from a function that JAX may be differentiating."""
    if isinstance(value, Tracer):
        return any(map(is_staged_outside, value.parts()))
    is_staged = type(value) is Buffer and value.device._backend.is_staged(value.raw)
    return is_staged and not _is_across.get()


def _as_array(leaf: Any) -> Any:
    return wrap(array_operand(leaf)) if is_array(leaf) and type(leaf) is not Array else leaf


def _for_arrays(bridge: Bridge, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The libraries take their own arrays, but `function` and its caller work with Arrays."""
    leaves, structure = trees.flatten((args, kwargs))
    spots = {k for k, leaf in enumerate(leaves) if type(leaf) is Array and _follower(leaf)}

    def call(*given: Any) -> Any:
        arrays = [_as_array(leaf) if k in spots else leaf for k, leaf in enumerate(given)]
        args, kwargs = structure.unflatten(arrays)
        with refusing_writes(arrays[k] for k in spots):
            return function(*args, **kwargs)

    raws = [unwrap(leaf) if k in spots else leaf for k, leaf in enumerate(leaves)]
    return trees.map_leaves(_as_array, bridge(call, raws, {}))


def bridge_for(args: Any, kwargs: dict[str, Any]) -> Bridge | None:
    """The bridge that a call needs, if any."""
    if "torch" not in sys.modules and "jax" not in sys.modules:
        return None
    if not kwargs and _NEVER_FOLLOWED.issuperset(map(type, args)):
        return None
    if innermost_level.get() is not None or _is_across.get():
        return None
    leaves = trees.flatten((args, kwargs))[0]
    backend = next(filter(None, map(_follower, leaves)), None)
    if backend is None:
        return None
    arrays = [leaf for leaf in leaves if type(leaf) is Array]
    if any(isinstance(peek(array), Tracer) for array in arrays):
        return None  # The imperative tape tracks the call.
    bridge = importlib.import_module(f"{__package__}.for_{backend.name}").call_in_graph
    return functools.partial(_for_arrays, bridge) if arrays else bridge


def bridging(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """`function`, whose results PyTorch and JAX can differentiate by our rules."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        bridge = bridge_for(args, kwargs)
        return function(*args, **kwargs) if bridge is None else bridge(function, args, kwargs)

    return call
