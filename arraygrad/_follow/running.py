"""Calling a function with its Python followed."""

import functools
from collections.abc import Callable
from typing import Any

from arraygrad._core.mode import current_trace
from arraygrad._follow import twins


@functools.cache
def _resolver() -> Callable[[Any], Any]:
    if not twins.IS_SUPPORTED:
        return lambda function: function
    # Importing these fills the table. Doing so on first use keeps importing arraygrad quick.
    from arraygrad._follow import (  # noqa: F401
        builtin_calls,
        callees,
        draws,
        iteration_calls,
        library_calls,
        math_calls,
        nditer,
        thread_calls,
        wrapper_calls,
    )

    return callees.resolve


def resolved(function: Callable[..., Any]) -> Callable[..., Any]:
    return _resolver()(function)


def call_followed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with twins.Following():
        result = resolved(function)(*args, **kwargs)
    if (trace := current_trace()) is not None and trace.reads is not None and trace.reads.pending:
        trace.reads.hand_over(result, with_attributes=False)  # Our own code needs real items.
    return result
