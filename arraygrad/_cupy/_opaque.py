"""Calls on the GPU that have no derivative: users' kernels, and functions without a version here.

They get CuPy's own arrays. jit keeps such a call between its kernels, and vmap loops over it.
"""

from __future__ import annotations

from types import FunctionType
from typing import Any

import cupy
import numpy as np

from arraygrad._array import export
from arraygrad._array.array import borrow, new_array, unwrap
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number
from arraygrad._array.operands import raw_value
from arraygrad._array.writes import write
from arraygrad._core.value import Value, is_tracked, unbox
from arraygrad._cupy._calls import Function, Targets, borrowed, leaves, on_raw_arrays, outputs_of
from arraygrad._errors import GradientLostError
from arraygrad._follow import callees, libraries, unseen
from arraygrad._follow.kinds import ARRAYS
from arraygrad._follow.lifting import Lifter
from arraygrad._follow.reads import current_reads
from arraygrad._numpy.fallback import mapped
from arraygrad._transforms.custom.foreign import call_foreign
from arraygrad._transforms.flat import likes


class _GivesNoArrays(Exception):
    """The result is something that a graph cannot hold."""


def _refuse_tracked(name: str, arrays: list[Any]) -> None:
    with export.unseen_code(name):
        for array in arrays:
            export.refuse_if_tracked(read(array), "passing it to a kernel")


def _in_transform(
    name: str, theirs: Function, given: Any, targets: Targets, gives_nothing: bool
) -> Any:
    arrays = list({id(x): x for x in leaves(given) if type(x) in ARRAYS}.values())
    places = {id(x): k for k, x in enumerate(arrays)}
    written = sorted({places[id(x)] for x in leaves(targets(*given)) if type(x) in ARRAYS})
    is_number = [type(x) is Number for x in arrays]
    # Graphs keep `run`, so it holds the places of the arrays and not the arrays.
    template = mapped(lambda x: _Place(places[id(x)]) if type(x) in ARRAYS else x, given)
    form: list[Any] = [None]

    def run(*values: Value) -> list[Value]:
        raws = [unbox(v).copy() if k in written else unbox(v) for k, v in enumerate(values)]
        raws = [raw.item() if flag else raw for raw, flag in zip(raws, is_number)]
        raws = [raw[()] if type(raw) is np.ndarray else raw for raw in raws]
        args, kwargs = mapped(lambda x: raws[x] if type(x) is _Place else x, template)
        results = [raws[k] for k in written]

        def place(leaf: Any) -> Any:
            if leaf is None:
                return None
            if not isinstance(leaf, cupy.ndarray):
                raise _GivesNoArrays
            if not any(leaf is known for known in results):
                is_shared = any(
                    cupy.may_share_memory(leaf, x) for x in raws if type(x) is type(leaf)
                )
                results.append(leaf := leaf.copy() if is_shared else leaf)
            return _Place(next(k for k, known in enumerate(results) if leaf is known))

        form[0] = mapped(place, theirs(*args, **kwargs))
        return list(map(raw_value, results))

    values = list(map(read, arrays))
    like = likes([values[k] for k in written]) if gives_nothing else None
    outputs = call_foreign(name, run, values, like)
    for k, value in zip(written, outputs):
        write(arrays[k], value)
    results = [*(arrays[k] for k in written), *map(new_array, outputs[len(written) :])]
    return mapped(lambda x: None if x is None else results[x], form[0])


class _Place(int):
    """Where an array is among those of a call."""


def call_opaque(
    name: str,
    theirs: Function,
    targets: Targets,
    args: Any,
    kwargs: dict[str, Any],
    *,
    gives_nothing: bool = False,
) -> Any:
    """`theirs`, which reads its arguments, writes to `targets`, and has no other effect."""
    lifter = Lifter()
    given = lifter.arguments(args, kwargs)
    if not lifter.arrays:
        return on_raw_arrays(theirs, targets, args, kwargs, lifter.others)
    _refuse_tracked(name, lifter.arrays)
    if not lifter.is_traced() or (
        current_reads() is None and all(map(export.is_known, lifter.arrays))
    ):
        known: dict[int, Any] = {}

        def raw(x: Any) -> Any:
            if type(x) not in ARRAYS:
                return x
            known[id(found := x.item() if type(x) is Number else unwrap(x))] = x
            return found

        def array(x: Any) -> Any:
            return known[id(x)] if id(x) in known else borrow(x) if type(x) is cupy.ndarray else x

        args, kwargs = mapped(raw, given)
        result = on_raw_arrays(theirs, targets, args, kwargs, lifter.others)
        return lifter.restored(mapped(array, result))
    if (reads := current_reads()) is not None:
        reads.hand_over(lifter.others)
    try:
        given = borrowed(given, lifter)
        return lifter.restored(_in_transform(name, theirs, given, targets, gives_nothing))
    except _GivesNoArrays:
        with export.unseen_code(name):
            return unseen.call_on_constants(theirs, *given)


def without_version(theirs: Function, name: str) -> Function:
    """The entry for a function that we have no version of. For a derivative, it is followed."""
    targets = outputs_of(theirs)

    def call(*args: Any, **kwargs: Any) -> Any:
        if name.rpartition(".")[2] in libraries.IMPURE and (reads := current_reads()) is not None:
            if not reads.is_rehearsal:
                reads.refuse(f"it calls {name}, which works with files")
        lifter = Lifter()
        lifter.arguments(args, kwargs)
        tracked = [x for x in lifter.arrays if is_tracked(read(x))]
        takes_code = any(type(x) is FunctionType for x in (*args, *kwargs.values()))
        if type(theirs) is not FunctionType or not (tracked or takes_code):
            return call_opaque(name, theirs, targets, args, kwargs)
        with unseen.failures_held() as refusals:
            try:
                result = callees.twin(theirs)(*args, **kwargs)
            except (TypeError, AttributeError, GradientLostError) as error:
                if not tracked:
                    raise
                refusals.append(error)
        if refusals:
            _refuse_tracked(name, tracked)
            raise refusals[0]
        return result

    return call
