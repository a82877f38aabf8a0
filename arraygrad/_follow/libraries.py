"""What is known of the code in each module: whether to follow it, and what it may do if not."""

import enum
import functools
import sys
import sysconfig

from arraygrad._follow.kinds import is_own


class Treatment(enum.Enum):
    #: Python that runs as twins.
    FOLLOW = enum.auto()
    #: arraygrad itself.
    OWN = enum.auto()
    #: Its results depend on its arguments alone.
    PURE = enum.auto()
    #: It reads no numbers, and no result depends on its effects. jit runs it while tracing only.
    QUIET = enum.auto()
    #: It passes objects between threads without reading them.
    THREADS = enum.auto()
    #: It iterates until values settle, so the derivative of its steps may be far from the true one.
    SOLVER = enum.auto()
    #: It may read, write or draw anything.
    UNKNOWN = enum.auto()


def _all(treatment: Treatment, modules: str) -> dict[str, Treatment]:
    return dict.fromkeys(modules.split(), treatment)


#: For functions written in Python, by the longest start of their module's name. Any other module
#: is followed, unless it is in the standard library.
_PYTHON = {
    **_all(
        Treatment.FOLLOW,
        """_collections_abc bisect collections colorsys contextlib copy copyreg dataclasses enum
        fractions functools heapq numbers operator os random statistics types weakref _weakrefset
        _pydatetime _pydecimal _strptime calendar codecs difflib encodings fnmatch graphlib json
        pathlib shlex token tokenize
        scipy.differentiate scipy.integrate._quadrature scipy.integrate._tanhsinh
        scipy.sparse.linalg._dsolve scipy.sparse.linalg._interface
        scipy.optimize._bracket scipy.optimize._constraints scipy.sparse.linalg._norm""",
    ),
    **_all(
        Treatment.QUIET,
        """_frozen_importlib _py_warnings _sitebuiltins abc annotationlib ast bdb dis genericpath
        importlib inspect keyword linecache logging pdb posixpath ntpath pprint re reprlib string
        sysconfig textwrap traceback typing warnings numpy._core._ufunc_config
        numpy._core.getlimits numpy._core.numerictypes numpy._core._dtype""",
    ),
    **_all(Treatment.THREADS, "concurrent queue threading"),
    **_all(Treatment.SOLVER, "scipy.integrate scipy.optimize scipy.sparse.linalg"),
    **_all(Treatment.PURE, "array_api_strict cupy cupyx dask jax jaxlib"),
    **_all(Treatment.UNKNOWN, "cupy.random dask.array.random numba numpy.ctypeslib torch"),
}
#: Functions among the solvers that take no steps.
_NO_SOLVERS = frozenset({
    "rosen", "rosen_der", "rosen_hess", "rosen_hess_prod", "inv", "matrix_power", "_ident_like",
})  # fmt: skip

#: For compiled functions and classes. Any other is unknown.
_COMPILED = {
    **_all(
        Treatment.PURE,
        """_abc _bisect _blake2 _collections _decimal _functools _hashlib _heapq _json _operator
        _sre _statistics _struct _typing _weakref array binascii builtins cmath collections decimal
        functools itertools math operator re types typing unicodedata weakref zlib
        _codecs _datetime _string _tokenize datetime cupy jaxlib numpy pandas._libs scipy""",
    ),
    **_all(Treatment.QUIET, "_warnings gc"),
    **_all(Treatment.THREADS, "_queue _thread"),
    **_all(Treatment.UNKNOWN, "cupy.random pandas._libs.parsers scipy.stats._unuran"),
}
#: What reaches the world outside, among the compiled callables of pure modules.
IMPURE = frozenset({
    "open", "input", "breakpoint", "fromfile", "tofile", "dump", "load", "loadtxt", "genfromtxt",
    "fromregex", "save", "savez", "savez_compressed", "savetxt", "memmap", "now", "today", "utcnow",
})  # fmt: skip
#: What is pure among those of other modules, as long as the function made the object itself.
SELF_CONTAINED = frozenset(
    {"BytesIO", "StringIO", "fspath", "_path_normpath", "_path_splitroot_ex"}
)

_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen")


def _longest_match(table: dict[str, Treatment], module: str) -> Treatment | None:
    while module and module not in table:
        module = module.rpartition(".")[0]
    return table.get(module)


@functools.cache
def of_python(module: str, filename: str) -> Treatment:
    if is_own(module):
        return Treatment.OWN
    if module.partition(".")[0] not in sys.stdlib_module_names:
        return _longest_match(_PYTHON, module) or Treatment.FOLLOW
    if filename.startswith(_STANDARD_LIBRARY):
        return _longest_match(_PYTHON, module) or Treatment.UNKNOWN
    return Treatment.FOLLOW  # A user's module that has the name of a standard one.


def is_solver(treatment: Treatment, name: str) -> bool:
    return treatment is Treatment.SOLVER and name not in _NO_SOLVERS


@functools.cache
def of_compiled(module: str) -> Treatment:
    return _longest_match(_COMPILED, module) or Treatment.UNKNOWN
