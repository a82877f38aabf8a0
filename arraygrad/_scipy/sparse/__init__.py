"""Rules for ``scipy.sparse`` and its ``linalg``.

A matrix with tracked entries is one of SciPy's own, whose data is an Array. What SciPy does to
that in Python is followed, and each method that would reach compiled code has a rule here.
"""

from arraygrad._scipy.sparse import (  # noqa: F401
    arithmetic,
    direct,
    exponential,
    formats,
    indexing,
    iterative,
    spectra,
)
