"""The one table of operations. Every ``tests/ops/table_*.py`` adds its ``OPS`` list to it.

An entry names a function behind ``xp.`` and lists calls to it::

    from tests.ops.table import Op, call, complexes, fixed, reals

    OPS = [
        Op("sum", [call(reals(2, 3), axis=-1), call(complexes(2, 3))]),
        Op("linalg.eigh", [call(reals(3, 3))],
           function=lambda xp, a: xp.linalg.eigh(a + a.mT).eigenvectors ** 2),
        Op("special.erf", [call(reals(2, 3))], reference=scipy.special.erf),
        Op("repeat", [call(reals(3), fixed([1, 0, 2]))]),
    ]

Each NumPy array in a call, also inside lists and keywords, is an operand: it is put on the back end
under test, batched for vmap, passed as an input under jit and, if it is floating, differentiated.
Stay 0.01 away from kinks and the edges of the domain. Results may be nested tuples and lists.

`tests.ops.checks` has the checks, and `test_table` says which run on which back end. The first call
of an entry is the one that slow back ends run, and JAX compiles anew for each shape, so give it the
shape (2, 3) or (3, 3) where you can. Several entries may have one name.

    pytest tests/ops/test_table.py -k "numpy-linalg."
    ARRAYGRAD_TEST_BACKEND=cupy pytest tests/ops/test_table.py
"""

import functools
import importlib
import pathlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Call:
    args: tuple
    kwargs: dict


def call(*args, **kwargs):
    return Call(args, kwargs)


class fixed:
    """An array in a call that is a constant: never differentiated, batched or a jit input."""

    def __init__(self, array):
        self.array = np.asarray(array)


def rescaled(array, example):
    """Another example like `array`: floats keep their zeros, signs and symmetries."""
    if array.dtype.kind in "fc":
        return np.asarray(array * (1 - 0.004 * example))
    return rotated(array, example)


def rotated(array, example):
    """Another example with the same entries in other places."""
    return np.roll(array, example)


@dataclass(frozen=True)
class Op:
    #: The path from ``xp``, such as "sum" or "linalg.svd".
    name: str
    calls: Sequence[Call]
    #: ``(xp, *args, **kwargs)``, in place of the plain call: to prepare operands, or to reduce the
    #: results to what is unique. Without a `reference` it also runs with NumPy as ``xp``.
    function: Callable | None = None
    #: ``(*args, **kwargs)`` on NumPy arrays, where NumPy has no function of this name.
    reference: Callable | None = None
    #: The highest order of derivative to check.
    order: int = 2
    #: False where shapes depend on values, which neither vmap nor strict jit can follow.
    static: bool = True
    #: False where vmap alone does not apply.
    batches: bool = True
    #: Makes example number k from an operand, for vmap and for jit's second call.
    vary: Callable = rescaled
    #: False where single precision operands do not give single precision results.
    single: bool = True
    #: The relative error allowed in double precision values.
    rtol: float = 1e-11
    #: The back ends that lack what it needs, such as {"array_api_strict": "has no erf"}.
    unsupported: dict | None = None

    def __call__(self, xp, *args, **kwargs):
        if self.function is not None:
            return self.function(xp, *args, **kwargs)
        return functools.reduce(getattr, self.name.split("."), xp)(*args, **kwargs)

    def expected(self, *args, **kwargs):
        return (self.reference or functools.partial(self, np))(*args, **kwargs)


def _generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def reals(*shape, low=-2.0, high=2.0, seed=0):
    """Well separated numbers in a random order. Use `seed` for a second operand of one shape."""
    generator = _generator(shape, low, high, seed)
    size = int(np.prod(shape))
    cells = (generator.permutation(size) + generator.uniform(0.2, 0.8, size)) / max(size, 1)
    return (low + (high - low) * cells).reshape(shape)


def positives(*shape, seed=0):
    return reals(*shape, low=0.3, high=2.5, seed=seed)


def complexes(*shape, seed=0):
    return np.asarray(reals(*shape, seed=seed) + 1j * reals(*shape, seed=~seed))


def integers(*shape, low=-4, high=5, seed=0):
    return np.asarray(_generator(shape, low, high, seed).integers(low, high, shape))


def booleans(*shape, seed=0):
    return np.asarray(reals(*shape, seed=seed) > 0)


@functools.cache
def all_ops():
    files = sorted(pathlib.Path(__file__).parent.glob("table_*.py"))
    return [op for file in files for op in importlib.import_module(f"tests.ops.{file.stem}").OPS]
