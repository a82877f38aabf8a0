"""Power series, which stand in for closed forms where those cancel."""

from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value, real_dtype
from arraygrad._ops.guarded import scale
from arraygrad._ops.kinds import Elementwise
from arraygrad._ops.special.declaration import from_composite

#: The Bernoulli numbers 2, 4, ..., 16.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)

#: From the constant term up.
Coefficients = tuple[float, ...]


def _horner(x: Value, *, coefficients: Coefficients) -> Value:
    *lower, top = (*coefficients, 0.0, 0.0)[: max(len(coefficients), 2)]
    result = top * x + lower.pop()
    for coefficient in reversed(lower):
        result = result * x + coefficient
    return result


def _slope(t: Value, x: Value, *, coefficients: Coefficients) -> Value:
    return scale(t, polynomial(x, tuple(k * c for k, c in enumerate(coefficients))[1:]))


_polynomial: Elementwise = from_composite("polynomial", _horner, _slope)


def polynomial(x: Value, coefficients: Coefficients) -> Value:
    """One entry on the tape; under jit, arithmetic that fuses with its surroundings."""
    evaluate = _polynomial if current_trace() is None else _horner
    return evaluate(x, coefficients=coefficients)


def is_double(x: Value) -> bool:
    """Whether an asymptotic series has to reach double precision, and so starts further out."""
    return real_dtype(x.dtype).itemsize >= 8
