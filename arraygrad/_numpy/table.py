"""Which function of arraygrad answers for each function of NumPy."""

from collections.abc import Callable
from inspect import isfunction
from typing import Any, TypeAlias

import numpy as np

from arraygrad import fft, linalg, special
from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._numpy import (
    calculus,
    creation,
    elementwise,
    fallback,
    joining,
    matrices,
    polynomials,
    positions,
    products,
    reductions,
    selection,
    shapes,
    windows,
)
from arraygrad._numpy.namespace import NumpyFunctions

Function: TypeAlias = Callable[..., Any]


def _by_name(theirs: Any, ours: Any, names: Any = None) -> dict[Any, Function]:
    """Pair the functions of one name."""
    names = set(dir(ours)).intersection(theirs.__all__) if names is None else names.split()
    pairs = ((getattr(theirs, name), getattr(ours, name)) for name in names)
    return {
        function: version
        for function, version in pairs
        if callable(function) and isfunction(version)
    }


def _without_methods(table: dict[Any, Function]) -> dict[Any, Function]:
    return {function: ours for function, ours in table.items() if "." not in ours.__qualname__}


def _named(names: str) -> set[Any]:
    return {getattr(np, name) for name in names.split()}


_LOOK_AT_SHAPES = _named("""
    can_cast common_type diag_indices_from einsum_path iscomplexobj isrealobj ndim result_type shape
    size tril_indices_from triu_indices_from
""")
_GIVE_NO_FLOATS = _named("""
    argpartition argwhere array2string array_equal array_equiv array_repr array_str
    flatnonzero lexsort may_share_memory shares_memory
""")
#: These write into their first argument.
WRITERS = _named("copyto fill_diagonal place put put_along_axis putmask")

#: For ``like=``. They take that Array first.
CREATORS: dict[Any, Function] = {
    **_by_name(np, creation, "array asarray ascontiguousarray asfortranarray full"),
    np.asanyarray: creation.asarray,
    np.empty: creation.filling(0),
    np.ones: creation.filling(1),
    np.zeros: creation.filling(0),
    np.arange: lambda like, *args, **options: like.__array_namespace__().arange(
        *args, **{"device": like.device, **options}
    ),
}

#: Later entries win.
VERSIONS: dict[Any, Function] = {
    **_without_methods(_by_name(np, xp) | _by_name(np, NumpyFunctions)),
    **_by_name(np, calculus, "geomspace linspace logspace"),
    **_by_name(np, elementwise, "clip iscomplex isneginf isposinf isreal real_if_close round"),
    **_by_name(np, joining, "stack"),
    **_by_name(np, polynomials, "poly polyadd polyder polyint polymul polysub roots trim_zeros"),
    **_by_name(np, reductions, "all any max mean min prod std sum var"),
    **_by_name(
        np,
        selection,
        "apply_along_axis argsort choose compress extract place put putmask sort take union1d "
        "unique where",
    ),
    **_by_name(np, shapes, "meshgrid reshape"),
    **_by_name(np, positions, "digitize nanargmax nanargmin unravel_index"),
    np.amax: reductions.max,
    np.amin: reductions.min,
    np.around: elementwise.round,
    np.fix: xp.trunc,
    np.i0: special.i0,
    np.full_like: creation.full_like,
    np.empty_like: creation.filling_like(0),
    np.ones_like: creation.filling_like(1),
    np.zeros_like: creation.filling_like(0),
    np.lib.stride_tricks.sliding_window_view: windows.sliding_window_view,
    np.ndarray.strides: shapes.strides,
    np.ndarray.view: shapes.view,
    **_by_name(np.fft, fft),
    **_by_name(np.linalg, linalg),
    **_by_name(
        np.linalg, matrices, "cond eig eigh eigvals eigvalsh pinv qr svd tensorinv tensorsolve"
    ),
    np.linalg.matrix_rank: matrices.matrix_rank,
    np.linalg.multi_dot: products.multi_dot,
}
for _function in _LOOK_AT_SHAPES:
    VERSIONS.pop(_function, None)


def fallback_for(function: Any) -> Function:
    """How NumPy is to run a function that has no version here."""
    if function in _LOOK_AT_SHAPES:
        return fallback.run_on_shapes
    if function in _GIVE_NO_FLOATS:
        return fallback.run_on_contents
    return fallback.write_constants if function in WRITERS else fallback.run_on_constants
