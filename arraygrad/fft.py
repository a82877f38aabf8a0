"""Fourier transforms: the standard's ``fft`` extension, also reached as ``xp.fft``."""

from typing import TYPE_CHECKING

from arraygrad._api.declarations import declared
from arraygrad._fft.namespace import FFTFunctions

if TYPE_CHECKING:
    from arraygrad._fft.frequencies import *  # noqa: F403
    from arraygrad._fft.transforms import *  # noqa: F403
else:
    globals().update(declared(FFTFunctions))
    __all__ = sorted(declared(FFTFunctions))

del TYPE_CHECKING, FFTFunctions, declared
