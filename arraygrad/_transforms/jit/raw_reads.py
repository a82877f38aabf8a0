"""Whether anything but arraygrad can have read a captured raw array during a trace.

NumPy and Python read a raw array unseen, and what they compute from it is frozen into the graph.
So the trace notes at which expressions each raw array reached it. If those account for every use
in the code, the array is a plain input. Otherwise each call has to compare its contents.
"""

import sys
import types
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from arraygrad._array.handle import memory_key
from arraygrad._transforms.jit.bytecode import ANY, Span, Use, facts_of, spans_of
from arraygrad._transforms.jit.surroundings import Place, Surroundings

_MAX_ITEMS = 256


@dataclass
class _Handovers:
    """How one block of memory came to arraygrad."""

    #: The expressions that were being evaluated, in all of the user's frames.
    sites: set[tuple[types.CodeType, Span | None]] = field(default_factory=set)
    #: The variables that held it then, with the keys that lead to it.
    variables: set[tuple[types.CodeType, str, tuple[Any, ...]]] = field(default_factory=set)
    #: The identities of the arrays over this memory.
    arrays: set[int] = field(default_factory=set)
    through_unknown_code: bool = False


def _keys_to(holder: Any, raw: Any, memory: Hashable, depth: int = 3) -> list[tuple[Any, ...]]:
    """The ways from `holder` to the array `raw`, or to a view of its memory."""
    if holder is raw or (type(holder) is np.ndarray and memory_key(holder) == memory):
        return [()]
    if not depth or not isinstance(holder, list | tuple | dict):
        return []
    if len(holder) > _MAX_ITEMS:
        return [(ANY,)]
    items = holder.items() if isinstance(holder, dict) else enumerate(holder)
    return [
        (k, *rest) for k, item in list(items) for rest in _keys_to(item, raw, memory, depth - 1)
    ]


def _users_frames(outermost: types.FrameType) -> list[types.FrameType]:
    frames = []
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None and frame is not outermost:
        if not frame.f_globals.get("__name__", "").startswith("arraygrad."):
            frames.append(frame)
        frame = frame.f_back
    return frames


def lines_running(outermost: types.FrameType) -> dict[types.CodeType, int]:
    return {frame.f_code: frame.f_lineno for frame in _users_frames(outermost)}


def is_used_after(
    lines: dict[types.CodeType, int], raw: Any, memory: Hashable, outermost: types.FrameType
) -> bool:
    """Whether a variable still holds `raw`, and is used below the line that `lines` gives."""
    return any(
        use.kind != "metadata" and use.line > lines.get(frame.f_code, 0)
        for frame in _users_frames(outermost)
        for name, value in dict(frame.f_locals).items()
        if isinstance(value, np.ndarray) and _keys_to(value, raw, memory)
        for use in facts_of(frame.f_code).uses.get(name, ())
    )


class RawReads:
    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._handovers: dict[Hashable, _Handovers] = {}
        self._noted: set[Hashable] = set()

    def note(self, raw: Any, memory: Hashable, outermost: types.FrameType) -> None:
        """Record that the code running inside the frame `outermost` gives `raw` to arraygrad."""
        record = self._handovers.setdefault(memory, _Handovers())
        record.arrays.add(id(raw))
        frames = _users_frames(outermost)
        signature = memory, *((id(frame.f_code), frame.f_lasti) for frame in frames)
        if signature in self._noted:
            return
        self._noted.add(signature)
        for frame in frames:
            code = frame.f_code
            held = [
                (code, name, keys)
                for name, value in dict(frame.f_locals).items()
                for keys in _keys_to(value, raw, memory)
            ]
            if code in self._surroundings.codes:
                record.sites.add((code, spans_of(code)[frame.f_lasti // 2]))
                record.variables.update(held)
            elif held or frame is frames[0]:
                record.through_unknown_code = True

    def has_views(self, raw: Any, memory: Hashable) -> bool:
        """Whether the trace was given other arrays over the memory of `raw`."""
        return memory in self._handovers and bool(self._handovers[memory].arrays - {id(raw)})

    def are_ruled_out(self, place: Place, memory: Hashable) -> bool:
        """Whether each use of the array in `place` ignores its contents or gave it to arraygrad."""
        record = self._handovers.get(memory, _Handovers())
        surroundings = self._surroundings
        uses = surroundings.uses_of(place)
        if uses is None or record.through_unknown_code:
            return False
        for code, name, keys in record.variables:
            uses += [use for use in facts_of(code).uses.get(name, ()) if use.concerns(keys)]
        uses = list({id(use): use for use in uses}.values())
        # In f(w, w[0]) the first use would vouch for the second.
        repeats = Counter((use.code, use.consumer) for use in uses)
        variables = {(code, name) for code, name, _ in record.variables}

        def is_seen(use: Use) -> bool:
            if use.kind == "bind":
                return any((use.code, name) in variables for name in use.targets)
            site = use.code, use.consumer
            return use.consumer is not None and site in record.sites and repeats[site] == 1

        # Called from elsewhere with raw operands, the same ``x @ w`` would be NumPy's.
        calls = surroundings.calls_of({code for code, _ in record.sites})
        return all(use.kind == "metadata" or is_seen(use) for use in uses) and all(
            (call.code, call.consumer) in record.sites for call in calls
        )
