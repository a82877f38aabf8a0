"""Writes docs/scipy-table.md from what the calls do now: python -m tests.libraries.write_table"""

import collections
import multiprocessing
import pathlib

import scipy

from tests.libraries import public
from tests.libraries.outcomes import COMPILED, EAGER, REFUSED, outcome

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "scipy-table.md"
UNTRIED = "untried"
LABELS = {
    COMPILED: "Differentiates and compiles",
    EAGER: "Differentiates",
    REFUSED: "Refused",
    UNTRIED: "Not tried",
}
_INTRODUCTION = """\
# Which of SciPy's functions differentiate

`python -m tests.libraries.write_table` wrote this page with SciPy {version} and no setting, and
`make test-scipy` runs what it claims. Each public name got one sample call, from
`tests/libraries/public/`. Its value was compared with SciPy's, and its derivative in both modes
with finite differences. Other options of the same function may be refused.
[SciPy](scipy.md) explains how the derivatives are found.

| Heading | Meaning | Names |
|---|---|---|
| Differentiates and compiles | `ag.jit(strict=True)` takes it too. | {compiled} |
| Differentiates | Values decide its shapes or steps, so `ag.jit` runs it eagerly. | {eager} |
| Refused | It raises `GradientLostError` or `NotDifferentiableError`. | {refused} |
| Not tried | It takes no real numbers, or gives none, as plots and base classes do. | {untried} |

A distribution's sample asks for its density, tail and quantile, in the point and in every
parameter. One that is listed as refused may still have a density that differentiates.
"""


def _outcome(module, name):
    if public.expression_for(module, name) in (None, "-"):
        return UNTRIED
    return outcome(public.sample_call(module, name))


def page():
    calls = [(module, name) for module in public.MODULES for name in public.public_names(module)]
    with multiprocessing.get_context("spawn").Pool() as pool:
        found = dict(zip(calls, pool.starmap(_outcome, calls, chunksize=8)))
    text = _INTRODUCTION.format(version=scipy.__version__, **collections.Counter(found.values()))
    for module in public.MODULES:
        text += f"\n## scipy.{module}\n"
        for kind, label in LABELS.items():
            names = (name for name in public.public_names(module) if found[module, name] == kind)
            if listed := ", ".join(f"`{name}`" for name in sorted(names, key=str.lower)):
                text += f"\n**{label}:** {listed}\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
