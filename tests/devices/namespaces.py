"""A namespace that arraygrad has never seen: nameless, immutable, and with little in it."""

from types import SimpleNamespace

import array_api_strict as strict

_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHER_METHODS = "lt le gt ge eq ne neg pos abs invert getitem bool int float complex"


def frozen_namespace():
    """Its arrays have no ``__array__``, DLPack, device or writes, and it has no extensions."""

    def inner(x):
        if isinstance(x, tuple | list):
            return type(x)(map(inner, x))
        return x._array if isinstance(x, Frozen) else x

    def outer(x):
        if isinstance(x, tuple):
            return tuple(map(outer, x))
        return Frozen(x) if hasattr(x, "__array_namespace__") else x

    def wrapped(function):
        return lambda *args, **options: outer(
            function(*inner(args), **{name: inner(value) for name, value in options.items()})
        )

    class Frozen:
        def __init__(self, array):
            self._array = array
            self.shape, self.dtype = array.shape, array.dtype
            self.ndim, self.size = array.ndim, array.size

        def __array_namespace__(self, api_version=None):
            return namespace

    binary = [f"{r}{name}" for name in _BINARY.split() for r in ("", "r")]
    for name in [*binary, *_OTHER_METHODS.split()]:
        setattr(Frozen, f"__{name}__", wrapped(getattr(type(strict.zeros(0)), f"__{name}__")))

    members = {name: getattr(strict, name) for name in strict.__all__ if name[0].islower()}
    namespace = SimpleNamespace(
        **{
            name: wrapped(member) if callable(member) else member
            for name, member in members.items()
            if name not in ("linalg", "fft")
        }
    )
    return namespace
