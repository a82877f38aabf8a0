"""Noticing a result that moves with the inputs through comparisons alone."""

from collections.abc import Sequence

from arraygrad._autograd.forward import push_forward
from arraygrad._core.value import Slopes, Value, is_inexact
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.elementwise import maximum
from arraygrad._ops.fitting import zeros_like
from arraygrad._transforms.boundary import FlatFunction
from arraygrad._transforms.points.nearby import Neighbourhood
from arraygrad._transforms.points.sides import anywhere, size_of, somewhere

#: The first is wider than the last bracket of a coarse search. The second shows a small share.
_STEPS = (2.0**-6, 2.0**-13)


def _misses_a_slope(around: Neighbourhood, step: float) -> bool:
    """Whether differences of the results show a steady slope that the chain rule does not."""

    def along(flat: FlatFunction) -> tuple[Sequence[Value], Slopes]:
        outputs, tangents = push_forward(flat, flat.primals, around.direction(0))
        pairs = zip(tangents[: flat.count], outputs)
        return outputs, [zeros_like(o) if t is None else t for t, o in pairs if is_inexact(o)]

    samples = [around.sample(along, step * k) for k in (1, -1, 0.5, -0.5)]
    found = [sample for sample in samples if sample is not None]
    if len(found) < len(samples):
        return False
    missed = []
    for position, centre in enumerate(around.values):
        a, b, c, d = (sample.values[position] for sample in found)
        slopes: list[Value] = [sample.slopes[position] for sample in found]  # type: ignore[misc]
        mean = sum(slopes[1:], slopes[0]) / 4
        spread = maximum(size_of(slopes[0] - slopes[1]), size_of(slopes[2] - slopes[3]))
        spread = spread + size_of(slopes[0] - slopes[2])
        wide, narrow = (a - b) / (2 * step) - mean, (c - d) / step - mean
        noise = size_of(centre) * (64 * around.epsilon / step) + size_of(mean) * 1e-6
        is_steady = size_of(wide - narrow) < size_of(wide) / 4
        missed.append(is_steady & (size_of(wide) > spread * 4 + noise))
    return anywhere(somewhere(missed))


def refuse_lost_slope(around: Neighbourhood) -> None:
    if any(_misses_a_slope(around, step) for step in _STEPS):
        raise NotDifferentiableError(
            "the result moves with the inputs through the comparisons of a search, such as a "
            "bisection, and no derivative passes through a comparison. Wrap the solver with "
            "ag.implicit, which differentiates the equation that it solves. To treat what it "
            "finds as a constant, give it ag.stop_gradient of its inputs."
        )
