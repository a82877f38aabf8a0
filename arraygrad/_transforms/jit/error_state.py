"""What ``np.errstate`` has asked for, which decides whether a compiled call may carry on."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar


def error_state() -> Hashable:
    """NumPy's settings for floating-point errors, unless they let computations carry on."""
    settings = _extobj_contextvar.get()
    if settings is not _usual[0]:
        found = tuple(np.geterr().values())
        if not {"ignore", "warn"}.issuperset(found):
            return found
        _usual[0] = settings
    return None


#: The last settings that were found to raise nothing. Asking NumPy takes a microsecond.
_usual: list[Any] = [None]


def warnings_are_errors() -> bool:
    """Whether a filter may turn NumPy's warning about an invalid number into an exception."""
    actions = (entry[0] for entry in warnings.filters if issubclass(RuntimeWarning, entry[2]))
    return next(actions, None) == "error"
