"""Entries of the table for other libraries. Each set is loaded once its library has been imported.

A module in one of the packages below has the name of the library's module that it serves, and may
import that freely.
"""

import importlib
import pkgutil
import sys

from arraygrad._core.forking import no_fork

_PACKAGES = {"scipy": "arraygrad._scipy", "cupyx.scipy": "arraygrad._cupy.scipy"}
_MODULES = {"cupy": "arraygrad._cupy._entries"}
#: How many modules had been imported at the last look.
_seen = 0


_waiting = {**_PACKAGES, **_MODULES}


def _load(name: str) -> None:
    module = importlib.import_module(_waiting[name])
    if name in _PACKAGES:
        for part in pkgutil.iter_modules(module.__path__):
            if not part.name.startswith("_"):
                _waiting[f"{name}.{part.name}"] = f"{module.__name__}.{part.name}"
    _waiting.pop(name, None)


def load_for_new_imports() -> None:
    global _seen
    if len(sys.modules) == _seen:
        return
    with no_fork:
        while due := [name for name in sorted(_waiting) if sys.modules.get(name) is not None]:
            _load(due[0])
        _seen = len(sys.modules)
