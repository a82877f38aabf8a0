"""Hypergeometric functions, whose slopes are their neighbours, and Lambert's W."""

from arraygrad._core.primitive import Function
from arraygrad._ops.elementwise import exp
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special.declaration import from_library
from arraygrad._ops.special.differences import by_differences


def _with_parameters(name: str, count: int, slope: Function) -> Elementwise:
    return from_library(
        name,
        *(by_differences(name, k) for k in range(count)),
        lambda t, *rest: scale(t, slope(*rest)),
        takes_complex=name != "hyperu",
        real_operands=count,
    )


hyp0f1: Elementwise = _with_parameters("hyp0f1", 1, lambda b, x: hyp0f1(b + 1, x) / b)
hyp1f1: Elementwise = _with_parameters(
    "hyp1f1", 2, lambda a, b, x: scale(a / b, hyp1f1(a + 1, b + 1, x))
)
hyp2f1: Elementwise = _with_parameters(
    "hyp2f1", 3, lambda a, b, c, x: scale(a * b / c, hyp2f1(a + 1, b + 1, c + 1, x))
)
hyperu: Elementwise = _with_parameters("hyperu", 2, lambda a, b, x: -a * hyperu(a + 1, b + 1, x))
lambertw = from_library(
    "lambertw", lambda t, out: scale(t, exp(-out) / (1 + out)), takes_complex=True
)
