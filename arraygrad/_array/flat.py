"""What ``x.flat`` gives."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    from arraygrad._array.array import Array


def _comparison(compare: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: compare(self.copy(), other.copy() if type(other) is Flat else other)


class Flat:
    """The elements of `base` in row-major order, to read and to write."""

    def __init__(self, base: Any) -> None:
        self.base = base
        #: The position of the element that ``next`` gives.
        self.index = 0

    @property
    def coords(self) -> tuple[int, ...]:
        position = min(self.index, len(self) - 1)
        return tuple(map(int, np.unravel_index(position, self.base.shape))) if len(self) else ()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Array:
        if self.index >= len(self):
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    def __len__(self) -> int:
        return self.base.size

    def __getitem__(self, key: Any) -> Array:
        part = self.base.ravel()[key]
        return part.copy() if part.ndim else part

    def __setitem__(self, key: Any, value: Any) -> None:
        xp = self.base.__array_namespace__()
        np.put(self.base, xp.arange(len(self), device=self.base.device)[key], value)

    def copy(self) -> Array:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.base.ravel(), dtype)

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
