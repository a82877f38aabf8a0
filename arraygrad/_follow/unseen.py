"""Calling code that is not followed. It gets constants as raw arrays, and tracked values as Arrays.

An Array gives no numbers away, so such code can store it or pass it on, but not lose its gradient.
"""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from arraygrad._api._arguments import is_scalar
from arraygrad._array import export, printed
from arraygrad._array.array import Array, unwrap
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number
from arraygrad._array.operands import stand_in_for
from arraygrad._array.shadows import shadows
from arraygrad._core import pins
from arraygrad._core.mode import current_trace
from arraygrad._core.value import Value, device_of, is_tracked, layers, running_levels, to_host
from arraygrad._devices.addresses import has_addresses, is_cupy_array
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow import callees, generators, libraries
from arraygrad._follow.kinds import ARRAYS, ATOMS
from arraygrad._follow.libraries import Treatment
from arraygrad._follow.lifting import Lifter, is_traced, lifted, reaches
from arraygrad._follow.reads import Reads, current_reads
from arraygrad._follow.rehearsal import GENERATORS, repeatable
from arraygrad._follow.tally import Tally
from arraygrad._graph.tracing import Traced

THREADS = "it works with other threads (start them outside, on compiled functions)"
#: How many objects are searched for a raw array that holds tracked values.
_SEARCHED = 2000
#: They look at no numbers and have no effect, whatever their class.
_HARMLESS = frozenset({"__enter__", "__exit__", "acquire", "release", "get_ident", "getrefcount"})


def name_of(callee: Any, module: str | None = None) -> str:
    name = getattr(callee, "__qualname__", None) or getattr(callee, "__name__", None)
    module = module or getattr(callee, "__module__", None)
    if inspect.isbuiltin(callee) and not hasattr(callee.__self__, callee.__name__):
        # Generators of bindings tie functions to a record, whose name would say nothing.
        name, module = callee.__name__, callee.__module__
    name = name if type(name) is str else f"a {type(callee).__name__}"
    public = ".".join(part for part in str(module).split(".") if not part.startswith("_"))
    return name if not module or module == "builtins" or not public else f"{public}.{name}"


def is_constant(x: Array) -> bool:
    """Whether the contents of `x` can be had now, with no derivative lost."""
    return all(type(layer) is Traced and not layer.dynamic for layer in layers(read(x)))


def as_numpy(x: Array, host: Any) -> Any:
    """What the program has in NumPy for `x`, whose contents are `host`."""
    return host.item() if type(x) is Number else host[()] if is_scalar(x) else host


def mapped(function: Callable[[Array], Any], x: Any) -> Any:
    if type(x) in ARRAYS:
        return function(x)
    if type(x) is dict:
        return {key: mapped(function, item) for key, item in x.items()}
    if type(x) in (list, tuple) and not ATOMS.issuperset(map(type, x)):
        items = [mapped(function, item) for item in x]
        return x if all(a is b for a, b in zip(items, x)) else type(x)(items)
    return x.used() if type(x) is Tally else x


def refuse_hidden(things: Any, name: str) -> None:
    """Refuse objects with a raw array inside whose memory does not hold its contents."""

    def refuse(array: Any) -> bool:
        found = stand_in_for(array, Array) if has_addresses(array) else None
        if found is not None:
            with export.unseen_code(name):
                export.exported(found, "reading a NumPy array that holds it")
        return False

    if shadows:
        reaches(things, refuse, limit=_SEARCHED)


def call_on_constants(callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`callee` on raw arrays, for Arrays that are all constant."""
    copies: list[tuple[Array, Any, Any]] = []

    def raw(x: Array) -> Any:
        found = unwrap(x)
        if not is_traced(x) or not (x.device is CPU or is_cupy_array(found)):
            return found
        found = np.asarray(found) if x.device is CPU else found
        copies.append((x, found, found.copy(order="K")))
        return as_numpy(x, copies[-1][2]) if x.device is CPU else copies[-1][2]

    result = callee(*mapped(raw, list(args)), **mapped(raw, kwargs))
    for x, before, after in copies:
        if not np.array_equal(before, after, equal_nan=True):
            x[...] = after
    return result


@contextmanager
def failures_held() -> Iterator[list[Exception]]:
    """The refusals that arise inside are listed, instead of being raised when transforms end."""
    before = {level: level.failure for level in running_levels()}
    found: list[Exception] = []
    yield found
    for level, failure in before.items():
        if level.failure is not failure and level.failure is not None:
            found.append(level.failure)
            level.failure = failure


def _carries_no_derivative(result: Any) -> bool:
    if type(result) is tuple:
        return all(map(_carries_no_derivative, result))
    if isinstance(result, np.ndarray | np.generic):
        return result.dtype.kind in "biuSU"
    return isinstance(result, bool | int | str | np.dtype | type)


def _answer(callee: Any, args: Sequence[Any], kwargs: dict[str, Any], arrays: list[Array]) -> Any:
    """What a function says of the true numbers, if that carries no derivative; else None."""

    def ask(*values: Value) -> Any:
        hosts = [to_host(value, "a compiled function") for value in values]
        given = {id(x): np.array(host) for x, host in zip(arrays, hosts)}

        def real(x: Array) -> Any:
            return as_numpy(x, given[id(x)])

        result = callee(*mapped(real, list(args)), **mapped(real, kwargs))
        pairs = zip(arrays, hosts)
        is_unchanged = all(np.array_equal(given[id(x)], h, equal_nan=True) for x, h in pairs)
        return result if is_unchanged and _carries_no_derivative(result) else None

    values, trace = list(map(read, arrays)), current_trace()
    if any(device_of(value)._backend.lazy for value in values):
        return None
    return ask(*values) if trace is None else trace.ask(name_of(callee), ask, values)


def _may_be_asked(callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether `callee` has no object and no other array in which to leave the numbers it gets."""
    if type(callee) is BuiltinFunctionType:
        is_free = isinstance(callee.__self__, ModuleType | None)
    else:
        is_free = "function" in type(callee).__name__ and "." not in callee.__qualname__
    given = (*args, *kwargs.values())
    return is_free and not any(isinstance(x, np.ndarray) and x.dtype.kind in "fc" for x in given)


def _call_with_arrays(
    callee: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any], arrays: list[Array]
) -> Any:
    error, result = None, None
    with failures_held() as refusals, export.unseen_code(name):
        try:
            result = callee(*args, **kwargs)
        except (TypeError, ValueError, AttributeError, RuntimeError) as raised:
            error = raised
    is_refused = error is not None or bool(refusals)
    # A question about an array gets another answer for an Array, which is no ndarray.
    if (is_refused or type(result) in (bool, str)) and _may_be_asked(callee, args, kwargs):
        if (answer := _answer(callee, args, kwargs, arrays)) is not None:
            return answer
    if not is_refused:
        return result
    for array in sorted(arrays, key=lambda x: not is_tracked(read(x))):
        with export.unseen_code(name):
            export.exported(array, "passing it to compiled code")
    raise error or refusals[0]


def _refuse_to_compile(name: str, treatment: Treatment, reads: Reads) -> None:
    if treatment is Treatment.THREADS:
        reads.refuse(THREADS)
    if "rand" in name.lower():
        generators.refuse_draw(name, reads)
    reads.refuse(f"it calls {name}, which may give something else at each call")


def _call(callee: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    lifter = Lifter()
    args, kwargs = lifter.arguments(args, kwargs)
    refuse_hidden([*lifter.others, getattr(callee, "__self__", None)], name)
    if all(map(is_constant, lifter.arrays)):
        with export.unseen_code(name):
            return call_on_constants(callee, args, kwargs)
    return _call_with_arrays(callee, name, args, kwargs, lifter.arrays)


def _watched(callee: Any, module: str, args: Any, kwargs: dict[str, Any], reads: Reads) -> Any:
    name, treatment = name_of(callee, module), libraries.of_compiled(module)
    owner, short = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    is_outside = not isinstance(owner, ModuleType | type | None) and reads.is_known(owner)
    if treatment is Treatment.QUIET or short in _HARMLESS:
        return callee(*args, **kwargs)
    if module.startswith(GENERATORS):
        generators.note_call(callee, name, args, kwargs, reads)
        treatment, is_outside = Treatment.PURE, False
    if not is_outside and {short, type(owner).__name__} & libraries.SELF_CONTAINED:
        treatment = Treatment.PURE
    if any(type(arg) is str and arg in ("now", "today") for arg in args) and "time" in name.lower():
        treatment = Treatment.UNKNOWN
    if type(owner) is ContextVar:
        return _use_variable(owner, short, args, reads)
    if treatment is not Treatment.PURE or short in libraries.IMPURE:
        _refuse_to_compile(name, treatment, reads)
    if any(hasattr(type(arg), "__next__") and reads.is_known(arg) for arg in (owner, *args)):
        reads.refuse("it takes items from an iterator from outside (pass the item)")
    reads.require_true_text(*args)
    generators.require_seeded(name, (*args, *kwargs.values()), reads)
    reads.hand_over((args, kwargs))
    if is_outside and not kwargs and all(type(arg) in ATOMS for arg in args):
        return reads.reread(_call_method, owner, short, *args, subject=name)
    reads.hand_over(owner)
    if module.partition(".")[0] in ("builtins", "math", "numpy", "_random"):
        return _call(callee, name, args, kwargs)
    with generators.refusing_global_draws(name, reads):
        return _call(callee, name, args, kwargs)


def _use_variable(variable: ContextVar[Any], name: str, args: Sequence[Any], reads: Reads) -> Any:
    if name == "get" and variable not in reads.set_variables:
        return reads.reread(_call_method, variable, name, *args, subject=repr(variable.name))
    if name == "set":
        reads.set_variables.append(variable)
    elif name == "reset" and variable in reads.set_variables:
        reads.set_variables.remove(variable)
    return _call_method(variable, name, *args)


def _call_method(owner: Any, name: str, *args: Any) -> Any:
    return getattr(owner, name)(*args)


def call_compiled(callee: Any, module: str, /, *args: Any, **kwargs: Any) -> Any:
    """A compiled callable from `module`, for which the table has no entry."""
    if args and type(args[0]) is str and isinstance(callee, type):
        if issubclass(callee, numbers.Number):
            printed.refuse_reading(args[0])
    if (reads := current_reads()) is not None and not reads.is_rehearsal:
        return _watched(callee, module, args, kwargs, reads)
    callee = repeatable(callee, module)
    treatment = libraries.of_compiled(module)
    is_simple = ATOMS.issuperset(map(type, (*args, *kwargs.values())))
    if treatment is not Treatment.PURE or not is_simple:
        pins.distrust()
    if (is_simple and not shadows) or treatment in (Treatment.QUIET, Treatment.THREADS):
        return callee(*args, **kwargs)
    return _call(callee, name_of(callee, module), args, kwargs)


def _callback(function: Any) -> Any:
    """A solver's function. It may close over tracked values, or raw arrays that hold some."""
    if type(function) not in (FunctionType, MethodType, functools.partial):
        return function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        lifter = Lifter()
        result = lifter((callees.resolve(function) if shadows else function)(*args, **kwargs))
        for array in lifter.arrays:
            export.refuse_if_tracked(read(array), "a solver's use of a function's result")
        return result

    return call


def _refuse_from_solver(array: Any) -> bool:
    if type(array) in ARRAYS:
        export.refuse_if_tracked(read(array), "following a solver's steps")
    return False


def call_python(function: Any, treatment: Treatment, /, *args: Any, **kwargs: Any) -> Any:
    """A Python function that runs as it is."""
    function = repeatable(function, function.__module__ or "")
    if treatment is Treatment.QUIET:
        return function(*map(lifted, args), **kwargs) if shadows else function(*args, **kwargs)
    name, reads = name_of(function), current_reads()
    if reads is not None and not reads.is_rehearsal:
        if treatment is not Treatment.PURE and function.__name__ not in _HARMLESS:
            _refuse_to_compile(name, treatment, reads)
        reads.hand_over((args, kwargs))
    if treatment is Treatment.THREADS:
        pins.distrust()
        return function(*args, **kwargs)
    if treatment is Treatment.SOLVER and kwargs.get("workers", 1) in (1, None):  # Others pickle it.
        args, kwargs = tuple(map(_callback, args)), {k: _callback(v) for k, v in kwargs.items()}
    lifter = Lifter()
    given, options = lifter.arguments(args, kwargs)
    refuse_hidden([x for x in lifter.others if not callable(x)], name)
    with pins.Trust(False), export.unseen_code(name):
        if (
            treatment is Treatment.PURE
            and reads is not None
            and all(map(is_constant, lifter.arrays))
        ):
            return call_on_constants(function, given, options)
        result = function(*given, **options)
        if treatment is Treatment.SOLVER:
            reaches(result, _refuse_from_solver, limit=_SEARCHED)
        return result
