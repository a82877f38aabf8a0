"""Linear algebra: the standard's ``linalg`` extension and a few more, also ``xp.linalg``.

Every function takes stacks of matrices. A factorisation that fails raises `LinAlgError`.
"""

from typing import TYPE_CHECKING

from arraygrad._api.declarations import declared
from arraygrad._linalg.namespace import LinalgFunctions

if TYPE_CHECKING:
    from numpy.linalg import LinAlgError as LinAlgError

    from arraygrad._api.linear_algebra import *  # noqa: F403
    from arraygrad._linalg.decompositions import *  # noqa: F403
    from arraygrad._linalg.norms import *  # noqa: F403
    from arraygrad._linalg.products import *  # noqa: F403
    from arraygrad._linalg.solving import *  # noqa: F403
    from arraygrad._linalg.spectral import *  # noqa: F403
    from arraygrad._linalg.tensors import *  # noqa: F403
    from arraygrad._ops.linalg.ties import DegenerateSpectrumWarning as DegenerateSpectrumWarning
else:
    globals().update(declared(LinalgFunctions))
    __all__ = sorted(declared(LinalgFunctions))

del TYPE_CHECKING, LinalgFunctions, declared
