"""The switch for checks that wait for a device, and the error for a device that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from arraygrad._concurrency import PerThread

_enabled: PerThread[bool] = PerThread("device_checks", True)
checks_enabled = _enabled.get


class DeviceError(RuntimeError, ValueError):
    """A device cannot be used. The message says what is missing, and how to get it."""

    __module__ = "arraygrad"


@contextmanager
def device_checks(enabled: bool) -> Iterator[None]:
    """Turn the checks that make the host wait for a GPU off or on, in this thread.

    They raise as NumPy does for an index array out of range and for a failed factorisation.
    Without them such an index reads or writes some other element, and such a factorisation gives
    numbers that are not finite. NumPy's own checks cost no wait, and stay on.

    >>> with ag.device_checks(False):
    ...     xp.asarray([1.0, 2.0])[xp.asarray([1, 0])]
    Array([2., 1.], dtype=float64)
    """
    token = _enabled.set(bool(enabled))
    try:
        yield
    finally:
        _enabled.reset(token)
