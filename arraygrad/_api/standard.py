"""The standard's names, spelled out so that editors and mypy see the signatures behind ``xp.``."""

import math

import numpy as np

from arraygrad._api import (
    data_types,
    elementwise,
    grids,
    indexing,
    linear_algebra,
    manipulation,
    searching,
    sets,
    sorting,
    statistical,
    utility,
)
from arraygrad._api._arguments import DTypeLike
from arraygrad._api.inspection import Info
from arraygrad._array.array import ArrayLike
from arraygrad._core.value import DType


class StandardFunctions(grids.GridFunctions):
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

    astype = staticmethod(data_types.astype)
    can_cast = staticmethod(data_types.can_cast)
    finfo = staticmethod(data_types.finfo)
    iinfo = staticmethod(data_types.iinfo)
    isdtype = staticmethod(data_types.isdtype)

    meshgrid = staticmethod(grids.meshgrid)
    tril = staticmethod(grids.tril)
    triu = staticmethod(grids.triu)

    abs = staticmethod(elementwise.abs)
    acos = staticmethod(elementwise.acos)
    acosh = staticmethod(elementwise.acosh)
    add = staticmethod(elementwise.add)
    asin = staticmethod(elementwise.asin)
    asinh = staticmethod(elementwise.asinh)
    atan = staticmethod(elementwise.atan)
    atan2 = staticmethod(elementwise.atan2)
    atanh = staticmethod(elementwise.atanh)
    bitwise_and = staticmethod(elementwise.bitwise_and)
    bitwise_invert = staticmethod(elementwise.bitwise_invert)
    bitwise_left_shift = staticmethod(elementwise.bitwise_left_shift)
    bitwise_or = staticmethod(elementwise.bitwise_or)
    bitwise_right_shift = staticmethod(elementwise.bitwise_right_shift)
    bitwise_xor = staticmethod(elementwise.bitwise_xor)
    ceil = staticmethod(elementwise.ceil)
    clip = staticmethod(elementwise.clip)
    conj = staticmethod(elementwise.conj)
    copysign = staticmethod(elementwise.copysign)
    cos = staticmethod(elementwise.cos)
    cosh = staticmethod(elementwise.cosh)
    divide = staticmethod(elementwise.divide)
    equal = staticmethod(elementwise.equal)
    exp = staticmethod(elementwise.exp)
    expm1 = staticmethod(elementwise.expm1)
    floor = staticmethod(elementwise.floor)
    floor_divide = staticmethod(elementwise.floor_divide)
    greater = staticmethod(elementwise.greater)
    greater_equal = staticmethod(elementwise.greater_equal)
    hypot = staticmethod(elementwise.hypot)
    imag = staticmethod(elementwise.imag)
    isfinite = staticmethod(elementwise.isfinite)
    isinf = staticmethod(elementwise.isinf)
    isnan = staticmethod(elementwise.isnan)
    less = staticmethod(elementwise.less)
    less_equal = staticmethod(elementwise.less_equal)
    log = staticmethod(elementwise.log)
    log10 = staticmethod(elementwise.log10)
    log1p = staticmethod(elementwise.log1p)
    log2 = staticmethod(elementwise.log2)
    logaddexp = staticmethod(elementwise.logaddexp)
    logical_and = staticmethod(elementwise.logical_and)
    logical_not = staticmethod(elementwise.logical_not)
    logical_or = staticmethod(elementwise.logical_or)
    logical_xor = staticmethod(elementwise.logical_xor)
    maximum = staticmethod(elementwise.maximum)
    minimum = staticmethod(elementwise.minimum)
    multiply = staticmethod(elementwise.multiply)
    negative = staticmethod(elementwise.negative)
    nextafter = staticmethod(elementwise.nextafter)
    not_equal = staticmethod(elementwise.not_equal)
    positive = staticmethod(elementwise.positive)
    pow = staticmethod(elementwise.pow)
    real = staticmethod(elementwise.real)
    reciprocal = staticmethod(elementwise.reciprocal)
    remainder = staticmethod(elementwise.remainder)
    round = staticmethod(elementwise.round)
    sign = staticmethod(elementwise.sign)
    signbit = staticmethod(elementwise.signbit)
    sin = staticmethod(elementwise.sin)
    sinh = staticmethod(elementwise.sinh)
    sqrt = staticmethod(elementwise.sqrt)
    square = staticmethod(elementwise.square)
    subtract = staticmethod(elementwise.subtract)
    tan = staticmethod(elementwise.tan)
    tanh = staticmethod(elementwise.tanh)
    trunc = staticmethod(elementwise.trunc)

    take = staticmethod(indexing.take)
    take_along_axis = staticmethod(indexing.take_along_axis)

    matmul = staticmethod(linear_algebra.matmul)
    matrix_transpose = staticmethod(linear_algebra.matrix_transpose)
    tensordot = staticmethod(linear_algebra.tensordot)
    vecdot = staticmethod(linear_algebra.vecdot)

    broadcast_arrays = staticmethod(manipulation.broadcast_arrays)
    broadcast_shapes = staticmethod(manipulation.broadcast_shapes)
    broadcast_to = staticmethod(manipulation.broadcast_to)
    concat = staticmethod(manipulation.concat)
    expand_dims = staticmethod(manipulation.expand_dims)
    flip = staticmethod(manipulation.flip)
    moveaxis = staticmethod(manipulation.moveaxis)
    permute_dims = staticmethod(manipulation.permute_dims)
    repeat = staticmethod(manipulation.repeat)
    reshape = staticmethod(manipulation.reshape)
    roll = staticmethod(manipulation.roll)
    squeeze = staticmethod(manipulation.squeeze)
    stack = staticmethod(manipulation.stack)
    tile = staticmethod(manipulation.tile)
    unstack = staticmethod(manipulation.unstack)

    argmax = staticmethod(searching.argmax)
    argmin = staticmethod(searching.argmin)
    count_nonzero = staticmethod(searching.count_nonzero)
    nonzero = staticmethod(searching.nonzero)
    searchsorted = staticmethod(searching.searchsorted)
    where = staticmethod(searching.where)

    isin = staticmethod(sets.isin)
    unique_all = staticmethod(sets.unique_all)
    unique_counts = staticmethod(sets.unique_counts)
    unique_inverse = staticmethod(sets.unique_inverse)
    unique_values = staticmethod(sets.unique_values)

    argsort = staticmethod(sorting.argsort)
    sort = staticmethod(sorting.sort)

    cumulative_prod = staticmethod(statistical.cumulative_prod)
    cumulative_sum = staticmethod(statistical.cumulative_sum)
    max = staticmethod(statistical.max)
    mean = staticmethod(statistical.mean)
    min = staticmethod(statistical.min)
    prod = staticmethod(statistical.prod)
    std = staticmethod(statistical.std)
    sum = staticmethod(statistical.sum)
    var = staticmethod(statistical.var)

    all = staticmethod(utility.all)
    any = staticmethod(utility.any)
    diff = staticmethod(utility.diff)
