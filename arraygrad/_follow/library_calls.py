"""The table's entries for the plumbing through which libraries dispatch on arrays."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from arraygrad._array.array import Array
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number, as_scalar
from arraygrad._core.mode import current_trace
from arraygrad._core.value import layers
from arraygrad._devices.addresses import is_cupy_array
from arraygrad._follow import (
    attributes,
    callees,
    conversions,
    dispatch,
    generators,
    operators,
    unseen,
)
from arraygrad._follow.libraries import Treatment
from arraygrad._follow.lifting import Lifter, lifted
from arraygrad._follow.reads import current_reads
from arraygrad._follow.table import replaces, replaces_named
from arraygrad._graph.tracing import Traced

Function = Callable[..., Any]


def _is_compat(function: FunctionType) -> bool:
    """SciPy and scikit-learn have their own copies of array-api-compat."""
    return "array_api_compat" in (function.__module__ or "")


@replaces_named("array_namespace")
def _namespace(function: FunctionType) -> Function:
    """An Array's namespace also takes raw arrays, so it is the one for a mix of both."""

    def namespace(*given: Any, **options: Any) -> Any:
        lifter = Lifter()
        arrays = lifter(given)
        if lifter.arrays:
            ours = as_scalar(lifter.arrays[0])
            stood_for = Number, list, tuple, np.generic
            arrays = [
                ours if type(x) is np.ndarray or isinstance(x, stood_for) or is_cupy_array(x) else x
                for x in arrays
            ]
        return function(*arrays, **options)

    return namespace


@replaces_named("is_lazy_array")
def _is_lazy(function: FunctionType) -> Function | None:
    """Under jit and vmap there is no single value to look at, and lazy paths look at none."""

    def is_lazy(x: Any) -> bool:
        if type(x := lifted(x)) not in (Array, Number):
            return function(x)
        found = (t for t in layers(read(x)) if not t.level.differentiates)
        is_hidden = any(type(t) is not Traced or t.dynamic for t in found)
        # Code that is compiled for each path checks its input, as it does in NumPy.
        is_watched = (trace := current_trace()) is not None and trace.takes_branches
        return (is_hidden and not is_watched) or x.device._backend.lazy

    return is_lazy if _is_compat(function) else None


@replaces_named(
    "device", "is_array_api_obj", "is_numpy_array", "is_writeable_array", "size", "to_device",
    "is_cupy_array", "is_dask_array", "is_jax_array", "is_torch_array", "is_pydata_sparse_array",
)  # fmt: skip
def _about_array(function: FunctionType) -> Function | None:
    """These have to see an Array for what it is, to agree with its namespace."""
    if not _is_compat(function):
        return None
    return lambda x, *args, **kwargs: function(lifted(x), *args, **kwargs)


@replaces_named("maybe_dispatch_ufunc_to_dunder_op")
def _ufunc_as_operator(function: Any) -> Function:
    """pandas' compiled step from a ufunc to an operator, which has to be followed again."""

    def apply(owner: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        found = (o for o in operators.METHODS.values() if o.ufunc is ufunc and not o.in_place)
        if (operation := next(found, None)) is None or method != "__call__" or options:
            return NotImplemented
        name, other = (
            (operation.method, inputs[1])
            if inputs[0] is owner
            else (operation.reflected, inputs[0])
        )
        bound = attributes.special(owner, name)
        return NotImplemented if bound is None else bound(other)

    return apply


_bit_generator = vars(np.random)["get_bit_generator"]


@replaces(np.random.ranf, np.random.sample, np.random.seed)
def _on_global_generator(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Unlike the other functions of ``np.random``, these do not say whose methods they are."""
    generator, reads = generators.GLOBAL, current_reads()
    if reads is not None:
        reads.adopt(generator)
        reads.add_fixed(_bit_generator)
        reads.reread(_bit_generator, subject="NumPy's bit generator")
    if function is not np.random.seed:
        return callees.resolve(generator.random_sample)(*args, **kwargs)
    if type(_bit_generator()) is np.random.MT19937:
        return callees.resolve(generator.seed)(*args, **kwargs)
    return unseen.call_python(function, Treatment.UNKNOWN, *args, **kwargs)  # It makes a new one.


#: NumPy's Python for ``np.linalg`` ends in these, and is followed for subclasses such as matrix.
_GUFUNCS: dict[str, Function] = {
    **{name: getattr(np.linalg, name) for name in ("det", "inv", "slogdet", "solve")},
    "solve1": np.linalg.solve,
    "cholesky_lo": np.linalg.cholesky,
    "cholesky_up": lambda a: np.linalg.cholesky(a, upper=True),
    "eig": lambda a: tuple(part + 0j for part in np.linalg.eig(a)),
    "eigh_lo": np.linalg.eigh,
    "eigvals": lambda a: np.linalg.eigvals(a) + 0j,
    "eigvalsh_lo": np.linalg.eigvalsh,
    "svd": np.linalg.svdvals,
    "svd_f": np.linalg.svd,
    "svd_s": lambda a: np.linalg.svd(a, full_matrices=False),
}


def _gufunc(original: Any, /, *args: Any, **options: Any) -> Any:
    lifter = Lifter(conversions.to_ndarray)
    given = lifter(args)
    if not lifter.is_traced() or options.keys() - {"signature"}:
        return dispatch.call_ufunc(original, "__call__", args, options)
    with np.errstate(all="ignore"):  # Its caller takes any invalid number for a failure.
        return _GUFUNCS[original.__name__](*given)


_compiled = vars(vars(np.linalg)["_umath_linalg"])
replaces(*(_compiled[name] for name in _GUFUNCS if name in _compiled))(_gufunc)
