"""One call of a user's function with a custom rule: Arrays and nesting outside, values inside."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import peek
from arraygrad._array.operands import array_operand, as_dtype, is_array, operand
from arraygrad._core.mode import current_trace
from arraygrad._core.value import (
    PYTHON_SCALARS,
    Slopes,
    Tracer,
    Value,
    device_of,
    is_inexact,
    is_tracked,
    shape_of,
    stop_gradient,
    unbox,
)
from arraygrad._devices.numpy_backend import CPU
from arraygrad._errors import NotDifferentiableError
from arraygrad._follow.kinds import ATOMS
from arraygrad._follow.running import call_followed
from arraygrad._ops.elementwise import conjugate
from arraygrad._ops.shapes import to_device
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import Function, deliver, is_numeric, own_copy, result_value
from arraygrad._transforms.bridges.gate import is_staged_outside
from arraygrad._transforms.custom.foreign import attempt, call_foreign, see_into_or_call
from arraygrad._transforms.custom.rules import Backward, Rules, custom
from arraygrad._transforms.flat import Like, filled, likes, picked, present, replaced


class Layout:
    """A nested value without its arrays."""

    def __init__(self, leaves: Sequence[Any], structure: trees.Structure) -> None:
        self.structure = structure
        self.spots = [position for position, leaf in enumerate(leaves) if is_array(leaf)]
        self.statics = replaced(leaves, self.spots, [None] * len(self.spots))

    def rebuild(self, arrays: Sequence[Any]) -> Any:
        return self.structure.unflatten(replaced(self.statics, self.spots, arrays))


class _Saved(Layout):
    """What a forward rule saves. The backward rule gets each thing as the kind that it was."""

    def __init__(self, leaves: Sequence[Any], structure: trees.Structure) -> None:
        # A tensor in a graph of PyTorch's is an object to keep, not numbers to copy.
        self.structure = structure
        self.spots = [
            position
            for position, leaf in enumerate(leaves)
            if type(leaf) is Array or (is_array(leaf) and not getattr(leaf, "requires_grad", False))
        ]
        self.statics = replaced(leaves, self.spots, [None] * len(self.spots))
        self._are_raw = [type(leaves[position]) is not Array for position in self.spots]

    def restored(self, values: Sequence[Value]) -> Any:
        return self.rebuild(list(map(deliver, map(own_copy, values), self._are_raw)))


def take_apart(tree: Any) -> tuple[list[Any], Layout]:
    leaves, structure = trees.flatten(tree)
    layout = Layout(leaves, structure)
    return [leaves[position] for position in layout.spots], layout


def lend(value: Value) -> Array:
    """An Array for the user's code, which may write to it."""
    return wrap(own_copy(value))


class CustomCall(Rules):
    """`values` are the arrays among `args`. Once it has run, `structure` nests the results."""

    def __init__(self, name: str, function: Function, args: Any, kwargs: dict[str, Any]) -> None:
        self.name, self.key = name, function
        self.roots = [function, kwargs]
        self._function, self._kwargs = function, kwargs
        arrays, self._layout = take_apart(tuple(args))
        self.values = list(map(array_operand, arrays))
        self._like = likes(self.values)
        self._device = next((s.device for s in self._like if s.device is not CPU), CPU)

    def run(self) -> Sequence[Value]:
        values = self.values
        del self.values  # Graphs keep this object, and must not keep what it was called with.
        if any(map(is_staged_outside, values)):
            raise NotDifferentiableError(
                f"JAX cannot see the rule of {self.name}, because a transformed function closes "
                "over an array that JAX is tracing. Pass that array as an argument."
            )
        return custom(*values, rules=self)

    def _arguments(self, values: Sequence[Value]) -> Any:
        return self._layout.rebuild(list(map(lend, values)))

    def _value(self, leaf: Any) -> Value:
        """What foreign code returns on the host goes to the device of the arguments."""
        value = result_value(leaf)
        stays = type(leaf) is Array or device_of(value) is not CPU
        return value if stays else to_device(value, self._device)

    def _results(self, out: Any) -> list[Value]:
        leaves, self.structure = trees.flatten(out)
        for leaf in leaves:
            if not is_numeric(leaf):
                raise TypeError(
                    f"{self.name} must return arrays, not {type(leaf).__name__}. Tuples, lists, "
                    "dicts and dataclasses of arrays will do."
                )
        return [own_copy(self._value(leaf)) for leaf in leaves]

    def primal(self, *values: Value) -> Sequence[Value]:
        def run(*values: Value) -> list[Value]:
            arguments = self._arguments(values)
            return self._results(call_followed(self._function, *arguments, **self._kwargs))

        return see_into_or_call(self.name, run, values, roots=self.roots)

    def _pair(self, result: Any, rule: str, form: str) -> Any:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(
                f"the {rule} of {self.name} must return {form}, not {_describe(result)}"
            )
        return result

    def _fitted(self, leaf: Any, like: Like, rule: str, role: str) -> Value | None:
        """A tangent or cotangent that a rule returned, as a value like `like`."""
        if leaf is None or not is_inexact(like):
            return None
        if not is_numeric(leaf):
            raise TypeError(
                f"the {rule} of {self.name} returned {_describe(leaf)} for {role}, which is an "
                "array. Return an array of its shape, or None for zero."
            )
        value = operand(leaf)
        if shape_of(value) != like.shape:
            raise ValueError(
                f"the {rule} of {self.name} returned shape {shape_of(value)} for {role}, which has "
                f"shape {like.shape}. Sum over the axes that were broadcast, or reshape it."
            )
        if type(value) not in PYTHON_SCALARS:
            value = to_device(value, like.device)
        return own_copy(as_dtype(value, like.dtype, like.device))

    def _leaves_like(self, tree: Any, structure: Any, rule: str, role: str) -> list[Any]:
        """The leaves of what a rule returned. None stands for zeros, at any depth."""
        if tree is None:
            return [None] * structure.num_leaves
        if structure.is_leaf():
            return [tree]
        try:
            trees.flatten(tree)
            parts = structure.one_level().flatten_up_to(tree)
        except ValueError:
            raise TypeError(
                f"the {rule} of {self.name} returned {_describe(tree)} for {role}, which is nested "
                f"like {structure}. Return the same nesting."
            ) from None
        pairs = zip(parts, structure.children())
        return [
            leaf for part, child in pairs for leaf in self._leaves_like(part, child, rule, role)
        ]


def _describe(thing: Any) -> str:
    if isinstance(thing, tuple | list | dict):
        return f"a {type(thing).__name__} of {len(thing)}"
    return "an array" if is_array(thing) else type(thing).__name__


class JvpCall(CustomCall):
    rule: Function

    def push(
        self, values: Sequence[Value], tangents: Sequence[Value | None]
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        count = len(values)
        # A number is a constant, and anything else has no tangent.
        still = [0.0 if type(s) in PYTHON_SCALARS else None for s in self._layout.statics]

        def run(*both: Value) -> list[Value]:
            directions = replaced(still, self._layout.spots, map(lend, both[count:]))
            result = call_followed(
                self.rule,
                self._arguments(both[:count]),
                self._layout.structure.unflatten(directions),
            )
            out, slope = self._pair(result, "rule", "(out, tangent)")
            results = self._results(out)
            like = likes(results)
            leaves = self._leaves_like(slope, self.structure, "rule", "the result")
            roles = ["the result"] if len(like) == 1 else [f"result {k}" for k in range(len(like))]
            slopes = [self._fitted(t, s, "rule", r) for t, s, r in zip(leaves, like, roles)]
            return [*results, *filled(slopes, like)]

        both = [*values, *filled(tangents, likes(values))]
        outputs = see_into_or_call(f"the rule of {self.name}", run, both, roots=self.roots)
        return outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]


class _Forward:
    """`fwd` as a function of values: the results, then the arrays that it saves."""

    def __init__(self, call: VjpCall) -> None:
        self._call = call

    def __call__(self, *values: Value) -> list[Value]:
        call = self._call
        arrays = list(map(lend, values))
        lent = list(map(peek, arrays))
        result = call_followed(call.fwd, *call._layout.rebuild(arrays), **call._kwargs)
        out, saved = call._pair(result, "forward rule", "(out, saved)")
        results = call._results(out)
        everything, structure = trees.flatten(saved)
        self.layout = _Saved(everything, structure)
        leaves = picked(everything, self.layout.spots)
        self.count = len(results)
        known = {id(leaf): len(values) + k for k, leaf in enumerate(trees.flatten(out)[0])}
        for position, (array, value) in enumerate(zip(arrays, lent)):
            if peek(array) is value and _is_unchanged(value, values[position]):
                known |= {id(array): position, id(value): position}
        #: For each saved array that is an argument or a result, its position among those.
        self.links = [known.get(id(leaf)) for leaf in leaves]
        # An argument is saved as it was given, since its copy would cost memory in each call.
        linked = [*values, *results]
        pairs = zip(leaves, self.links)
        return results + [result_value(leaf) if k is None else linked[k] for leaf, k in pairs]


def _is_unchanged(lent: Value, given: Value) -> bool:
    return lent is given or (type(lent) is np.ndarray and np.array_equal(lent, unbox(given)))


class VjpCall(CustomCall):
    fwd: Function
    bwd: Function
    #: What messages call each argument.
    roles: Sequence[str]

    def forward(
        self, values: Sequence[Value], wanted: Sequence[int]
    ) -> tuple[Sequence[Value], Sequence[Value], Backward]:
        run = _Forward(self)
        outputs = attempt(run, values)
        if outputs is None:
            return self._opaque_forward(run, values)
        objects = [x for x in run.layout.statics if type(x) not in ATOMS]
        if objects and any(isinstance(value, Tracer) for value in values):  # They may hold some.
            return outputs[: run.count], values, self._backward_from_arguments
        return outputs[: run.count], outputs[run.count :], self._backward(run.layout)

    def _opaque_forward(
        self, run: _Forward, values: Sequence[Value]
    ) -> tuple[Sequence[Value], Sequence[Value], Backward]:
        name = f"the forward rule of {self.name}"

        def copied(*values: Value) -> list[Value]:
            return list(map(own_copy, run(*values)))

        tracked = any(map(is_tracked, values))
        given = list(map(stop_gradient, values)) if tracked else values
        outputs = call_foreign(name, copied, given, roots=self.roots)
        results, saved = outputs[: run.count], outputs[run.count :]
        # An outer transform, now or later, differentiates the results by the rules as well.
        if tracked:
            results = custom(*values, rules=self)
        elif current_trace() is not None:
            results = custom.in_graph(self, values, list(map(stop_gradient, results)))
        if present(run.layout.statics):
            return results, values, self._backward_from_arguments
        if tracked and None in run.links:
            saved = call_foreign(name, copied, values, likes(outputs))[run.count :]
        linked = [*values, *results]
        saved = [value if k is None else linked[k] for value, k in zip(saved, run.links)]
        return results, saved, self._backward(run.layout)

    def _backward_from_arguments(self, g: Sequence[Value], values: Sequence[Value]) -> Any:
        """Python objects cannot pass between kernels or examples, so `fwd` makes them again."""
        count = len(g)

        def both(*given: Value) -> Sequence[Value]:
            run = _Forward(self)
            saved = run(*given[count:])[count:]
            return filled(self._backward(run.layout)(given[:count], saved), self._like)

        return see_into_or_call(f"the rules of {self.name}", both, [*g, *values], self._like)

    def _backward(self, layout: _Saved) -> Backward:
        def backward(g: Sequence[Value], saved: Sequence[Value]) -> Slopes:
            count = len(g)

            def run(*values: Value) -> Slopes:
                cotangent = self.structure.unflatten([lend(conjugate(v)) for v in values[:count]])
                kept = layout.restored(values[count:])
                return self._cotangents(call_followed(self.bwd, kept, cotangent))

            found = attempt(run, [*g, *saved])
            if found is not None:
                return found
            name, like = f"the backward rule of {self.name}", self._like
            return call_foreign(
                name, lambda *values: filled(run(*values), like), [*g, *saved], like, self.roots
            )

        return backward

    def _cotangents(self, result: Any) -> Slopes:
        rule, count = "backward rule", len(self.roles)
        if not isinstance(result, tuple | list) or len(result) != count:
            raise TypeError(
                f"the {rule} of {self.name} must return a tuple of {count}, a cotangent or None "
                f"for each of {', '.join(self.roles)}, not {_describe(result)}"
            )
        leaves = [
            (leaf, role)
            for part, structure, role in zip(result, self._layout.structure.children(), self.roles)
            for leaf in self._leaves_like(part, structure, rule, role)
        ]
        found = [
            self._fitted(leaves[spot][0], like, rule, leaves[spot][1])
            for spot, like in zip(self._layout.spots, self._like)
        ]
        return [None if value is None else conjugate(value) for value in found]
