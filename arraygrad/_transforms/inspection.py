"""Looking at what a derivative costs, and at where it goes wrong."""

from collections.abc import Iterator
from contextlib import contextmanager

from arraygrad._autograd.nans import NanDetector
from arraygrad._autograd.profile import MemoryProfile
from arraygrad._core.mode import changed_mode, current_mode, current_trace


@contextmanager
def memory_profile() -> Iterator[MemoryProfile]:
    """Measure what is saved for backward passes inside the block, each buffer counted once.

    The profile has ``peak_saved_bytes``, ``checkpoints`` and ``recomputed_ops``.

    >>> with ag.memory_profile() as p:
    ...     _ = ag.grad(lambda x: xp.sum(xp.sin(xp.sin(x))))(np.ones(1000))
    >>> p.peak_saved_bytes
    16000
    """
    profile, mode = MemoryProfile(), current_mode()
    with changed_mode(profiles=(*(mode.profiles if mode else ()), profile)):
        yield profile


@contextmanager
def detect_nans() -> Iterator[None]:
    """Raise FloatingPointError at the first NaN, naming the operation and the line that made it.

    It watches values and both modes of differentiation. Compiled functions run eagerly meanwhile.

    >>> with ag.detect_nans():
    ...     xp.log(xp.asarray(-1.0))  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    FloatingPointError: log produced NaN in the forward pass, at ...
    """
    if (trace := current_trace()) is not None:
        trace.refuse("it uses ag.detect_nans, which looks at values")
    with NanDetector():
        yield
