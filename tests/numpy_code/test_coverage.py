"""Every public function of NumPy, and each of its parameters, is supported or has a reason."""

import inspect

import numpy as np
import pytest

from arraygrad._numpy import table, ufuncs
from arraygrad._numpy.functions import has_version

MODULES = [np, np.linalg, np.fft, np.lib.stride_tricks]
REASONS = {
    "followed as Python": """
        asarray_chkfinite asmatrix bmat fromfunction fromiter frompyfunc ix_ kaiser matrix poly1d
        require row_stack top_k vectorize
    """,
    "takes only integers, booleans or dates": """
        bartlett base_repr binary_repr bitwise_count blackman broadcast_shapes busday_count
        busday_offset busdaycalendar datetime_as_string datetime_data diag_indices gcd hamming
        hanning indices is_busday isnat lcm mask_indices ndindex packbits ravel_multi_index
        tril_indices triu_indices unpackbits
    """,
    "reads or writes files, text or raw memory, which hold no derivative": """
        format_float_positional format_float_scientific from_dlpack frombuffer
        fromfile fromregex fromstring genfromtxt load loadtxt memmap ndarray recarray save savetxt
        savez savez_compressed
    """,
    "iterates over the memory of an ndarray": "broadcast flatiter ndenumerate nditer nested_iters",
    "is about types, and has no floating array as a result": """
        dtype finfo iinfo isdtype isfortran isscalar issubdtype iterable mintypecode promote_types
        typename ufunc
    """,
    "is about NumPy's settings": """
        errstate get_include get_printoptions getbufsize geterr geterrcall info printoptions
        set_printoptions setbufsize seterr seterrcall show_config show_runtime test
    """,
    "is new in NumPy 2.6, and refused: min and max give the same": "minmax",
    "is gone in NumPy 2.4, in favour of a name that is supported": "in1d trapz",
}
LISTED = {name for names in REASONS.values() for name in names.split()}
#: Dispatch deals with these for every function.
ANSWERED_BY_DISPATCH = {"like", "out", "overwrite_input", "subok"}
LACKING_PARAMETERS = {
    "newshape": "an old name of `shape`, gone in NumPy 2.4",
    "interpolation": "an old name of `method`, gone in NumPy 2.4",
    "corrcoef.bias": "never had an effect, and is gone in NumPy 2.4",
    "corrcoef.ddof": "never had an effect, and is gone in NumPy 2.4",
}


def functions(module):
    """Scalar types and exceptions are left out."""
    found = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    return {
        name: member
        for name, member in found.items()
        if callable(member)
        and not (isinstance(member, type) and issubclass(member, np.generic | Exception))
    }


def lacking_parameters(theirs, ours):
    try:
        wanted = inspect.signature(theirs).parameters
    except ValueError:  # Before NumPy 2.4 functions written in C have no signature.
        return set()
    offered = inspect.signature(ours).parameters
    if any(p.kind is p.VAR_KEYWORD for p in offered.values()):
        return set()
    unnamed = sum(p.kind is p.POSITIONAL_ONLY and p.name != "like" for p in offered.values())
    named = [p for p in list(wanted.values())[unnamed:] if p.kind is not p.POSITIONAL_ONLY]
    return {p.name for p in named if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)} - set(offered)


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_each_function_has_a_version_or_a_reason(module):
    found = functions(module)
    supported = {name for name, function in found.items() if has_version(function)}
    assert sorted(found.keys() - supported - LISTED) == []
    assert sorted(supported & LISTED) == []


def test_each_parameter_is_taken_or_has_a_reason():
    versions = {**table.VERSIONS, **table.CREATORS, **dict.fromkeys(table.UFUNCS, ufuncs._call)}
    lacking = [
        f"{theirs.__name__}.{name}"
        for theirs, ours in versions.items()
        if callable(theirs) and theirs is not np.ndarray.view
        for name in lacking_parameters(theirs, ours) - ANSWERED_BY_DISPATCH
        if name not in LACKING_PARAMETERS
    ]
    assert sorted(set(lacking) - LACKING_PARAMETERS.keys()) == []


def test_a_missing_parameter_is_noticed():
    assert "weights" in lacking_parameters(np.average, lambda a, axis=None: None)
