"""``scipy.fft``."""

import importlib
from typing import Any

from scipy import fft

from arraygrad._scipy._calls import Function, attach, followed
from arraygrad._scipy._signals import transforms


def _hankel(original: Any) -> Function:
    """The public name is a compiled dispatcher in front of Python that can be followed."""

    def call(*args: Any, **kwargs: Any) -> Any:
        python = importlib.import_module("scipy.fft._fftlog_backend")
        return followed(getattr(python, original.__name__), *args, **kwargs)

    return call


attach(fft, transforms.RULES | {"fht": _hankel, "ifht": _hankel})
