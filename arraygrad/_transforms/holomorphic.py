"""What ``holomorphic=True`` asks of a function, and checking that in one more direction."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array import conditions
from arraygrad._core.value import Slopes, Value, is_complex, stop_gradient
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.indexing import take_slice
from arraygrad._ops.shapes import constant
from arraygrad._transforms.linear_maps import Map

_ALTERNATIVES = "pass the real and imaginary parts as real arrays, or use ag.jvp or ag.vjp."


def no_single_derivative() -> TypeError:
    return TypeError(
        "a complex result has no single derivative in a complex argument. Pass holomorphic=True "
        f"if the function is holomorphic. Otherwise {_ALTERNATIVES}"
    )


def require_complex(values: Sequence[Value], role: str) -> None:
    for value in values:
        if not is_complex(value):
            raise TypeError(
                f"holomorphic=True needs a complex {role}, but it has dtype {value.dtype}. Leave "
                "the option out for a real argument or result."
            )


def probe(labels: Any) -> Any:
    """An imaginary amount for each unit vector. They are irregular, so that no faults cancel."""
    return 1j * (1 + np.sqrt(labels + 2.0) % 1)


def require_agreement(found: Value, expected: Value, scale: Value) -> None:
    """Refuse unless the image of an imaginary direction is what complex linearity makes it."""
    error = elementwise.abs(stop_gradient(found) - stop_gradient(expected))
    tolerance = float(np.finfo(found.dtype).eps) ** (1 / 3)
    scale = stop_gradient(scale)
    if scale.size:  # An entry that cancels to nothing still has the rounding errors of others.
        largest = reductions.whole(reductions.max, scale)
        scale = scale + tolerance * largest
    conditions.require(
        ~(error > tolerance * scale),
        lambda: NotDifferentiableError(
            "holomorphic=True was given, but the function is not holomorphic here, as with abs, "
            f"conj or real of its argument. Leave the option out, and {_ALTERNATIVES}"
        ),
    )


def require_complex_linear(images: Value) -> None:
    """The rows of `images` are those of the unit vectors, and last that of their `probe`."""
    images = stop_gradient(images)
    amounts = probe(np.arange(images.shape[0] - 1)[:, None]).astype(images.dtype)
    terms = take_slice(images, 0, slice(-1)) * constant(amounts, like=images)
    expected, scale = (
        reductions.sum(x, axes=(0,), keepdims=False) for x in (terms, elementwise.abs(terms))
    )
    require_agreement(take_slice(images, 0, -1), expected, scale)


def irregular_like(value: Value) -> Value:
    """A direction without zeros or symmetries."""
    amounts = probe(np.arange(value.size)).imag.reshape(value.shape)
    return constant(np.asarray(amounts, value.dtype), like=value)


def require_turned(turned: Slopes, straight: Slopes) -> None:
    """Refuse unless the images of a direction and of 1j times that differ by the same factor."""
    for found, base in zip(turned, straight):
        if found is not None and base is not None:
            require_agreement(found, base * 1j, elementwise.abs(stop_gradient(base)))


def require_commuting(apply: Map, sources: Sequence[Value]) -> None:
    direction = list(map(irregular_like, sources))
    require_turned(apply([x * 1j for x in direction]), apply(direction))
