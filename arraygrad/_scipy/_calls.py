"""Entering rules for SciPy's public names in the table of calls.

A rule is a function of Arrays with the parameters of the callable that it stands for. It is called
only if some argument belongs to a transform. Otherwise the call goes to SciPy as it is.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from arraygrad._api.standard import StandardFunctions as xp
from arraygrad._array import export
from arraygrad._array.array import Array
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number, as_scalar
from arraygrad._follow import attributes, callees, conversions, unseen
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.lifting import Lifter, is_traced
from arraygrad._follow.table import replace
from arraygrad._numpy._common import on_host, together

Function = Callable[..., Any]


class NoRuleError(Exception):
    """A rule does not cover the option that the message names. The call is then refused."""


def _enter(callee: Any, replacement: Function) -> None:
    """With SCIPY_ARRAY_API set, SciPy itself calls what the public name wraps."""
    for each in {callee, inspect.unwrap(callee)}:
        replace(each, functools.partial(replacement, each))


def _lifted(x: Any, lifter: Lifter) -> Any:
    """Arrays in place of raw arrays, and of what converts to them, such as a Series."""
    if conversions.has_objects([x]):
        x = x.tolist()
    elif type(x) not in ARRAYS and hasattr(type(x), "__array__") and not isinstance(x, type):
        x = conversions.to_ndarray(x)
    return lifter(x)


def _refuse(callee: Any, option: NoRuleError, arrays: Sequence[Array]) -> NoReturn:
    with export.unseen_code(unseen.name_of(callee)):
        for array in arrays:
            export.refuse_if_tracked(read(array), str(option))
        for array in arrays:
            export.exported(array, str(option))
    raise NotImplementedError(f"{unseen.name_of(callee)} has no derivative for {option}")


def _call(model: Function, state: Sequence[str], callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    lifter = Lifter()
    given = [_lifted(x, lifter) for x in args]
    options = {name: _lifted(x, lifter) for name, x in kwargs.items()}
    held = [lifter(attributes.get(args[0], name)) for name in state]
    is_constant = all(map(unseen.is_constant, lifter.arrays))
    if (
        is_constant
        and not (state and lifter.is_traced())
        and not _has_callback(model, args, kwargs)
    ):
        return unseen.call_compiled(callee, "scipy", *args, **kwargs)
    try:
        return lifter.restored(model(*held, *given, **options))
    except NoRuleError as option:
        if is_constant:
            return unseen.call_compiled(callee, "scipy", *args, **kwargs)
        _refuse(callee, option, lifter.arrays)


def _has_callback(model: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """A function of the user's may bring tracked values of its own."""
    given = (*args, *kwargs.values())
    return model in _CALLING_BACK and any(callable(x) and not isinstance(x, type) for x in given)


_CALLING_BACK: set[Function] = set()


def calls_back(model: Function) -> Function:
    """Mark a rule that calls a function among its arguments."""
    _CALLING_BACK.add(model)
    return model


def rule(*callees: Any, state: Sequence[str] = ()) -> Callable[[Function], Function]:
    """Enter the decorated rule. That of a method first gets the attributes that `state` names."""

    def enter(model: Function) -> Function:
        for callee in callees:
            _enter(callee, functools.partial(_call, model, state))
        return model

    return enter


def attach(library: Any, rules: dict[str, Callable[[Any], Function]]) -> None:
    """Enter rules for the functions of a module by name. Each is made from its function."""
    for name, make in rules.items():
        if (callee := getattr(library, name, None)) is not None:
            rule(callee)(make(callee))


def helpers_of(function: Any, *names: str) -> list[Any]:
    """What a public function calls by these private names, as far as this release has them.

    They serve where no public name will do. If one is gone, calls are refused and not wrong.
    """
    scope = inspect.unwrap(function).__globals__
    return [scope[name] for name in names if name in scope]


def followed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call from a rule as the user's code would, so that other rules apply."""
    return callees.resolve(function)(*args, **kwargs)


def arrays(*sources: Any) -> list[Array]:
    """As ``np.asarray`` of each, on one device."""
    found = [as_scalar(x) if type(x) is Number else conversions.numeric(x) for x in sources]
    return together(*found)


def floats(*sources: Any) -> list[Array]:
    """As `arrays`, in at least double precision, in which SciPy's compiled code computes."""
    return [xp.astype(x, np.promote_types(x.dtype, float), copy=False) for x in arrays(*sources)]


def fixed(option: Any) -> Any:
    """An option that decides shapes or code, as Python's numbers and lists."""
    if isinstance(option, list | tuple):
        return type(option)(map(fixed, option))
    if type(option) in ARRAYS and option.dtype.kind in "biu" and not option.ndim:
        return option.item()
    if type(option) in ARRAYS or isinstance(option, np.ndarray):
        return on_host(option, "an option of a SciPy function").tolist()
    return option


def is_varying(x: Any) -> bool:
    """Whether `x` is an Array whose contents belong to a transform."""
    return type(x) in ARRAYS and is_traced(x) and not unseen.is_constant(x)


def written(target: Any, result: Array) -> Any:
    """`target`, which is an Array or a raw array, once it holds `result`."""
    if target.shape != result.shape:
        raise ValueError(f"the result has shape {result.shape}, but the output has {target.shape}")
    array = target if type(target) is Array else Lifter().target(target)
    array[...] = result
    return target
