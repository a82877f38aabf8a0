"""A function of ``cupyx.scipy`` takes its derivative from the rule for SciPy's of that name."""

import importlib
import importlib.util
from types import ModuleType
from typing import Any

from arraygrad._array.handle import read
from arraygrad._core.mode import current_trace
from arraygrad._core.value import is_tracked
from arraygrad._cupy import _versions
from arraygrad._cupy._calls import Function, borrowed, with_results_on_gpu
from arraygrad._cupy._opaque import without_version
from arraygrad._follow import callees, unseen
from arraygrad._follow.lifting import Lifter
from arraygrad._follow.table import BY_IDENTITY, replace


def _entry(theirs: Function, module: str, name: str) -> Function:
    as_it_is = without_version(theirs, f"cupyx.{module}.{name}")

    def call(*args: Any, **kwargs: Any) -> Any:
        lifter = Lifter()
        given = lifter.arguments(args, kwargs)
        will_be_tracked = getattr(current_trace(), "tracks_inputs", False)
        moving = (x for x in lifter.arrays if not unseen.is_constant(x))
        if not any(will_be_tracked or is_tracked(read(x)) for x in moving):
            return as_it_is(*args, **kwargs)
        if (original := getattr(importlib.import_module(module), name, None)) is None:
            return as_it_is(*args, **kwargs)
        args, kwargs = borrowed(given, lifter)
        return lifter.restored(with_results_on_gpu(callees.resolve(original))(*args, **kwargs))

    return call


def share_rules(module: ModuleType) -> None:
    if importlib.util.find_spec("scipy") is not None:
        for name, theirs in _versions.public(module).items():
            if id(theirs) not in BY_IDENTITY:
                replace(theirs, _entry(theirs, module.__name__.removeprefix("cupyx."), name))
