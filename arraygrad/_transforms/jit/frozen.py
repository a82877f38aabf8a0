"""Captured arrays whose contents a trace depends on, as for a size or a call of compiled code."""

import numpy as np

from arraygrad._core import pins
from arraygrad._core.value import Tracer, Value, to_host


class Contents:
    """What an array held."""

    def __init__(self, buffer: Value) -> None:
        self._copy = np.array(to_host(buffer, "jit"))

    def match(self, buffer: Value) -> bool:
        if isinstance(buffer, Tracer) or buffer.shape != self._copy.shape:
            return False
        host = to_host(buffer, "jit")
        if host.nbytes <= pins.COPY_LIMIT or host.itemsize > 8:
            return host.tobytes() == self._copy.tobytes()
        bits = f"u{host.itemsize}"  # NaN has to equal itself.
        return np.array_equal(host.view(bits), self._copy.view(bits))
