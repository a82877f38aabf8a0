"""Refusing derivatives where a solver has failed, without refusing its results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.value import Slopes, Tracer, Value, device_of, stop_gradient
from arraygrad._errors import NotDifferentiableError
from arraygrad._ops.fitting import cast
from arraygrad._ops.shapes import copy, to_device
from arraygrad._transforms.solving.attached import Derivative, Values, attach
from arraygrad._transforms.solving.host import host_arrays, is_at_hand, on_host


class _Guard(Derivative):
    """The identity in all arguments but the last, which is the condition."""

    name = "a solver's check"

    def __init__(self, message: str) -> None:
        self._message = message

    def _check(self, condition: Any) -> list[Any]:
        if not condition:
            raise NotDifferentiableError(self._message)
        return [1]

    def _passed(self, slopes: Slopes, condition: Value) -> list[Value | None]:
        (one,) = host_arrays(self.name, self._check, [condition], [np.float64(1)])
        return [
            None if t is None else t * cast(to_device(one, device_of(t)), t.dtype) for t in slopes
        ]

    def push(self, out: Values, args: Values, tangents: Slopes) -> Slopes:
        return self._passed(tangents[:-1], args[-1])

    def pull(self, out: Values, args: Values, g: Slopes, wanted: Sequence[int]) -> Slopes:
        return [*self._passed(g, args[-1]), None]


def only_if(condition: Value, message: str, values: Values) -> list[Value]:
    """`values`, through which a derivative raises with `message` unless the `condition` holds."""
    if is_at_hand([condition]) and on_host(condition):
        return list(values)
    # One at a time, so that none that is constant comes to look tracked.
    return [
        attach(_Guard(message), [copy(stop_gradient(v))], [v, condition])[0]
        if isinstance(v, Tracer)
        else v
        for v in values
    ]
