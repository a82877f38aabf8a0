"""Entries of the table for other libraries. Each set is loaded once its library has been imported.

A module in one of the packages below has the name of the library's module that it serves, and may
import that freely.
"""

import functools
import importlib
import pkgutil
import sys

from arraygrad._core.forking import no_fork

_PACKAGES = {"scipy": "arraygrad._scipy"}
#: How many modules had been imported at the last look.
_seen = 0


@functools.cache
def _waiting() -> dict[str, str]:
    return {
        f"{library}.{module.name}": f"{package}.{module.name}"
        for library, package in _PACKAGES.items()
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__)
        if not module.name.startswith("_")
    }


def load_for_new_imports() -> None:
    global _seen
    if len(sys.modules) == _seen:
        return
    with no_fork:
        while due := sorted(_waiting().keys() & sys.modules.keys()):
            importlib.import_module(_waiting()[due[0]])
            _waiting().pop(due[0], None)
        _seen = len(sys.modules)
