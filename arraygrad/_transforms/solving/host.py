"""Running other libraries' code on the numbers behind values: now, in a graph, or per example."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from arraygrad._array import conditions
from arraygrad._array.array import wrap
from arraygrad._array.numbers import Number, number
from arraygrad._autograd.batching import Batched
from arraygrad._core.mode import changed_mode, current_trace
from arraygrad._core.value import PYTHON_SCALARS, Tracer, Value, computed, layers, stop_gradient
from arraygrad._devices.numpy_backend import CPU
from arraygrad._transforms.custom.foreign import call_foreign, example_of
from arraygrad._transforms.flat import Like


def is_at_hand(values: Sequence[Value]) -> bool:
    """Whether only derivatives stand between these values and their numbers."""
    return current_trace() is None and all(map(conditions.is_at_hand, values))


def on_host(value: Value) -> Any:
    return value if isinstance(value, np.ndarray | np.generic) else computed(value, "a solver")


def host_arrays(
    name: str, function: Callable[..., Sequence[Any]], values: Sequence[Value], like: Sequence[Any]
) -> Sequence[Value]:
    """``function(*arrays)``, which returns new arrays with the shapes and dtypes of `like`."""
    specs = [Like(spec.shape, spec.dtype, CPU) for spec in like]

    def run(*given: Value) -> list[Value]:
        results = function(*map(on_host, given))
        arrays = [np.asarray(r, s.dtype).reshape(s.shape) for r, s in zip(results, specs)]
        return [array if array.ndim else array[()] for array in arrays]

    return call_foreign(name, run, list(map(stop_gradient, values)), specs)


class Unavailable:
    """A solver's product that is no array, and so cannot pass between kernels or examples."""

    def __init__(self, subject: str) -> None:
        self._subject = subject

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        if (trace := current_trace()) is not None:
            trace.refuse(f"it uses {self._subject}")
        raise RuntimeError(f"{self._subject} is not available under vmap. Loop over the examples.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __array__ = __bool__ = __call__ = __contains__ = __deepcopy__ = __eq__ = __getitem__ = _refuse
    __iter__ = __matmul__ = __str__ = __float__ = __neg__ = __pow__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = _refuse
    __hash__ = object.__hash__


def map_parts(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with each leaf replaced. Subclasses of dict, such as SciPy's results, are kept."""
    if type(tree) in (tuple, list):
        return type(tree)(map_parts(function, part) for part in tree)
    if isinstance(tree, dict):
        result = dict.__new__(type(tree))
        dict.update(result, {key: map_parts(function, part) for key, part in tree.items()})
        return result
    return None if tree is None else function(tree)


def _is_numeric(leaf: Any) -> bool:
    is_array = type(leaf) is np.ndarray or isinstance(leaf, np.generic)
    return type(leaf) in PYTHON_SCALARS or (is_array and leaf.dtype.kind in "biufc")


def _taken_apart(tree: Any) -> tuple[list[Any], int]:
    """The numbers in `tree` as arrays, and a number that stands for all their shapes and places."""
    arrays: list[Any] = []

    def outline(leaf: Any) -> Any:
        if _is_numeric(leaf):
            arrays.append(np.array(leaf))
            return arrays[-1].shape, arrays[-1].dtype.str
        return None

    shapes = map_parts(outline, tree)
    text = repr(sorted(shapes.items()) if isinstance(shapes, dict) else shapes)
    return arrays, zlib.crc32(text.encode()) >> 1


def _may_branch(values: Sequence[Value]) -> bool:
    trace = current_trace()
    batches = (t.level for value in values for t in layers(value) if type(t) is Batched)
    return (trace is None or trace.takes_branches) and all(b.examples is not None for b in batches)


def host_result(
    name: str, function: Callable[..., Any], values: Sequence[Value], *, varies: bool = False
) -> Any:
    """``function(*arrays)`` without derivatives. Under jit and vmap, its numbers come as Arrays.

    If its shapes or dtypes may depend on the numbers, it `varies`, which is a branch on values.
    """
    if is_at_hand(values):
        return function(*(on_host(stop_gradient(value)) for value in values))
    with changed_mode(trace=None, observer=None):
        example = function(*(on_host(example_of(value)) for value in values))
    like, outline = _taken_apart(example)
    branches = varies and _may_branch(values)

    def run(*given: Any) -> list[Any]:
        arrays, found = _taken_apart(function(*given))
        if found != outline and not branches:
            raise ValueError(
                f"{name} returned other shapes or dtypes than it did for the first example, and "
                "here they have to stay the same. Ask for results of a fixed size, as with t_eval."
            )
        return [found, *(arrays if found == outline else map(np.zeros_like, like))]

    found, *results = host_arrays(name, run, values, [np.int32(0), *like])
    if branches:
        conditions.decide(found, f"the shape of the result of {name}")
    remaining: Iterator[Value] = iter(results)
    return map_parts(
        lambda leaf: (
            in_form_of(leaf, next(remaining))
            if _is_numeric(leaf)
            else Unavailable(f"the {type(leaf).__name__} among the results of {name}")
        ),
        example,
    )


def in_form_of(original: Any, value: Value) -> Any:
    """`value` for the user, as a Python number if `original` is one."""
    if type(original) in PYTHON_SCALARS or type(original) is Number:
        return number(value)
    return wrap(value) if isinstance(value, Tracer) or current_trace() is not None else value
