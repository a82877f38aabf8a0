"""A namespace in which every floating array is on the tape, so that the suite tests recording."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import arraygrad as ag

#: The suite reads its results through these, which refuse a tracked array.
_EXPORTS = ("__float__", "__complex__", "__array__", "__dlpack__")


def _tracked(result: Any) -> Any:
    if type(result) in (tuple, list):
        return type(result)(map(_tracked, result))
    if isinstance(result, ag.Array) and result.dtype.kind in "fc" and not result.requires_grad:
        xp = result.__array_namespace__()
        # A copy of the leaf, because the suite writes to its arrays and a leaf refuses that.
        return xp.asarray(xp.asarray(result, requires_grad=True), copy=True)
    return result


def _tracking(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda *args, **options: _tracked(function(*args, **options)))


def _detaching(export: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(export)
    def detached_export(self: ag.Array, /, *args: Any, **options: Any) -> Any:
        return export(self.detach() if self.requires_grad else self, *args, **options)

    return detached_export


def _with_tracking(namespace: Any) -> SimpleNamespace:
    members = {name: getattr(namespace, name) for name in dir(namespace) if name[0] != "_"}
    for name, member in members.items():
        if callable(member) and not isinstance(member, type):
            members[name] = _tracking(member)
    return SimpleNamespace(**members, __name__=namespace.__name__)


def tracked_namespace(backend: Any) -> SimpleNamespace:
    """``ag.namespace(backend)`` with tracked results. It changes `Array` for the whole process."""
    for name in _EXPORTS:
        setattr(ag.Array, name, _detaching(getattr(ag.Array, name)))
    xp = ag.namespace(backend)
    tracked = _with_tracking(xp)
    tracked.linalg, tracked.fft = _with_tracking(xp.linalg), _with_tracking(xp.fft)
    tracked.__array_api_version__ = xp.__array_api_version__
    tracked.__array_namespace_info__ = xp.__array_namespace_info__
    return tracked
