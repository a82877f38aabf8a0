"""Recomputing a function's intermediates in the backward pass, instead of keeping them."""

import operator
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from arraygrad._api._arguments import as_array
from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import peek
from arraygrad._array.numbers import number
from arraygrad._array.writes import write
from arraygrad._autograd.imperative import OUTERMOST_TAPE
from arraygrad._autograd.segments.recorder import Recorder, open_segment
from arraygrad._autograd.tape import Tape
from arraygrad._compiler.program import Program, RunsProgram
from arraygrad._core.mode import current_trace
from arraygrad._core.traits import ARRAY_FUNCTION, Form, Linearity
from arraygrad._core.value import Spec, Value, ValueLike, layers, running_levels
from arraygrad._follow.running import call_followed
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import (
    Function,
    Transformed,
    as_tracked,
    pass_through,
    result_value,
)
from arraygrad._transforms.following import call_on_tape
from arraygrad._transforms.jit.eager import plain
from arraygrad._transforms.staging import is_plain, stage


def _tapes_of(values: Iterable[ValueLike]) -> list[Tape]:
    return [x.level for value in values for x in layers(value) if isinstance(x.level, Tape)]


def segment_for(
    values: Iterable[ValueLike], **options: Any
) -> AbstractContextManager[Recorder] | None:
    """A segment of the innermost tape that `values`, or else a closure, may belong to.

    None if the only tapes are outside the running trace, and will meet its graph later.
    """
    trace = current_trace()
    floor = 0 if trace is None else trace.rank
    running = [t for level in running_levels() for t in (level, level.tape) if isinstance(t, Tape)]
    for tapes in _tapes_of(values), running:
        if inside := [tape for tape in tapes if tape.rank > floor]:
            return open_segment(max(inside, key=lambda tape: tape.rank), **options)
    return open_segment(OUTERMOST_TAPE, lazy=True, **options) if trace is None else None


def values_in(tree: Any) -> list[Value]:
    return [peek(leaf) for leaf in trees.flatten(tree)[0] if type(leaf) is Array]


def as_given(result: Any, *, raw: bool) -> Any:
    """Raw in, raw out, for a result that the user's function made itself."""
    if not raw or current_trace() is not None:
        return result
    return trees.map_leaves(plain, result) if values_in(result) else result


class _Checkpoint(RunsProgram):
    """A checkpointed call in a graph. It dissolves when a transform reaches it."""

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        if all(map(is_plain, args)):
            return super().__call__(*args, **params)
        segment = segment_for(args, min_bytes=params["min_bytes"]) if _tapes_of(args) else None
        if segment is None:
            return tuple(params["program"].replay(*args))
        with segment:
            return tuple(params["program"].replay(*args))


_checkpointed = _Checkpoint(
    "checkpoint",
    lambda *values, program, min_bytes: tuple(program.run(*values)),
    infer=lambda *values, program, min_bytes: tuple(
        Spec(node.shape, node.dtype) for node in program.graph.outputs
    ),
    multiple=True,
    traits=ARRAY_FUNCTION.but(linear=Linearity.OF_RULES, form=Form.BODY),
)


def _in_graph(f: Function, args: Any, kwargs: Any, min_bytes: int) -> Any:
    """The call as one node, for a derivative that is taken of the graph later."""
    layout: list[Any] = []

    def run() -> list[Value]:
        leaves, structure = trees.flatten(call_followed(f, *args, **kwargs))
        leaves = list(map(as_tracked, leaves))
        if any(values_in(getattr(leaf, "__dict__", None)) for leaf in leaves):
            current_trace().refuse("it returns arrays inside an object")
        arrays = [leaf for leaf in leaves if isinstance(leaf, Array)]
        statics = [... if isinstance(leaf, Array) else leaf for leaf in leaves]
        layout[:] = structure, statics, [array._is_number for array in arrays]
        return list(map(result_value, arrays))

    staged = stage(run, [], [f, args, kwargs])
    if staged is None:
        return call_followed(f, *args, **kwargs)
    program = Program(staged.graph)
    primitives = [node.primitive for node in staged.graph.nodes if node.primitive]
    if (
        staged.captured
        and staged.graph.outputs
        and not any(p.impure or p.foreign for p in primitives)
    ):
        outputs = _checkpointed(*staged.captured, program=program, min_bytes=min_bytes)
    else:
        outputs = program.replay(*staged.captured)
    for position, output in staged.written.items():
        write(as_array(staged.sources[position]), outputs[output])
    structure, leaves, numbers = layout
    results = (number(value) if flag else wrap(value) for value, flag in zip(outputs, numbers))
    return structure.unflatten([next(results) if leaf is ... else leaf for leaf in leaves])


def _checkpoint(f: Function, args: Any, kwargs: Any, min_bytes: int) -> Any:
    values = values_in((args, kwargs))
    args, kwargs = pass_through((args, kwargs))
    raw, segment = not values, segment_for(values, min_bytes=min_bytes)
    del values
    if segment is None:
        return _in_graph(f, args, kwargs, min_bytes)
    with segment:
        result = call_on_tape(f, args, kwargs)
    return as_given(result, raw=raw)


def checkpoint(f: Function, min_bytes: int = 0) -> Function:
    """`f`, whose intermediates of at least `min_bytes` are recomputed in the backward pass.

    Only what `f` reads from outside is kept. `f` itself runs once, and its operations are replayed,
    so it may close over tracked values, branch on values, write in place and draw random numbers.

    >>> block = ag.checkpoint(lambda x: xp.sin(xp.sin(x)))
    >>> ag.grad(lambda x: xp.sum(block(x)))(np.zeros(2))
    array([1., 1.])
    """
    if operator.index(min_bytes) < 0:
        raise ValueError(f"min_bytes must not be negative, but is {min_bytes}")
    return Transformed(_checkpoint, f, operator.index(min_bytes))
