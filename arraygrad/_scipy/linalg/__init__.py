"""Rules for ``scipy.linalg``. The functions that are built on these are followed."""

from arraygrad._scipy.linalg import (  # noqa: F401
    banded,
    decompositions,
    dense,
    eigenproblems,
    equations,
    factors,
    functions,
    toeplitz,
)
