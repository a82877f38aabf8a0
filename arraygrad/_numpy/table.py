"""Which function of arraygrad answers for each function of NumPy."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from arraygrad._api.declarations import declared
from arraygrad._api.standard import StandardFunctions
from arraygrad._fft.namespace import FFTFunctions
from arraygrad._linalg.namespace import LinalgFunctions
from arraygrad._numpy import creation, fallback, matrices, shapes, windows
from arraygrad._numpy.namespace import NumpyFunctions

Function: TypeAlias = Callable[..., Any]


def paired(library: Any, *declarations: type) -> dict[Any, Function]:
    """Our version of each function in a module of NumPy or its like. Later declarations win."""
    theirs = vars(library)  # Unlike getattr, this meets no warning about a deprecated name.
    return {
        theirs[name]: ours
        for functions in declarations
        for name, ours in declared(functions).items()
        if name in theirs and not isinstance(ours, type)
    }


def _named(names: str) -> set[Any]:
    return {vars(np)[name] for name in names.split()}


_LOOK_AT_SHAPES = _named("""
    can_cast common_type diag_indices_from einsum_path iscomplexobj isrealobj ndim result_type shape
    size tril_indices_from triu_indices_from
""")
_GIVE_NO_FLOATS = _named("""
    argpartition argwhere array2string array_equal array_equiv array_repr array_str
    flatnonzero lexsort may_share_memory min_scalar_type shares_memory
""")
WITHOUT_FLOATS = _LOOK_AT_SHAPES | _GIVE_NO_FLOATS
#: These write into their first argument.
WRITERS = _named("copyto fill_diagonal place put put_along_axis putmask")

#: For ``like=``. They take that Array first.
CREATORS = paired(np, creation.CreationWithLike)

_TOP_LEVEL = paired(np, StandardFunctions, NumpyFunctions)
UFUNCS = {theirs: ours for theirs, ours in _TOP_LEVEL.items() if isinstance(theirs, np.ufunc)}
VERSIONS: dict[Any, Function] = {
    **{
        theirs: ours
        for theirs, ours in _TOP_LEVEL.items()
        if type(theirs) is type(np.sum) and theirs not in _LOOK_AT_SHAPES
    },
    **paired(np.fft, FFTFunctions),
    **paired(np.lib.stride_tricks, windows.WindowFunctions),
    **paired(np.linalg, LinalgFunctions, matrices.NumpyLinalgFunctions),
    np.ndarray.strides: shapes.strides,
    np.ndarray.view: shapes.view,
}


def fallback_for(function: Any) -> Function:
    """How NumPy is to run a function that has no version here."""
    if function in _LOOK_AT_SHAPES:
        return fallback.run_on_shapes
    if function in _GIVE_NO_FLOATS:
        return fallback.run_on_contents
    return fallback.write_constants if function in WRITERS else fallback.run_on_constants
