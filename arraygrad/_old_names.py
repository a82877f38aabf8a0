"""Where the things that stored pickles name have moved to.

A pickle names a function or class by its module. Each old module gets a stand-in that answers for
the names listed here, and imports their present home only when it is asked for one.
"""

import functools
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any


def _in(module: str, *names: str, **renamed: str) -> dict[str, str]:
    pairs = {**dict(zip(names, names)), **renamed}
    return {old: f"arraygrad.{module}:{new}" for old, new in pairs.items()}


#: For each module of release 0.1.0 that is gone, the present place of each name.
MOVED = {
    "_compiler.dask_executor": _in("_compiler.targets.dask.executor", "BlockKernel"),
    "_devices.dask_blocks": _in(
        "_devices.dask.blocks", "_OnBlocks", "_squeeze", "with_leading_axis", Call="BlockCall"
    ),
    "_devices.dask_indexing": _in(
        "_devices.dask.indexing",
        *("_Meeting", "_add_parts", "_decompress", "_gather_part"),
        *("_if_last", "_if_written", "_scatter_part"),
    ),
    "_devices.dask_linalg": _in("_devices.dask.linalg", "_pick", "_verified"),
    "_devices.dask_passes": _in("_devices.dask.passes", "_first"),
    "_devices.dask_reductions": _in(
        "_devices.dask.reductions",
        *("_block_extremum", "_has_entries", "_reduce_block", "_unless_empty"),
    ),
    "_devices.dask_shapes": _in(
        "_devices.dask.shapes", "_blank_along", "_broadcast", "_with_unit_axes"
    ),
    "_ops.matrix": {},  # Python imports a package before its module.
    "_ops.matrix.ties": _in("_ops.linalg.ties", "DegenerateSpectrumWarning"),
}


def _look_up(module: str, name: str) -> Any:
    if name not in MOVED[module]:
        raise AttributeError(f"module 'arraygrad.{module}' has no attribute {name!r}")
    return pkgutil.resolve_name(MOVED[module][name])


def register_stand_ins() -> None:
    for module in MOVED:
        stand_in = module_from_spec(ModuleSpec(f"arraygrad.{module}", None))
        vars(stand_in)["__getattr__"] = functools.partial(_look_up, module)
        sys.modules[stand_in.__name__] = stand_in
