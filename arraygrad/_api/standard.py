"""The functions and constants of the array API standard."""

import math

import numpy as np

from arraygrad._api import (
    data_types,
    elementwise,
    grids,
    indexing,
    linear_algebra,
    logic,
    manipulation,
    searching,
    sets,
    sorting,
    statistical,
    transcendental,
    utility,
)
from arraygrad._api._arguments import DTypeLike
from arraygrad._api.inspection import Info
from arraygrad._array.array import ArrayLike
from arraygrad._core.value import DType


class StandardFunctions(
    grids.GridFunctions,
    data_types.DataTypeFunctions,
    elementwise.ArithmeticFunctions,
    grids.GridPatternFunctions,
    indexing.IndexingFunctions,
    linear_algebra.MatrixProductFunctions,
    logic.LogicFunctions,
    manipulation.ManipulationFunctions,
    searching.SearchingFunctions,
    sets.SetFunctions,
    sorting.SortingFunctions,
    statistical.StatisticalFunctions,
    transcendental.TranscendentalFunctions,
    utility.UtilityFunctions,
):
    e = math.e
    inf = math.inf
    nan = math.nan
    newaxis = None
    pi = math.pi

    # As in NumPy, these are the scalar types. The float64 dtype itself compares equal to None.
    bool = np.bool
    int8 = np.int8
    int16 = np.int16
    int32 = np.int32
    int64 = np.int64
    uint8 = np.uint8
    uint16 = np.uint16
    uint32 = np.uint32
    uint64 = np.uint64
    float32 = np.float32
    float64 = np.float64
    complex64 = np.complex64
    complex128 = np.complex128

    def __array_namespace_info__(self) -> Info:
        """The capabilities, devices and dtypes of this namespace.

        >>> xp.__array_namespace_info__().default_device()
        device('cpu')
        """
        return Info(self._backend, self._device)

    def result_type(self, *arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
        """The dtype that arrays, dtypes and Python scalars are promoted to.

        >>> xp.result_type(xp.float32, 1.0)
        dtype('float32')
        """
        return data_types.promoted_dtype(arrays_and_dtypes, self._backend.default_device())
