"""Rotations and rigid transforms. SciPy has each compiled step in Python too, for other namespaces.

The two modules are private. If a release drops them, calls are refused and not wrong.
"""

import functools
import inspect
import sys
from typing import Any

from arraygrad._follow import callees
from arraygrad._scipy._calls import rule


def _in_python(function: Any, *args: Any, **kwargs: Any) -> Any:
    return callees.twin(function)(*args, **kwargs)


for _stem in "_rotation", "_rigid_transform":
    _compiled, _python = (
        sys.modules.get(f"scipy.spatial.transform.{_stem}_{kind}") for kind in ("cy", "xp")
    )
    for _name, _function in inspect.getmembers(_python, inspect.isfunction):
        if _function.__module__.endswith(f"{_stem}_xp") and hasattr(_compiled, _name):
            rule(getattr(_compiled, _name))(functools.partial(_in_python, _function))
