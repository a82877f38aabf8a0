"""Loading the compiler target that an adapter names, on first use."""

import functools
import importlib
from types import ModuleType


@functools.cache
def target_module(target: str, part: str = "target") -> ModuleType:
    """A module of a target. ``target`` has ``compile_graph`` and ``describe``."""
    return importlib.import_module(f"arraygrad._compiler.targets.{target}.{part}")
