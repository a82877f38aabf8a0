"""What a pattern assumes of the constants, so that a later call can tell whether it still holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.value import Value, is_tracked, layers, to_host
from arraygrad._graph.tracing import Traced
from arraygrad._ops.guarded import compact

_PURPOSE = "finding the pattern of a sparse derivative"


def _support(value: Value, is_negated: bool) -> Any:
    """Where a constant may be other than zero, or if `is_negated`, may be zero."""
    is_known = all(type(layer) is Traced and not layer.dynamic for layer in layers(value))
    if not is_known or is_tracked(value):  # A zero may still have a derivative.
        return np.True_
    contents = compact(to_host(value, _PURPOSE))
    return contents == 0 if is_negated else contents != 0


class Readings:
    """Index arrays have to stay equal, and zeros have to stay zero. Constants go by position."""

    def __init__(self, constants: Sequence[Value], earlier: "Readings | None" = None) -> None:
        self._constants = constants
        self._indices: dict[int, Any] = {}
        self._supports: dict[tuple[int, bool], Any] = {}
        # A pattern only grows while its indices stay, so that it soon serves every call.
        self._earlier = earlier._supports if earlier and earlier.has_indices(constants) else {}

    def indices(self, position: int) -> Any:
        if position not in self._indices:
            self._indices[position] = np.array(to_host(self._constants[position], _PURPOSE))
        return self._indices[position]

    def support(self, position: int, is_negated: bool = False) -> Any:
        key = position, is_negated
        if key not in self._supports:
            found = _support(self._constants[position], is_negated)
            self._supports[key] = found | self._earlier.get(key, False)
        return np.broadcast_to(self._supports[key], self._constants[position].shape)

    def finish(self) -> None:
        self._constants, self._earlier = (), {}
        self._supports = {key: mask for key, mask in self._supports.items() if not mask.all()}

    def has_indices(self, constants: Sequence[Value]) -> bool:
        return all(
            np.array_equal(to_host(constants[position], _PURPOSE), indices)
            for position, indices in self._indices.items()
        )

    def hold_for(self, constants: Sequence[Value]) -> bool:
        return self.has_indices(constants) and not any(
            np.any(_support(constants[position], is_negated) > mask)
            for (position, is_negated), mask in self._supports.items()
        )
