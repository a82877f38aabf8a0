"""The user's functions among the arguments of a solver."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from arraygrad._autograd.batching import Batch
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value, running_levels
from arraygrad._follow.running import call_followed
from arraygrad._scipy._solving import Argument, Call
from arraygrad._transforms.solving.callbacks import Callback, untracked


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def staged(
    call: Call,
    function: Any,
    like: Sequence[Value],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    has_parts: bool = False,
) -> Callback:
    """``function(*like, *args, **kwargs)`` as graphs. If it `has_parts`, it returns a tuple."""
    if not callable(function):
        call.refuse(f"for a {type(function).__name__}", "Pass a Python function.")

    def results(*arrays: Any) -> list[Any]:
        result = call_followed(function, *arrays, *args, **(kwargs or {}))
        return list(result) if has_parts else [result]

    callback = Callback(call.name, results, like, [function, args, kwargs])
    call.leftovers.append(callback.leftovers)
    return callback


def handed(callback: Callback, adapt: Callable[[Any], Any] = lambda function: function) -> Argument:
    """The function that SciPy gets for `callback`, after `adapt` has had it."""

    def make(*params: Any) -> Any:
        numeric = callback.for_solver(params)
        if len(callback.results) > 1:
            return adapt(lambda *args: tuple(numeric(*args)))
        return adapt(lambda *args: numeric(*args)[0])

    return Argument(make, callback.captured)


def runs_now() -> bool:
    """Whether SciPy will be called at once, and only once."""
    return current_trace() is None and not any(isinstance(x, Batch) for x in running_levels())


def helper(
    call: Call,
    function: Any,
    like: Sequence[Value],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    adapt: Callable[[Any], Any] = lambda function: function,
) -> Any:
    """What SciPy gets for a function that only helps it along, such as a Jacobian."""
    if not callable(function):
        return function
    if not runs_now():
        return handed(staged(call, function, like, args, kwargs), adapt)
    plain = untracked(function)
    return adapt(lambda *given: plain(*given, *args, **(kwargs or {})))


def watcher(call: Call, function: Any) -> Any:
    """What SciPy gets for a ``callback=``, which it may tell apart by its signature."""
    if not callable(function):
        return function
    if current_trace() is not None:
        call.refuse("with a callback", "")
    wrapper: Any = untracked(function)
    wrapper.__wrapped__ = function
    return wrapper
