"""The kinds of primitive, and what each derives from its declaration."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from arraygrad._core.large import for_large_arrays
from arraygrad._core.primitive import Function, Primitive, Rule
from arraygrad._core.traits import (
    ARRAY_FUNCTION,
    MATRIX_FUNCTION,
    Expansion,
    Form,
    ScalarExpression,
    Traits,
)
from arraygrad._core.value import (
    PRIMITIVES,
    Buffer,
    DType,
    Params,
    Shape,
    Spec,
    Value,
    ValueLike,
    device_of,
    is_python_scalar,
    shape_of,
)
from arraygrad._devices.base import Device
from arraygrad._devices.lengths import broadcast_lengths
from arraygrad._devices.numpy_backend import CPU
from arraygrad._ops.batch_axes import batch_all, batch_broadcasting
from arraygrad._ops.fitting import cast, expand, full, optional_total

#: A dtype, or the type of a Python scalar.
Kind: TypeAlias = DType | type
#: From the kinds of the operands to the dtypes they are computed in, then that of the result.
Signature: TypeAlias = Callable[[tuple[Kind, ...]], tuple[DType, ...]]

#: In place of a partial derivative that is not available. None means that it is zero.
NO_DERIVATIVE: Any = object()

#: The traits of a nonlinear elementwise function that kernels cannot compute.
UNFUSED = ARRAY_FUNCTION.but(form=Form.ELEMENTWISE)


def fused(
    scalar: str | Callable[..., ScalarExpression], *, cost: int = 1, integers: bool = False
) -> Traits:
    """The traits of a nonlinear elementwise function with an `Expansion`."""
    return UNFUSED.but(expansion=Expansion(scalar, cost, integers))


def costly(scalar: str | Callable[..., ScalarExpression]) -> Traits:
    """As `fused`, for one that costs as much as an exponential."""
    return fused(scalar, cost=16)


def kind_of(value: ValueLike) -> Kind:
    if is_python_scalar(value):
        return np.dtype(bool) if type(value) is bool else type(value)
    return value.dtype


def promote_kinds(kinds: Sequence[Kind]) -> DType:
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


def floating(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
    """The signature of a function that computes in one floating dtype."""
    dtype = promote_kinds(kinds)
    return (dtype if dtype.kind in "fc" else np.dtype(float),) * (len(kinds) + 1)


def like_ufunc(ufunc: Any) -> Signature:
    """The signature of one of NumPy's ufuncs."""

    def signature(kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
        if all(isinstance(kind, type) for kind in kinds):
            kinds = tuple(map(np.dtype, kinds))
        return ufunc.resolve_dtypes((*kinds, None))

    return signature


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    widest: Shape = ()
    for shape in shapes:
        if shape and shape != widest:
            if widest:
                return broadcast_lengths(*shapes)
            widest = shape
    return widest


def identity(t: Value) -> Value:
    return t


def _rules(functions: Sequence[Any], rest_from: int = 0) -> tuple[Any, ...]:
    return tuple(Rule(f, rest_from) if callable(f) else f for f in functions)


class Elementwise(Primitive):
    """A function applied to each element, with broadcasting. Operands may be Python scalars.

    Parameters
    ----------
    partials : for each operand, a `Rule` function that multiplies its first argument by the
        partial derivative, None if that is zero, or `NO_DERIVATIVE`. It serves both modes. A real
        result takes the real part of what it returns.
    transposes : the reverse rules, where they differ, as for functions that are not holomorphic.
    signature : the dtypes, if `numpy` is not a ufunc.
    on_threshold : see `Primitive.on_threshold`.
    threshold_in : the position of an operand, if there is no threshold but where that is zero.
    """

    def __init__(
        self,
        name: str,
        numpy: Function,
        *partials: Function | None,
        traits: Traits,
        transposes: Sequence[Function | None] | None = None,
        signature: Signature | None = None,
        portable: Function | None = None,
        on_threshold: Function | None = None,
        threshold_in: int | None = None,
    ) -> None:
        super().__init__(name, numpy, infer=self._infer, traits=traits, portable=portable)
        self.on_threshold, self.threshold_in = on_threshold, threshold_in
        self.partials = _rules(partials)
        self.transposes = self.partials if transposes is None else _rules(transposes)
        self._signature = signature or like_ufunc(numpy)
        self._signatures: dict[tuple[Any, ...], tuple[DType, ...]] = {}
        self.eager = for_large_arrays(name, numpy, has_kernel=traits.rounds_exactly)

    def signature(self, kinds: tuple[Kind, ...]) -> tuple[DType, ...]:
        # A dtype equals the Python type of the same name, so the key tells them apart.
        key = (*kinds, *map(type, kinds))
        if key not in self._signatures:
            self._signatures[key] = self._signature(kinds)
        return self._signatures[key]

    def signature_on(self, device: Device, kinds: tuple[Kind, ...]) -> Sequence[DType]:
        dtypes = self.signature(kinds)
        return dtypes if device is CPU else [device._backend.narrow(d, device) for d in dtypes]

    def _infer(self, *args: Value, **params: Any) -> Spec:
        devices = (getattr(arg, "device", CPU) for arg in args)
        device = next((d for d in devices if type(d) is Device and d is not CPU), CPU)
        dtype = self.signature_on(device, tuple(map(kind_of, args)))[-1]
        return Spec(broadcast_shapes([shape_of(arg) for arg in args]), dtype)

    def run_on(self, device: Device, args: Sequence[Value], params: Params) -> Any:
        *dtypes, result = self.signature_on(device, tuple(map(kind_of, args)))
        if dtypes[-1].kind == "b" and not self.traits.takes_booleans:
            dtypes = [np.dtype(np.uint8)] * len(dtypes)
        keep_scalars = device._backend.takes_scalars and self.portable is None
        operands = [
            (arg if arg.dtype == dtype else PRIMITIVES["astype"](arg, dtype=dtype))
            if type(arg) is Buffer
            else arg
            if keep_scalars and type(arg) is float
            else np.asarray(arg, dtype=dtype)
            for arg, dtype in zip(args, dtypes)
        ]
        return cast(super().run_on(device, operands, params), result)

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        terms = []
        for position, tangent in enumerate(tangents):
            if tangent is not None:
                rule = self.partials[position] if self.partials else NO_DERIVATIVE
                if rule is NO_DERIVATIVE:
                    raise self.not_differentiable()
                terms.append(rule and rule(tangent, args, out, params))
        result = optional_total(terms)
        return None if result is None else expand(cast(result, out.dtype), out.shape)

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        rule = self.transposes[position] if self.transposes else NO_DERIVATIVE
        return super().pullback(position, args, params) if rule is NO_DERIVATIVE else rule

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return self(*batch_broadcasting(args, batched), **params)


class Linear(Primitive):
    """A function that is linear in its leading operands; any others are indices.

    Parameters
    ----------
    transposes : a `Rule` function for each linear operand, whose ``*rest`` are the indices. For
        any number of operands, a function ``(position, args, params)`` that makes one.
    batch : ``(args, batched, **params)``, see `Primitive.batch`.
    """

    def __init__(
        self,
        name: str,
        numpy: Function,
        *,
        infer: Function,
        traits: Traits,
        transposes: Sequence[Function] | Function,
        batch: Function,
        portable: Function | None = None,
    ) -> None:
        super().__init__(name, numpy, infer=infer, traits=traits, portable=portable)
        self._transposes = (
            transposes if callable(transposes) else _rules(transposes, len(transposes))
        )
        self._batch = batch

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        count = len(args if callable(self._transposes) else self._transposes)
        device = next(device_of(t) for t in tangents if t is not None)
        filled = [
            full(arg.shape, 0, arg.dtype, device) if t is None else t
            for t, arg in zip(tangents[:count], args)
        ]
        return self(*filled, *args[count:], **params)

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        if callable(self._transposes):
            return Rule(self._transposes(position, args, params))
        return self._transposes[position]

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        return self._batch(args, batched, **params)


class General(Primitive):
    """Any other function. By default it acts on trailing axes, and operands share leading ones.

    Parameters
    ----------
    jvp : a `Rule` function. It gets the tangent, or with several operands a tuple in which None
        is zero, and returns the tangent, or with `multiple` a tuple of them.
    vjp : a `Rule` function, the other way round. It may take the keyword ``wanted``, which says
        for each operand whether its cotangent is needed.
    batch : ``(args, batched, **params)``, where adding a leading axis to all operands will not do.
    """

    def __init__(
        self,
        name: str,
        numpy: Function,
        *,
        infer: Function,
        traits: Traits = MATRIX_FUNCTION,
        jvp: Function | None = None,
        vjp: Function | None = None,
        batch: Function | None = None,
        portable: Function | None = None,
        multiple: bool = False,
    ) -> None:
        super().__init__(
            name, numpy, infer=infer, traits=traits, portable=portable, multiple=multiple
        )
        self._jvp, self._vjp = _rules((jvp, vjp))
        self._batch = batch

    def jvp(
        self, tangents: Sequence[Value | None], args: Sequence[Value], out: Any, params: Params
    ) -> Any:
        if self._jvp is None:
            raise self.not_differentiable()
        result = self._jvp(tangents[0] if len(args) == 1 else tuple(tangents), args, out, params)
        pairs = zip(result, out) if self.multiple else [(result, out)]
        fitted = [None if t is None else expand(cast(t, o.dtype), o.shape) for t, o in pairs]
        return tuple(fitted) if self.multiple else fitted[0]

    def pullback(self, position: int, args: Sequence[Value], params: Params) -> Rule | None:
        return self._vjp or super().pullback(position, args, params)

    def joint_pullback(self, wanted: tuple[bool, ...], params: Params) -> Rule | None:
        return self._vjp if len(wanted) > 1 else None

    def batch(self, args: Sequence[Value], batched: Sequence[bool], params: Params) -> Any:
        if self._batch is not None:
            return self._batch(args, batched, **params)
        return self(*batch_all(args, batched), **params)


def from_formula(name: str, formula: Function, *partials: Function, traits: Traits) -> Elementwise:
    """A floating primitive that ``formula(xp, *operands)`` computes on every back end."""
    return Elementwise(
        name,
        functools.partial(formula, np),
        *partials,
        signature=floating,
        portable=lambda backend, *operands: formula(backend.xp, *operands),
        traits=traits,
    )


def exact(scalar: str | Callable[..., ScalarExpression]) -> Traits:
    """As `fused`, for one whose kernel gives the very bits that NumPy does."""
    return fused(scalar, integers=True).but(rounds_exactly=True)
