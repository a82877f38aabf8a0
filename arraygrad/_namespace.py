"""The differentiable namespace of a back end."""

from typing import TYPE_CHECKING, Any

from arraygrad import fft, linalg, special  # noqa: F401 - this also makes ``ag.fft``.
from arraygrad._api.sparse import SparseFunctions
from arraygrad._api.standard import StandardFunctions
from arraygrad._devices.base import Backend
from arraygrad._devices.registry import backend_of_namespace
from arraygrad._fft.namespace import FFTNamespace
from arraygrad._numpy.functions import array_function as array_function
from arraygrad._numpy.namespace import NumpyFunctions
from arraygrad._numpy.ufuncs import array_ufunc as array_ufunc
from arraygrad.random import RandomNamespace

if TYPE_CHECKING:
    from arraygrad._linalg.namespace import LinalgFunctions
    from arraygrad._special.namespace import SpecialFunctions

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


# Of two functions with one name the standard's comes first, and mypy objects to the other.
class Namespace(StandardFunctions, NumpyFunctions, SparseFunctions):  # type: ignore[misc]
    """An array API namespace whose arrays are differentiable. Get one from `namespace`."""

    __array_api_version__ = _API_VERSIONS[-1]
    if TYPE_CHECKING:
        linalg: LinalgFunctions
        special: SpecialFunctions
    else:
        linalg, special = linalg, special

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Libraries take a namespace whose name is NumPy's, or holds "marray", for that library.
        self.__name__ = f"arraygrad.{backend.name}".replace("marray", "masked")
        self.fft = FFTNamespace(self)
        self.random = RandomNamespace(backend)

    def __repr__(self) -> str:
        return f"<arraygrad namespace over {self._backend.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return namespace_of, (self._backend,)


_namespaces: dict[Backend, Namespace] = {}


def namespace_of(backend: Backend, api_version: str | None = None) -> Namespace:
    if api_version is not None and api_version not in _API_VERSIONS:
        raise ValueError(f"unknown array API version {api_version!r}; use one of {_API_VERSIONS}")
    return _namespaces.get(backend) or _namespaces.setdefault(backend, Namespace(backend))


def namespace(backend: Any) -> Namespace:
    """The differentiable namespace over an array API namespace, or its array-api-compat wrapper.

    There is one for each back end, and it serves inside and outside transforms.

    >>> import numpy
    >>> ag.namespace(numpy)
    <arraygrad namespace over numpy>
    """
    # Loaded here, it neither slows `import arraygrad` nor adds to the first gradient's memory.
    import optree  # noqa: F401

    return (
        backend if isinstance(backend, Namespace) else namespace_of(backend_of_namespace(backend))
    )
