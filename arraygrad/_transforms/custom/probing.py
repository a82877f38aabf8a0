"""Transposing a linear function that cannot be seen into, from what it makes of unit vectors."""

from collections.abc import Sequence

import numpy as np

from arraygrad._core.value import Slopes, Value, real_dtype
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops import reductions
from arraygrad._ops.fitting import cast, total
from arraygrad._ops.joining import stack
from arraygrad._ops.shapes import reshaped, to_device
from arraygrad._transforms.flat import Flat, Like, present, replaced, zeros

#: Each element costs a call, so past this many an error serves the user better.
MAX_PROBES = 4096


def pull_by_probing(name: str, linear: Flat, like: Sequence[Like], g: Slopes) -> Slopes:
    """The cotangents of the arguments of `linear`, given those of its results."""
    sizes = [int(np.prod(spec.shape)) for spec in like]
    if sum(sizes) > MAX_PROBES:
        raise NotDifferentiableError(
            f"{name} passes its tangents to code that arraygrad cannot see into, so reverse mode "
            f"would call it for each of {sum(sizes):,} elements. Give it a reverse rule with "
            "ag.custom_vjp."
        )
    still = list(map(zeros, like))

    def response(position: int, element: int, amount: complex) -> Value:
        spec = like[position]
        unit = np.zeros(spec.shape, spec.dtype)
        unit.flat[element] = amount
        results = linear(*replaced(still, [position], [to_device(unit, spec.device)]))
        products = (g[k] * results[k] for k in present(g))
        sums = (reductions.whole(reductions.sum, p) for p in products)
        return cast(total([cast(term, real_dtype(spec.dtype)) for term in sums]), spec.dtype)

    def cotangent(position: int) -> Value | None:
        elements = [response(position, k, 1) for k in range(sizes[position])]
        if like[position].dtype.kind == "c":
            elements = [e - 1j * response(position, k, 1j) for k, e in enumerate(elements)]
        return reshaped(stack(*elements, axis=0), like[position].shape) if elements else None

    return list(map(cotangent, range(len(like))))
