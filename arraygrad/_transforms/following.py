"""Choosing by hand which Python is followed."""

from typing import Any

from arraygrad._array import export
from arraygrad._array.array import Array
from arraygrad._array.handle import read
from arraygrad._array.numbers import Number, as_scalar, settle
from arraygrad._array.shadows import followed
from arraygrad._autograd.imperative import OUTERMOST_TAPE
from arraygrad._core import pins
from arraygrad._follow import twins
from arraygrad._follow.reads import current_reads
from arraygrad._follow.running import call_followed, resolved
from arraygrad._transforms import trees
from arraygrad._transforms.boundary import Function, Wrapping, as_tracked


def _as_array(leaf: Any) -> Any:
    return as_scalar(leaf) if type(leaf) is Number else as_tracked(leaf)


def call_on_tape(f: Function, args: Any, kwargs: Any) -> Any:
    """`f` followed, with an Array for each result that the imperative tape tracks."""
    if followed.get():
        return call_followed(f, *args, **kwargs)
    try:
        with twins.Following():
            result = resolved(f)(*args, **kwargs)
            leaves, structure = trees.flatten(result)
            arrays = list(map(_as_array, leaves))
    finally:
        settle(OUTERMOST_TAPE)
    return result if all(a is b for a, b in zip(arrays, leaves)) else structure.unflatten(arrays)


def _follow(f: Function, args: Any, kwargs: Any) -> Any:
    return call_on_tape(f, args, kwargs)


def follow(f: Function) -> Function:
    """`f` for the imperative tape, with its Python followed as it is inside a transform.

    So NumPy's arrays and Python's numbers can hold tracked values. Such results become Arrays.

    >>> import math
    >>> @ag.follow
    ... def radius(p):
    ...     return math.sqrt(np.array([p[0], p[1]]).dot(p))
    >>> p = xp.asarray([3.0, 4.0], requires_grad=True)
    >>> radius(p).backward()
    >>> p.grad
    Array([0.6, 0.8], dtype=float64)
    """
    return Wrapping(_follow, f)


def _as_is(f: Function, args: Any, kwargs: Any) -> Any:
    from arraygrad._follow import lifting, unseen

    name, lifter = unseen.name_of(f), lifting.Lifter()
    given, options = lifter.arguments(args, kwargs)
    with export.unseen_code(name):
        for leaf in trees.flatten((given, options))[0]:
            if isinstance(leaf, Array):
                export.refuse_if_tracked(read(leaf), "passing it to a function marked ag.as_is")
    if current_reads() is not None:  # jit has to learn what it reads, and does so only once.
        return call_followed(f, *args, **kwargs)
    if not followed.get():
        return f(*args, **kwargs)
    unseen.refuse_hidden([lifter.others, f], name)
    with pins.Trust(False), export.unseen_code(name):
        if all(map(unseen.is_constant, lifter.arrays)):
            return unseen.call_on_constants(f, given, options)
        return f(*given, **options)


def as_is(f: Function) -> Function:
    """`f`, which runs as it is inside transforms: at full speed, and on constants only.

    A tracked value that reaches it raises `GradientLostError`.

    >>> @ag.as_is
    ... def primes_below(n):
    ...     return [k for k in range(2, n) if all(k % d for d in range(2, k))]
    >>> ag.grad(lambda x: x * sum(primes_below(10)))(1.0)
    np.float64(17.0)
    """
    return Wrapping(_as_is, f)
