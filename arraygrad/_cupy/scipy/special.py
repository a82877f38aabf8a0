"""The functions of ``cupyx.scipy.special`` that are no ufuncs. `_kernels` finds those."""

import cupy
import cupyx.scipy.special

from arraygrad._cupy import _versions
from arraygrad._cupy._calls import through
from arraygrad._cupy._opaque import without_version
from arraygrad._follow.table import BY_IDENTITY, replace

for _name, _theirs in _versions.public(cupyx.scipy.special).items():
    if not isinstance(_theirs, cupy.ufunc) and id(_theirs) not in BY_IDENTITY:
        if (_ours := _versions.of_special(_name, _theirs)) is None:
            replace(_theirs, without_version(_theirs, f"cupyx.scipy.special.{_name}"))
        else:
            replace(_theirs, through(_theirs, _ours))
