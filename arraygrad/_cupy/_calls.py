"""A call of CuPy's: as it is on raw arrays, and through our version of it on Arrays."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cupy
import numpy as np

from arraygrad._array.array import Array, new_array
from arraygrad._array.handle import read
from arraygrad._array.numbers import as_scalar
from arraygrad._array.operands import raw_value
from arraygrad._core import pins
from arraygrad._devices.base import Device
from arraygrad._devices.numpy_backend import CPU
from arraygrad._devices.registry import backend_named
from arraygrad._follow import unseen
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.lifting import Lifter
from arraygrad._follow.reads import current_reads
from arraygrad._numpy.fallback import mapped
from arraygrad._ops.shapes import to_device

Function = Callable[..., Any]
#: From the arguments of a call, those that it writes to.
Targets = Callable[[Sequence[Any], dict[str, Any]], Sequence[Any]]

_OUTPUTS = ("out", "output", "distances")


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple | dict):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(part)
    else:
        yield tree


def current_gpu() -> Device:
    return backend_named("cupy").default_device()


def first_argument(args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
    return args[:1] or list(kwargs.values())


def outputs_from(position: int) -> Targets:
    return lambda args, kwargs: [args[position:], *map(kwargs.get, _OUTPUTS)]


def outputs_of(function: Any) -> Targets:
    """Finds the arguments that the signature of `function` names as outputs."""

    @functools.cache
    def positions() -> list[int]:
        try:
            names = list(inspect.signature(function).parameters)
        except (TypeError, ValueError):
            return list(range(1, 8))  # Any but the first may be one.
        return [k for k, name in enumerate(names) if name in _OUTPUTS]

    return lambda args, kwargs: [
        *(args[k] for k in (positions() if len(args) > 1 else ()) if k < len(args)),
        *map(kwargs.get, _OUTPUTS),
    ]


def on_raw_arrays(
    theirs: Function, targets: Targets, args: Any, kwargs: dict[str, Any], others: list[Any]
) -> Any:
    """`theirs` itself, for arguments among which no array belongs to a transform."""
    if others:
        unseen.refuse_hidden(others, unseen.name_of(theirs))
        if (reads := current_reads()) is not None:
            reads.hand_over(others)
    for target in leaves(targets(args, kwargs)):
        if isinstance(target, cupy.ndarray | np.ndarray):
            pins.release(raw_value(target))
    return theirs(*args, **kwargs)


def borrowed(tree: Any, lifter: Lifter) -> Any:
    """`tree` with an Array for each of CuPy's arrays, which `lifter` can turn back."""
    return mapped(lambda x: lifter.target(x) if isinstance(x, cupy.ndarray) else x, tree)


def through(theirs: Function, ours: Function, targets: Targets | None = None) -> Function:
    """`theirs`, but `ours` if any argument is an Array or has one standing in for it."""
    find_targets = targets or outputs_of(theirs)

    def call(*args: Any, **kwargs: Any) -> Any:
        lifter = Lifter()
        given = lifter.arguments(args, kwargs)
        if not lifter.arrays:
            return on_raw_arrays(theirs, find_targets, args, kwargs, lifter.others)
        args, kwargs = borrowed(given, lifter)
        return lifter.restored(ours(*args, **kwargs))

    return call


def _uploaded(x: Any) -> Any:
    if type(x) in ARRAYS and x.device is CPU:
        return new_array(to_device(read(as_scalar(x)), current_gpu()))
    return cupy.asarray(x) if isinstance(x, np.ndarray | np.generic) else x


def with_results_on_gpu(ours: Function) -> Function:
    """CuPy's functions give its arrays also for numbers, which we compute with on the host."""

    def call(*args: Any, **kwargs: Any) -> Any:
        result = ours(*args, **kwargs)
        is_there = type(result) is Array and result.device is not CPU
        return result if is_there else mapped(_uploaded, result)

    return call
