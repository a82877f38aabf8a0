"""The imperative tape as users see it: ``requires_grad``, ``backward`` and ``gradients``."""

from collections.abc import Callable, Sequence
from typing import Any

from arraygrad._array.handle import Handle, locate, peek, read, storage_of
from arraygrad._array.operands import as_dtype, common_device, operand
from arraygrad._array.outliving import note_backward_pass
from arraygrad._autograd.batching import Batched, map_batch
from arraygrad._autograd.hooks import Hook, cotangents_at
from arraygrad._autograd.imperative import Leaf, is_imperative, new_leaf
from arraygrad._autograd.segments.recorder import settle
from arraygrad._autograd.sweep import sweep
from arraygrad._autograd.tape import Recorded
from arraygrad._autograd.transposing import optional_tape
from arraygrad._concurrency import recovering, updating
from arraygrad._core.mode import current_trace
from arraygrad._core.pins import Trust
from arraygrad._core.value import (
    Tracer,
    Value,
    device_of,
    innermost_level,
    is_inexact,
    layers,
    shape_of,
)
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.fitting import zeros_like
from arraygrad._ops.shapes import copy


def start_tracking(root: Handle) -> None:
    """Make a root a leaf of the imperative tape."""
    value = read(root)
    if not is_inexact(value):
        raise TypeError(
            f"requires_grad needs a floating dtype, not {value.dtype}; convert with xp.astype"
        )
    if is_imperative(value):
        value = value.primal
    root._value = new_leaf(value)
    storage_of(root)


def leaf_of(handle: Handle) -> Leaf | None:
    value = peek(handle)
    if (trace := current_trace()) is not None and trace.is_from_outside(locate(handle)[0]):
        trace.refuse("it uses .grad of an array from outside the function")
    node = value.node if type(value) is Recorded and locate(handle)[0] is handle else None
    return node if type(node) is Leaf else None


def matching(source: Any, like: Value, role: str) -> Value:
    """A user's tangent or cotangent as a value with the shape, dtype and device of `like`."""
    values = [operand(source), like]
    if shape_of(values[0]) != like.shape:
        raise ValueError(
            f"the {role} has shape {shape_of(values[0])}, but the value it belongs to has shape "
            f"{like.shape}. Pass an array of that shape."
        )
    if like.dtype.kind != "c" and (
        type(values[0]) is complex or getattr(values[0], "dtype", like.dtype).kind == "c"
    ):
        raise TypeError(f"the {role} is complex, but its value is real. Pass a real array.")
    common_device([source, None], values)
    return as_dtype(values[0], like.dtype, device_of(like))


def unit_cotangent(value: Value, caller: str, advice: str) -> Value:
    if value.shape != ():
        raise ValueError(
            f"{caller} needs a scalar (0-d) result, but it has shape {value.shape}. Reduce it, "
            f"for example with xp.sum, or {advice}."
        )
    if value.dtype.kind != "f":
        raise TypeError(
            f"{caller} needs a real floating result, but it has dtype {value.dtype}. Return a "
            f"real loss, for example with xp.real or xp.astype, or {advice}."
        )
    return as_dtype(1.0, value.dtype, device_of(value))


def _seed(value: Value, cotangent: Any, caller: str) -> Value:
    if cotangent is None:
        return unit_cotangent(value, caller, "pass a cotangent")
    return conjugate(matching(cotangent, value, "cotangent"))


def _recorded(handle: Handle, caller: str) -> Recorded:
    value = read(handle)
    trace = current_trace()
    if type(value) is Recorded:
        settle(value.level)
    if type(value) is not Recorded and trace is not None:
        trace.refuse(f"it calls {caller} on values from outside the function")
    if not any(type(layer) is Recorded for layer in layers(value)):
        raise RuntimeError(
            f"{caller} needs a tracked array. Make its inputs with xp.asarray(..., "
            "requires_grad=True), and compute it outside ag.no_grad()."
        )
    if type(value) is not Recorded or (caller == "backward" and not is_imperative(value)):
        raise RuntimeError(
            f"{caller} cannot pass through the running {next(layers(value)).level.name}. Return "
            "the value and differentiate it outside, or use ag.grad here."
        )
    return value


@recovering
def backward(handle: Handle, cotangent: Any, retain_graph: bool) -> None:
    value = _recorded(handle, "backward")
    if (trace := current_trace()) is not None and trace.tracks_inputs:
        trace.refuse("it calls backward on values from outside the function")
    if any(map(is_imperative, list(layers(value))[1:])):
        raise RuntimeError(
            "backward inside a transform cannot reach arrays that required gradients outside it. "
            "Use ag.gradients(y, sources) for the arrays made inside."
        )
    seed = _seed(value, cotangent, "backward")
    if is_imperative(seed):
        seed = seed.primal
    if not retain_graph:
        note_backward_pass()
    for node, found in sweep([(value.node, seed)], None, retain=retain_graph).items():
        if type(node) is Leaf:
            found = conjugate(found)
            with updating.lock:
                node.grad = handle._of(found if node.grad is None else read(node.grad) + found)


@recovering
def gradient_values(handle: Handle, sources: Sequence[Handle], cotangent: Any) -> list[Value]:
    value = _recorded(handle, "gradients")
    nodes = []
    for position, source in enumerate(sources):
        tracer = read(source) if isinstance(source, Handle) else None
        if type(tracer) is not Recorded or tracer.level is not value.level:
            raise ValueError(
                f"source {position} is not tracked along with the result. Make it with "
                "xp.asarray(..., requires_grad=True) before computing the result."
            )
        nodes.append(tracer.node)
    found = cotangents_at(nodes, value.node, _seed(value, cotangent, "gradients"))
    return [
        conjugate(found[node]) if node in found else zeros_like(read(source))
        for node, source in zip(nodes, sources)
    ]


def _per_example(hook: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda stacked: map_batch(lambda g: [hook(g)], [stacked], [True])[0]


def register_hook(handle: Handle, function: Callable[[Any], Any]) -> Hook:
    if not callable(function):
        raise TypeError(f"register_hook takes a function, not {type(function).__name__}")
    kind = type(handle)

    def hook(g: Value) -> Value:
        if tape := optional_tape(g):  # This is no real cotangent, so the hook must not see it.
            raise tape.refusal("runs a hook")
        seen = conjugate(g)
        given = kind._of(seen if isinstance(seen, Tracer) else copy(seen))
        trace = current_trace()
        with Trust(False):
            new = function(given) if trace is None else trace.call_hook(function, given)
        return g if new is None else conjugate(matching(new, g, "result of a hook"))

    wrapped: Callable[[Value], Value] = hook
    for layer in layers(read(handle)):
        if type(layer) is Recorded:
            return Hook(layer.node, wrapped)
        if type(layer) is Batched:
            wrapped = _per_example(wrapped)
    if (trace := current_trace()) is not None:
        trace.refuse("it registers a hook for a backward pass outside the compiled function")
    if innermost_level.get() is None:
        raise RuntimeError(
            "register_hook needs a tracked array, since no cotangent reaches any other. Make its "
            "inputs with xp.asarray(..., requires_grad=True), or call it under ag.grad."
        )
    return Hook(None, wrapped)
