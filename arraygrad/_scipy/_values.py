"""Results with SciPy's own values, errors and warnings, and the derivatives of a model of it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arraygrad._array.array import Array, wrap
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number
from arraygrad._autograd.batching import Batched
from arraygrad._core.mode import current_trace
from arraygrad._core.traits import ARRAY_FUNCTION
from arraygrad._core.value import Spec, Tracer, Value, device_of, layers, stop_gradient
from arraygrad._devices.numpy_backend import CPU
from arraygrad._follow import unseen
from arraygrad._ops.batch_axes import batch_all
from arraygrad._ops.elementwise import with_slope_of
from arraygrad._ops.fitting import cast
from arraygrad._ops.kinds import General

Function = Callable[..., Any]


def _run(*operands: Any, routine: Function, specs: Sequence[Spec]) -> tuple[Any, ...]:
    results = routine(*operands)
    return tuple(np.array(r, spec.dtype).reshape(spec.shape) for r, spec in zip(results, specs))


def _batch(
    args: Sequence[Value], batched: Sequence[bool], *, routine: Function, specs: Sequence[Spec]
) -> Any:
    def for_each(*stacks: Any) -> list[Any]:
        rows = [_run(*row, routine=routine, specs=specs) for row in zip(*stacks)]
        return [[row[k] for row in rows] for k in range(len(specs))]

    stacks = batch_all(args, batched)
    stacked = tuple(Spec((stacks[0].shape[0], *spec.shape), spec.dtype) for spec in specs)
    return _routine(*stacks, routine=for_each, specs=stacked)


_routine: General = General(
    "scipy_routine",
    _run,
    infer=lambda *operands, routine, specs: specs,
    portable=lambda backend, *raws, **params: backend.run_on_host(
        _routine, backend.device_of(raws[0]), raws, params
    ),
    batch=_batch,
    traits=ARRAY_FUNCTION,
    multiple=True,
)


def without_derivative(
    routine: Function, operands: Sequence[Array], specs: Sequence[Spec]
) -> list[Array]:
    """The results, which `specs` describe, of a pure function of NumPy arrays."""
    values = [stop_gradient(read(x)) for x in operands]
    return list(map(wrap, _routine(*values, routine=routine, specs=tuple(specs))))


def _example(value: Value) -> Any:
    """The numbers of `value` or of its first example, or None if they are not on the host."""
    rows: list[Any] = []
    while isinstance(value, Tracer) and value.parts():
        rows += [0] if type(value) is Batched else []
        value = value.parts()[0]
    if not isinstance(value, np.ndarray | np.generic) or 0 in value.shape[: len(rows)]:
        return None
    return value[tuple(rows)] if rows else value


def _parts(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple) else [result]


def _with_values(values: Sequence[Any], model: Any) -> Any:
    def combined(value: Value, part: Array) -> Array:
        if part.dtype.kind not in "fc":
            return wrap(value)
        return wrap(with_slope_of(value, cast(read(part), value.dtype)))

    results = tuple(map(combined, values, _parts(model)))
    return results if isinstance(model, tuple) else results[0]


def modelled(original: Function, model: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The array or tuple of arrays that `original` gives, with the derivatives of `model`.

    Under vmap, and off the host, the values are the model's too.
    """
    found: list[Array] = []
    unseen.mapped(found.append, [*args, kwargs])
    values = list(map(read, found))
    # The routine outlives this call, so it keeps no Array.
    template = unseen.mapped(lambda x: _Place(x), [list(args), kwargs])

    def routine(*operands: Any) -> Sequence[Any]:
        given, options = _filled(template, iter(operands))
        return _parts(original(*given, **options))

    is_batched = any(type(layer) is Batched for value in values for layer in layers(value))
    examples = list(map(_example, values))
    if current_trace() is None and all(example is not None for example in examples):
        exact = [np.asarray(part)[()] for part in routine(*examples)]
        result = model(*args, **kwargs)
        return result if is_batched else _with_values(exact, result)
    result = model(*args, **kwargs)
    if is_batched or not found or any(device_of(value) is not CPU for value in values):
        return result
    specs = [Spec(part.shape, part.dtype) for part in _parts(result)]
    return _with_values(list(map(read, without_derivative(routine, found, specs))), result)


class _Place:
    """Where an Array was among the arguments."""

    def __init__(self, x: Array) -> None:
        self.is_number = type(x) is Number


def _filled(template: Any, operands: Any) -> Any:
    if type(template) is _Place:
        operand = next(operands)
        return operand.item() if template.is_number else operand[()]
    if type(template) is dict:
        return {name: _filled(part, operands) for name, part in template.items()}
    if type(template) in (list, tuple):
        return type(template)(_filled(part, operands) for part in template)
    return template


def by_model(model: Function) -> Callable[[Any], Function]:
    """For `attach`: a rule that takes only derivatives from `model`."""
    return lambda original: functools.partial(modelled, original, model)


def alone(model: Function) -> Callable[[Any], Function]:
    """For `attach`: a rule whose primitives take their values from SciPy by themselves."""
    return lambda original: model
