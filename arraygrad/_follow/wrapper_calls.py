"""The table's entries for objects that hold a function: partials, caches and weak references."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from arraygrad._array import export
from arraygrad._array.shadows import shadows
from arraygrad._core.mode import changed_mode
from arraygrad._errors import GradientLostError
from arraygrad._follow import (
    attributes,
    twins,
    unseen,
)
from arraygrad._follow.callees import resolve
from arraygrad._follow.lifting import Lifter
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replaces_instances

Function = Callable[..., Any]


@replaces_instances(functools.partial)
def _partial(partial: Any) -> Function:
    function, args, keywords = (attributes.get(partial, n) for n in ("func", "args", "keywords"))
    if (reads := current_reads()) is not None:
        reads.open(keywords)
    return functools.partial(resolve(function), *args, **keywords)


replaces_instances(staticmethod)(lambda method: resolve(attributes.get(method, "__func__")))


def _rereading(function: Any, /, *args: Any) -> Any:
    reads = current_reads()
    return (
        function(*args) if reads is None else reads.reread(function, *args, subject=repr(function))
    )


replaces_instances(weakref.ref)(lambda reference: functools.partial(_rereading, reference))


def _untraced(function: Any, keywords: tuple[Any, ...], /, *args: Any) -> Any:
    """A cache must not keep the stand-ins of a trace."""
    count = len(args) - len(keywords)
    with changed_mode(trace=None):
        return function(*args[:count], **dict(zip(keywords, args[count:])))


def _call_cached(cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    lifter, reads = Lifter(), current_reads()
    lifter.arguments(args, kwargs)
    inner = attributes.get(cached, "__wrapped__")
    is_fixed = reads is None or (reads.is_known(cached) and all(map(reads.is_known, lifter.others)))
    if not lifter.arrays and is_fixed and not (shadows and getattr(inner, "__closure__", None)):
        with unseen.failures_held() as refusals, export.unseen_code(unseen.name_of(cached)):
            try:
                if reads is None:
                    return cached(*args, **kwargs)
                reads.hand_over((args, kwargs), with_attributes=False)
                given = (cached, tuple(kwargs), *args, *kwargs.values())
                return reads.reread(
                    _untraced, *given, subject=f"the result of {unseen.name_of(cached)}"
                )
            except GradientLostError:
                pass
        del refusals
    # It computes with tracked values. What it gives is remembered only until the transform ends.
    if lifter.arrays:
        return resolve(inner)(*args, **kwargs)
    key = cached, args, tuple(kwargs.items())
    if key not in _memos:
        if not _memos:
            twins.releases.append(_memos.clear)
        _memos[key] = resolve(inner)(*args, **kwargs)
    return _memos[key]


_memos: dict[Any, Any] = {}
replaces_instances(type(functools.cache(id)))(
    lambda cached: functools.partial(_call_cached, cached)
)
