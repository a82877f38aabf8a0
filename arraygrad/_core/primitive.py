"""The primitive: one declaration that serves evaluation, both modes, batching and tracing."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from arraygrad._core.mode import current_observer, observers
from arraygrad._core.traits import Effect, Memory, Traits
from arraygrad._core.value import (
    PRIMITIVES,
    Boxed,
    Buffer,
    Params,
    Spec,
    Value,
    ValueLike,
    shape_of,
)
from arraygrad._devices.base import Device
from arraygrad._errors import NotDifferentiableError

if TYPE_CHECKING:
    from arraygrad._graph.graph import Subgraph

Function: TypeAlias = Callable[..., Any]

OUTPUT = -1
_OPERAND_NAMES = {"x": 0, "y": 1, "z": 2, "out": OUTPUT}


class Rule:
    """A derivative rule, whose signature says what it needs and so what the tape must save.

    The first parameter is the tangent or cotangent. Further positional ones name values: the
    operands ``x``, ``y`` and ``z``, the result ``out``, or ``*rest`` for the operands from
    `rest_from` on. Keyword-only ones name the primitive's parameters, or ``x_shape``,
    ``y_shape`` and ``z_shape``, which cost no memory.
    """

    __slots__ = ("function", "keywords", "reads", "rest_from")

    def __init__(self, function: Function, rest_from: int = 0) -> None:
        code = function.__code__
        count = code.co_argcount
        self.function = function
        self.reads = tuple(_OPERAND_NAMES[name] for name in code.co_varnames[1:count])
        self.keywords = code.co_varnames[count : count + code.co_kwonlyargcount]
        self.rest_from = rest_from if code.co_flags & 0x04 else None

    def positions(self, operand_count: int) -> tuple[int, ...]:
        """Where its values are in ``(*operands, out)``."""
        if self.rest_from is None:
            return self.reads
        return (*self.reads, *range(self.rest_from, operand_count))

    def options(self, args: Sequence[Value], params: Params) -> Params:
        return {
            name: params[name] if name in params else shape_of(args[_OPERAND_NAMES[name[0]]])
            for name in self.keywords
        }

    def __call__(self, first: Any, args: Sequence[Value], out: Any, params: Params) -> Any:
        values = (*args, out)
        needed = [values[position] for position in self.positions(len(args))]
        return self.function(first, *needed, **self.options(args, params))


class Primitive:
    """An operation that levels can interpret. The kinds in `arraygrad._ops.kinds` fill this in.

    Parameters
    ----------
    numpy : ``(*operands, **params)`` on NumPy arrays. It never returns an operand itself, and
        returns a view of one only if its traits say so.
    portable : ``(backend, *operands, **params)`` on the raw arrays of any other back end. By
        default, the function of the same name in the back end's namespace.
    infer : ``(*operands, **params) -> Spec``, from shapes and dtypes alone. With `multiple`, all
        three return tuples.
    traits : what the other layers need to know of it.

    Inside the engine a complex cotangent is the conjugate of the user's gradient, which makes
    every reverse rule the plain transpose of the forward one.
    """

    #: Whether `on_tape` and `in_forward_mode` make its results, in place of `pullback` and `jvp`.
    has_own_rules = False
    #: ``(*operands, **params)``: where the result jumps or has an infinite slope, or else None.
    on_threshold: Function | None = None

    def __init__(
        self,
        name: str,
        numpy: Function,
        *,
        infer: Function,
        traits: Traits,
        portable: Function | None = None,
        multiple: bool = False,
    ) -> None:
        if name in PRIMITIVES:
            raise ValueError(f"the primitive {name} is declared twice")
        PRIMITIVES[name] = self
        self.name = name
        self.traits = traits
        # The traits that are asked for on each call.
        self.is_view = traits.memory is Memory.VIEW
        self.may_alias = traits.memory is Memory.MAY_ALIAS
        self.impure = traits.effect is Effect.IMPURE
        self.foreign = traits.foreign
        self.numpy = numpy
        #: As `numpy`, for eager calls, which may share large arrays among threads.
        self.eager = numpy
        self.portable = portable
        self.infer: Callable[..., Any] = infer
        self.multiple = multiple

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _primitive_named, (self.name,)

    def __call__(self, *args: ValueLike, **params: Any) -> Any:
        """Operands are values. Those of an elementwise primitive may be Python scalars too."""
        top = None
        for arg in args:
            if isinstance(arg, Boxed) and (top is None or arg.level.rank > top.rank):
                top = arg.level
        if top is None and not observers:
            return self.eager(*args, **params)
        if top is not None and not top.alive:
            raise top.escaped()
        if observers and (observer := current_observer()) is not None:
            return observer.process(self, args, params, top)
        return self.eager(*args, **params) if top is None else top.process(self, args, params)

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        """Evaluate on a back end other than NumPy. NumPy operands are constants to upload."""
        raws = [arg.raw if type(arg) is Buffer else arg for arg in args]
        out = device._backend.run(self, device, raws, params)
        if self.multiple:
            return tuple(Buffer(raw, device) for raw in out)
        return Buffer(out, device)

    def result_device(self, device: Device, params: Params) -> Device:
        """Where the result lives, given where the operands do."""
        return device

    def result_devices(self, device: Device, count: int, params: Params) -> Sequence[Device]:
        """With `multiple`, where each result lives, given `result_device`."""
        return [device] * count

    def subgraphs(self, params: Params) -> Sequence[Subgraph]:
        """The graphs that a call with `params` runs."""
        return ()

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        """The tangent of `out`. None stands for zero, among `tangents` and as the result."""
        raise self.not_differentiable()

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        """The rule from the cotangent of the result to that of one operand; None if it is zero.

        The engine undoes broadcasting and restores the dtype.
        """

        def refuse(g: Value) -> Value:
            raise self.not_differentiable()

        return Rule(refuse)

    def joint_pullback(self, wanted: tuple[bool, ...], params: Params) -> Rule | None:
        """A rule that returns the cotangents of all operands at once, in place of `pullback`."""
        return None

    def on_tape(self, tape: Any, args: Sequence[Value], params: Params) -> Any:
        """With `has_own_rules`, the results for operands of which some belong to `tape`."""
        raise NotImplementedError

    def in_forward_mode(self, level: Any, args: Sequence[Value], params: Params) -> Any:
        """With `has_own_rules`, the results for operands of which some belong to `level`."""
        raise NotImplementedError

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        """Evaluate where the operands marked `batched`, and all results, have a leading axis."""
        raise NotImplementedError(f"{self.name} does not support vmap")

    def describe(self, params: Params) -> str:
        """What messages call one use of it."""
        return self.name

    def not_differentiable(self) -> NotDifferentiableError:
        return NotDifferentiableError(
            f"a derivative reached {self.name}, which has none. Wrap its input in "
            "ag.stop_gradient to treat it as a constant, or give it a rule with ag.custom_vjp."
        )


#: They declare primitives and load on first use, which in a worker of Dask is for a pickle.
_LOADED_LATE = (
    "_special.scipy_only",
    "_scipy.special",
    "_scipy._values",
    "_scipy.spatial",
    "_scipy._images.kernel",
    "_scipy._signals.recursion",
    "_scipy._signals.transforms",
)


def _primitive_named(name: str) -> Primitive:
    for module in _LOADED_LATE:
        if name not in PRIMITIVES:
            importlib.import_module(f"arraygrad.{module}")
    return PRIMITIVES[name]


def like_first(x: Value, *rest: Value, **params: Any) -> Spec:
    """Shape inference for a result with the shape and dtype of the first operand."""
    return Spec(x.shape, x.dtype)
