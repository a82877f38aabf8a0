"""The logistic function and ``logaddexp``, whose slope it is."""

import numpy as np

from arraygrad._core.value import (
    Value,
    is_tracked,
)
from arraygrad._ops import expansions, slopes
from arraygrad._ops.elementwise import where
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import (
    Elementwise,
    costly,
    from_formula,
)
from arraygrad._ops.logic import isnan
from arraygrad._ops.trigonometric import sech2

#: ``1 / (1 + exp(-x))`` for real `x`.
logistic: Elementwise = from_formula(
    "logistic",
    slopes.logistic,
    lambda t, x, out: scale(t, _logistic_slope(x, out)),
    traits=costly("logistic"),
)


def _logistic_slope(x: Value, out: Value) -> Value:
    # The derivative of the product cancels near zero.
    return 0.25 * sech2(0.5 * x) if is_tracked(x) else out * logistic(-x)


def _share(x: Value, y: Value) -> Value:
    """The share of ``exp(x)`` in ``exp(x) + exp(y)``; a half for equal infinities."""
    gap = x - y
    return logistic(where(isnan(gap) & (x == y), 0.0, gap))


logaddexp = Elementwise(
    "logaddexp",
    np.logaddexp,
    lambda t, x, y: scale(t, _share(x, y)),
    lambda t, x, y: scale(t, _share(y, x)),
    traits=costly(expansions.logaddexp),
)
