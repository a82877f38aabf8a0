"""The ufuncs of ``scipy.special`` that ``xp.special`` has no name for, and those of ``stats``."""

from arraygrad._special.scipy_only import bessel, distributions, elliptic, others  # noqa: F401
from arraygrad._special.scipy_only.declaration import FUNCTIONS

__all__ = ["FUNCTIONS"]
