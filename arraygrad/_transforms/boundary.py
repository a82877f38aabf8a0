"""Where a user's function meets the engine: Arrays and nesting outside, flat values inside."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arraygrad._array import shadows
from arraygrad._array.array import Array, borrow, wrap
from arraygrad._array.numbers import number
from arraygrad._array.operands import array_operand, is_array, stand_in_for
from arraygrad._autograd.imperative import leave_scope
from arraygrad._concurrency import recovering
from arraygrad._core.mode import current_trace
from arraygrad._core.pins import copy_buffer, map_buffers
from arraygrad._core.value import PYTHON_SCALARS, Tracer, Value, layers, unbox
from arraygrad._devices.addresses import is_cupy_array
from arraygrad._devices.registry import backend_of_array
from arraygrad._errors import GradientLostError
from arraygrad._follow.running import call_followed
from arraygrad._transforms import trees
from arraygrad._transforms.arguments import Parameters, is_floating
from arraygrad._transforms.bridges.gate import bridge_for
from arraygrad._transforms.objects import Nesting
from arraygrad._transforms.pickling import Decorating

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]
_PLAIN = frozenset({np.ndarray, float, Array})


class Wrapping(Decorating):
    """A function around another: ``run(function, args, kwargs, *options)``.

    Unlike a closure it can be pickled, and it binds as a method as a function does.
    """

    #: The attributes through which it reaches the user's code, which jit has to watch.
    _reaches = ("_function",)

    def __init__(self, run: Function, function: Function, *options: Any) -> None:
        if not callable(function):
            raise TypeError(
                f"a transform takes a function, not {type(function).__name__}: write "
                "ag.grad(f)(x), not ag.grad(f(x))"
            )
        functools.update_wrapper(self, function, updated=())
        self._run = run
        self._function = function
        self._options = options

    @recovering
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(self._function, args, kwargs, *self._options)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def _arguments(self) -> tuple[Any, ...]:
        return self._run, self._function, *self._options

    def __repr__(self) -> str:
        return f"<{self._run.__name__.strip('_')} of {self._function!r}>"


class Transformed(Wrapping):
    """A function made by a transform. PyTorch and JAX differentiate it by our rules."""

    @recovering
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (bridge := bridge_for(args, kwargs)) is not None:
            return bridge(self, args, kwargs)
        return self._run(self._function, args, kwargs, *self._options)


def is_numeric(leaf: Any) -> bool:
    return type(leaf) in PYTHON_SCALARS or is_array(leaf)


def holds_array(tree: Any) -> bool:
    return Array in map(type, trees.flatten(tree)[0])


def deliver(value: Value, raw: bool) -> Any:
    """A result for the caller: raw if the arguments were, unless a transform still needs it."""
    if raw and not isinstance(value, Tracer) and current_trace() is None:
        return unbox(value)
    return wrap(value)


def own_copy(value: Value) -> Value:
    """`value` in memory that the caller may write to, although a tape or an argument shares it."""
    return value if isinstance(value, Tracer) else map_buffers(copy_buffer, value)


def _refuse_if_poisoned(value: Value) -> None:
    while isinstance(value, Tracer) and value.parts():
        value = value.parts()[0]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc":
        if np.isnan(value).any() and shadows.is_poisoned(value):
            raise GradientLostError(
                "code that arraygrad does not follow read the memory of a NumPy array while that "
                "held tracked values. Give it ag.stop_gradient(array), or use ag.custom_vjp."
            )


def result_value(leaf: Any) -> Value:
    """The value of an array that a user's function returned."""
    value = array_operand(leaf)
    next(layers(value), None)  # Raises if it escaped from an earlier transform.
    if shadows.has_poisoned:
        _refuse_if_poisoned(value)
    return leave_scope(value)


def usable(leaf: Any) -> Any:
    """An argument that is passed through, wrapped if its own operators would refuse an Array."""
    backend = backend_of_array(leaf) if not isinstance(leaf, Array) else None
    return leaf if backend is None or backend.defers_to_arrays else borrow(leaf)


def pass_through(tree: Any) -> Any:
    leaves, structure = trees.flatten(tree)
    wrapped = list(map(usable, leaves))
    return tree if all(map(operator.is_, leaves, wrapped)) else structure.unflatten(wrapped)


def _parameters_of(argument: Any, caller: str, position: int) -> Parameters:
    parameters = Parameters(argument)
    if parameters.leaves and not parameters.floating:
        leaf = parameters.leaves[0]
        found = type(leaf).__name__
        if is_numeric(leaf):
            found = f"the integer or boolean dtype {array_operand(leaf).dtype}"
        raise TypeError(
            f"{caller} needs floating arrays or floats, but argument {position} holds {found}. "
            "Convert it to float (write 1.0, not 1), or leave it out of argnums."
        )
    return parameters


def as_tracked(leaf: Any) -> Any:
    """The Array for a plain NumPy array that holds values of a transform; otherwise `leaf`."""
    found = stand_in_for(leaf, Array) if type(leaf) is np.ndarray or is_cupy_array(leaf) else None
    return leaf if found is None else found


class _Slot(NamedTuple):
    """Where an array goes in the auxiliary result."""

    is_number: bool


class FlatFunction:
    """One call of a user's function, as a function from values to values.

    After the call, `structure` is the nesting of the result, of which the first `count` values
    are the leaves. The arrays of the auxiliary result follow them.
    """

    def __init__(
        self,
        function: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Argnums,
        caller: str,
        has_aux: bool = False,
    ) -> None:
        self._single = not isinstance(argnums, Sequence)
        numbers = list(map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums]))
        if any(not -len(args) <= number < len(args) for number in numbers):
            raise TypeError(
                f"{caller} has argnums={argnums}, but got {len(args)} positional arguments. Pass "
                "the arguments to differentiate by position."
            )
        self._positions = [number % len(args) for number in numbers]
        if len(set(self._positions)) < len(numbers):
            raise ValueError(f"{caller} has argnums={argnums}, which names an argument twice")
        self._function, self._args, self._kwargs = function, args, kwargs
        self._caller, self._has_aux = caller, has_aux
        self.raw = not holds_array((args, kwargs))
        self.primals: list[Value] = []
        #: None for an argument that is one array or float.
        self._trees: list[Parameters | None] = []
        for position in self._positions:
            arg = args[position]
            is_leaf = type(arg) in _PLAIN and is_floating(arg)
            tree = None if is_leaf else _parameters_of(arg, caller, position)
            leaves = [arg] if tree is None else tree.floating
            self.primals += map(array_operand, leaves)
            self.raw = self.raw and Array not in map(type, leaves)
            self._trees.append(tree)

    @property
    def reaches(self) -> list[Any]:
        """The function, and then all that it is given."""
        return [self._function, *self._args, *self._kwargs.values()]

    def _split(self, leaves: Sequence[Any]) -> list[tuple[Parameters | None, list[Any]]]:
        remaining = iter(leaves)
        return [
            (tree, list(itertools.islice(remaining, 1 if tree is None else len(tree.floating))))
            for tree in self._trees
        ]

    def like_arguments(self, leaves: Sequence[Any]) -> Any:
        """`leaves`, one for each primal, nested as the differentiated arguments are."""
        nested = [own[0] if t is None else t.derivative(own) for t, own in self._split(leaves)]
        return nested[0] if self._single else tuple(nested)

    def leaves_of(self, trees: Sequence[Any], role: str) -> list[Any]:
        """For each primal, its leaf in `trees`, which are nested as those arguments are."""
        if len(trees) != len(self._trees):
            raise ValueError(f"{self._caller} needs {len(self._trees)} {role}, not {len(trees)}")
        pairs = zip(self._trees, trees)
        return [
            x
            for own, tree in pairs
            for x in ([tree] if own is None else own.floating_of(tree, role))
        ]

    def _call(self, values: Sequence[Value]) -> Any:
        # A primal that has no tracer must not expose the caller's array to writes.
        parts = self._split([wrap(own_copy(value)) for value in values])
        chosen, watched = {}, []
        for position, (tree, arrays) in zip(self._positions, parts):
            if tree is not None:
                watched.append((tree, arrays, [array._value for array in arrays]))
            chosen[position] = arrays[0] if tree is None else tree.argument(arrays, usable)
        args = [chosen[k] if k in chosen else pass_through(a) for k, a in enumerate(self._args)]
        kwargs = pass_through(self._kwargs) if self._kwargs else {}
        result = call_followed(self._function, *args, **kwargs)
        for tree, arrays, before in watched:
            tree.refuse_unshared_writes(arrays, before)
        return result

    def __call__(self, *values: Value) -> list[Value]:
        result = self._call(values)
        aux = None
        if self._has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(
                    f"with has_aux=True the function must return (value, aux), not "
                    f"{type(result).__name__}"
                )
            result, aux = result
        leaves, self.structure = trees.flatten(result)
        if not all(map(is_numeric, leaves)):  # The gradient of an object is one too.
            self.structure = Nesting(result, is_numeric)
            leaves = self.structure.leaves
        self.count = len(leaves)
        for leaf in leaves:
            if not is_numeric(leaf):
                raise TypeError(
                    f"{self._caller} needs a function that returns arrays, not "
                    f"{type(leaf).__name__}. Return other things as aux, with has_aux=True."
                )
        aux_leaves, self._aux_structure = trees.flatten(aux)
        arrays = list(map(as_tracked, aux_leaves))
        self._aux = [_Slot(a._is_number) if isinstance(a, Array) else a for a in arrays]
        return [
            *map(result_value, leaves),
            *(result_value(a) for a in arrays if isinstance(a, Array)),
        ]

    def deliver(self, values: Sequence[Value]) -> list[Any]:
        return [deliver(value, self.raw) for value in values]

    def result(self, outputs: Sequence[Value]) -> Any:
        return self.structure.unflatten(self.deliver(list(map(own_copy, outputs[: self.count]))))

    def aux(self, outputs: Sequence[Value]) -> Any:
        values = map(own_copy, outputs[self.count :])
        return self._aux_structure.unflatten(
            (number(next(values)) if a.is_number else deliver(next(values), self.raw))
            if type(a) is _Slot
            else a
            for a in self._aux
        )
