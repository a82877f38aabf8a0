"""The functions that go with the imperative tape, and `stop_gradient`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arraygrad._array import export, tracking
from arraygrad._array.array import Array, ArrayLike, wrap
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number, number
from arraygrad._autograd.batching import Batched
from arraygrad._core.mode import changed_mode
from arraygrad._core.value import Buffer, Value, next_rank
from arraygrad._core.value import stop_gradient as stopped_value
from arraygrad._devices.registry import backend_of_array
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import as_tracked


@contextmanager
def no_grad() -> Iterator[None]:
    """A block, or a decorator, in which tracked arrays act as constants and may be updated.

    A transform that begins inside the block differentiates as usual.

    >>> w = xp.asarray([1.0], requires_grad=True)
    >>> with ag.no_grad():
    ...     w -= 0.5
    """
    with changed_mode(suspended_rank=next_rank()):
        yield


def stop_gradient(x: Any) -> Any:
    """`x`, which may be nested, as a constant.

    >>> ag.grad(lambda x: x * ag.stop_gradient(x))(3.0)
    np.float64(3.0)
    """
    return trees.map_leaves(_stopped, x)


def _stopped(leaf: Any) -> Any:
    if type(leaf) is Number:
        return number(stopped_value(read(leaf)))
    array = as_tracked(leaf)
    if type(array) is not Array:  # PyTorch or JAX may be differentiating a raw array.
        backend = backend_of_array(leaf)
        return leaf if backend is None else backend.detached(leaf)
    constant = export.snapshot(array)
    constant._value = _detached(constant._value)
    return constant


def _detached(value: Value) -> Value:
    if type(value) is Batched:
        return value.with_parts(_detached(value.stacked))
    if type(value) is Buffer:
        return Buffer(value.device._backend.detached(value.raw), value.device)
    return value


def gradients(y: Array, sources: Any, cotangent: ArrayLike | None = None) -> Any:
    """The gradients of `y` for leaves or intermediates, nested as `sources` is.

    It touches no ``.grad`` and keeps the graph. A `y` that is no real scalar needs a `cotangent`.

    >>> w = xp.asarray([1.0, 2.0], requires_grad=True)
    >>> ag.gradients(xp.sum(w * w), [w])
    [Array([2., 4.], dtype=float64)]
    """
    if type(y) is not Array:
        raise TypeError(f"gradients needs a tracked Array, not {type(y).__name__}")
    leaves, structure = trees.flatten(sources)
    return structure.unflatten(map(wrap, tracking.gradient_values(y, leaves, cotangent)))
