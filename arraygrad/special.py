"""Special functions under SciPy's names, reached as ``xp.special``, where SciPy looks them up."""

from typing import TYPE_CHECKING

from arraygrad._api.declarations import declared
from arraygrad._special.namespace import SpecialFunctions

if TYPE_CHECKING:
    from arraygrad._special.bessel import *  # noqa: F403
    from arraygrad._special.distributions import *  # noqa: F403
    from arraygrad._special.elementary import *  # noqa: F403
    from arraygrad._special.error import *  # noqa: F403
    from arraygrad._special.exponential_sums import *  # noqa: F403
    from arraygrad._special.faddeeva import *  # noqa: F403
    from arraygrad._special.gamma import *  # noqa: F403
    from arraygrad._special.hypergeometric import *  # noqa: F403
    from arraygrad._special.integrals import *  # noqa: F403
    from arraygrad._special.orthogonal import *  # noqa: F403
else:
    globals().update(declared(SpecialFunctions))
    __all__ = sorted(declared(SpecialFunctions))

del TYPE_CHECKING, SpecialFunctions, declared
