"""A sample call for each public name of SciPy.

A line of ``MODULE.txt`` is ``names: expression``. The expression calls each of the names as `f`, on
the inputs below, and may use the module's other names. A dash says that the names take no real
numbers to differentiate. Ufuncs and distributions without a line get a call from their signature.
"""

import ast
import functools
import importlib
import inspect
from pathlib import Path

import numpy as np
import scipy
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

from tests.libraries.inputs import X0

_FOLDER = Path(__file__).parent
MODULES = sorted(path.stem for path in _FOLDER.glob("*.txt"))

#: What depends on `x`. A definition may use those above it.
_INPUTS = {
    "p": "x[0]", "q": "x[1]", "r": "x[2]", "y": "x[21:]", "v": "x[:6]", "w": "x[6:12]",
    "a": "x[:12]", "b": "x[12:]", "t": "np.cumsum(w)", "im": "x.reshape(4, 6)",
    "M": "a.reshape(4, 3)", "N": "b.reshape(4, 3)",
    "pts": "v.reshape(3, 2)", "cloud": "x.reshape(12, 2)",
    "A": "x[:9].reshape(3, 3) + np.diag([1, 2, 3])", "B": "x[9:18].reshape(3, 3)",
    "P": "A @ A.T", "S": "scipy.sparse.csc_array(P)", "band": "w.reshape(2, 3) + [[0], [2]]",
    "den": "v[:3] + [2, 0, 0]", "sos": "np.r_[y, 1, v[:2]][None]",
    "system": "-A, B[:, :1], B[:1], B[:1, :1]",
}  # fmt: skip
_CONSTANTS = {
    "np": np,
    "scipy": scipy,
    "T": np.linspace(0, 3, 6),
    "LABELS": np.arange(24).reshape(4, 6) % 3,
    "tested": lambda result: (result.statistic, result.pvalue),
}
_SHAPES = {str(name): shapes for name, shapes in reversed(distcont + distdiscrete)}


@functools.cache
def public_names(module):
    """The functions, classes and distributions of ``scipy.<module>``."""
    library = importlib.import_module(f"scipy.{module}")
    found = {name: getattr(library, name) for name in library.__all__}
    return {
        name: thing
        for name, thing in found.items()
        if callable(thing) and not (inspect.isclass(thing) and issubclass(thing, BaseException))
    }


def _of_distribution(f):
    """Densities, tails and quantiles, in the point and in every parameter that is no count."""
    shapes = [
        f"{value} + (x[{k + 4}] - {X0[k + 4]})"
        if not info.integrality and np.ndim(value) == 0
        else repr(value)
        for k, (value, info) in enumerate(zip(_SHAPES[f.name], f._shape_info()))
    ]
    given = ", ".join(shapes)
    point = f.ppf(0.43, *_SHAPES[f.name])
    if isinstance(f, stats.rv_discrete):
        return f"(d := f({given})).logpmf({point}), d.sf({point}), d.ppf(r)"
    at = f"x[3] + {X0[1] + X0[0] * point - X0[3]:.4g}"
    return f"(d := f({given}{', ' * bool(given)}q, p)).logpdf({at}), d.sf({at}), d.ppf(r)"


@functools.cache
def expressions(module):
    """By public name, its sample call or a dash. A name that has neither is left out."""
    found = {}
    for line in (_FOLDER / f"{module}.txt").read_text().splitlines():
        names, _, expression = line.partition(": ")
        found |= dict.fromkeys(names.split(), expression)
    return found


def expression_for(module, name):
    thing = public_names(module)[name]
    if name in expressions(module):
        return expressions(module)[name]
    if isinstance(thing, np.ufunc):
        return f"f({', '.join([*'pqr'[: thing.nin - 1], 'y'])})"
    if isinstance(thing, stats.rv_continuous | stats.rv_discrete):
        return _of_distribution(thing)
    return None


def _names_in(expression):
    return {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}


def sample_call(module, name):
    """The call as a function of the vector `x`."""
    expression = expression_for(module, name)
    lines, used = [f"return {expression}"], _names_in(expression)
    for variable, definition in reversed(_INPUTS.items()):
        if variable in used:
            lines.insert(0, f"{variable} = {definition}")
            used |= _names_in(definition)
    scope = public_names(module) | _CONSTANTS | {"__name__": __name__}
    scope["f"] = public_names(module)[name]
    exec(compile("\n    ".join(["def call(x):", *lines]), f"<{module}.{name}>", "exec"), scope)
    return scope["call"]
