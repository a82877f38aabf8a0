"""Searching the user's code for arrays of a transform that it can reach."""

import functools
import operator
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

from arraygrad._follow.lifting import reaches
from arraygrad._transforms.jit.results import is_stand_in

#: How many objects are searched for an Array of a transform.
_SEARCHED = 20_000


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(c) for c in code.co_consts if type(c) is CodeType)
    return functools.reduce(operator.or_, inner, set(code.co_names))


def _mentioned(function: FunctionType) -> list[Any]:
    """The defaults of a function, and the globals that it names."""
    found = (function.__globals__.get(name) for name in _names_in(function.__code__))
    return [function.__defaults__, function.__kwdefaults__, *found]


def closes_over_tracers(roots: Sequence[Any]) -> bool:
    """Whether the user's code can reach an Array that belongs to a transform or a tape."""
    return reaches(list(roots), is_stand_in, limit=_SEARCHED, parts_of_function=_mentioned)
