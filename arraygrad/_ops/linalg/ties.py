"""Repeated eigenvalues and singular values: finding them, and saying that terms were dropped."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._core.mode import current_mode
from arraygrad._core.primitive import like_first
from arraygrad._core.traits import LINEAR_MAP, Effect
from arraygrad._core.value import Shape, Value
from arraygrad._core.watches import FREE_CHOICE, current_watch, running_watches
from arraygrad._devices.base import Backend
from arraygrad._devices.checks import checks_enabled
from arraygrad._errors import NotDifferentiableError, user_line
from arraygrad._ops import elementwise, reductions
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.elementwise import where
from arraygrad._ops.guarded import unscale
from arraygrad._ops.kinds import Linear, identity
from arraygrad._ops.linalg.algebra import (
    any_in_column,
    as_column,
    as_row,
    differs,
    epsilon,
    on_diagonal,
    per_matrix,
)
from arraygrad._ops.linalg.native import may_read
from arraygrad._ops.logic import bitwise_invert
from arraygrad._ops.shapes import constant


class DegenerateSpectrumWarning(NotDifferentiableError, UserWarning):
    """Raised where a result depends on vectors that the matrix does not determine."""


#: It ends the messages about points near which a transform looks for the derivative.
NEARBY = (
    "Where the function is smooth, ag.grad and the other transforms find its derivative from "
    "points nearby, which backward() cannot. xp.linalg.matrix_function is right in both."
)
REPEATED = (
    "the result depends on the vectors of repeated {}, which the matrix does not determine. "
    + NEARBY
)


def _refuse(message: str) -> None:
    raise DegenerateSpectrumWarning(f"at {':'.join(map(str, user_line()))}, {message}")


def _raised(message: str) -> None:
    if not message.endswith(NEARBY) or current_watch() is None:  # A watch has counted those.
        _refuse(message)


def _numpy_report(x: Any, flags: Any, *, message: str) -> Any:
    if flags.any():
        _raised(message)
    return np.array(x)


def _portable_report(backend: Backend, x: Any, flags: Any, *, message: str) -> Any:
    raised = backend.xp.any(flags)
    if backend.is_staged(raised):
        if checks_enabled():
            backend.call_if(raised, lambda: _refuse(message))
    elif may_read(backend, raised) and bool(raised):
        _raised(message)
    return backend.copy(x)


def _batch_report(args: Sequence[Value], batched: Sequence[bool], *, message: str) -> Value:
    return report(batch_all(args, batched)[0], args[1], message=message)


#: A copy of the first operand, and an error if the second has a True. Rules cannot branch, and
#: as a step on the way to the result this survives vmap and jit.
report: Linear = Linear(
    "report",
    _numpy_report,
    portable=_portable_report,
    infer=like_first,
    transposes=[identity],
    batch=_batch_report,
    traits=LINEAR_MAP.but(effect=Effect.REPORTS),
)


def report_repeats(x: Value, flags: Value, *, message: str) -> Value:
    """`x`, from which terms were dropped at `flags`. A transform mends that, or else raises."""
    watches = [watch for watch in running_watches() if watch.is_listening(flags)]
    for watch in watches:
        watch.count(flags, refuse=functools.partial(_refuse, message))
    # A derived graph may later run under the imperative tape, so it keeps its flags.
    is_seen = any(watch.trace is None or watch.is_compiled for watch in watches)
    return report(x, flags & False if is_seen else flags, message=message)


def arbitrary_rate(t: Value, flags: Value, message: str) -> Value | None:
    """For each matrix, how fast to turn the vectors that are free to at `flags`; None for 0.

    They turn only in a rehearsal, where a result that depends on them gives itself away.
    """
    for watch in running_watches():
        if watch.is_listening(flags):
            watch.count(flags, FREE_CHOICE, refuse=functools.partial(_refuse, message))
    if (mode := current_mode()) is None or mode.rehearsal is None:
        return None
    weighted = t * generic(t.shape[-2:], t)
    return reductions.sum(weighted, axes=(t.ndim - 2, t.ndim - 1), keepdims=True)


def generic(shape: Shape, like: Value) -> Value:
    """A constant matrix without any symmetry."""
    parts = np.random.default_rng(0).normal(size=(2, *shape))
    entries = parts[0] + 1j * parts[1] if like.dtype.kind == "c" else parts[0]
    return constant(entries.astype(like.dtype), like)


def resolution(values: Value) -> Value:
    """For each matrix, how far rounding moves its eigenvalues or singular values apart."""
    largest = reductions.max if values.size else reductions.sum
    size = largest(elementwise.abs(values), axes=(values.ndim - 1,), keepdims=False)
    return per_matrix(size) * ((12 + math.sqrt(values.shape[-1])) * epsilon(values))


def divide_unless(dropped: Value, t: Value, divisor: Value) -> Value:
    return unscale(where(dropped, 0.0, t), where(dropped, 1.0, divisor))


class Gaps:
    """The differences ``values[j] - values[i]``, and which of them are ties."""

    def __init__(self, values: Value, tolerance: Value) -> None:
        self._gaps = as_row(values) - as_column(values)
        diagonal = on_diagonal(values.shape[-1], values)
        sizes = elementwise.abs(self._gaps)
        self._dropped = (sizes <= tolerance) | diagonal
        # Just outside a tie the terms are kept, but have few right digits: report those too.
        self.ties = (sizes <= tolerance * epsilon(values) ** (-1 / 6)) & bitwise_invert(diagonal)

    def divide(self, t: Value) -> Value:
        """`t` over the gaps, with zeros inside ties and on the diagonal."""
        return divide_unless(self._dropped, t, self._gaps)

    def reached(self, value_cotangent: Value | None, *vector_cotangents: Value | None) -> Value:
        """Where the dropped terms may matter, given that some vectors have a cotangent.

        Unequal cotangents of tied values count: in ``(v * log(w)) @ v.mT`` at the identity, they
        are all that shows the dependence on `v`.
        """
        used = [any_in_column(differs(g)) for g in vector_cotangents if g is not None]
        if value_cotangent is not None:
            used.append(differs(as_row(value_cotangent), as_column(value_cotangent)))
        flags = used[0]
        for more in used[1:]:
            flags = flags | more
        return self.ties & flags
