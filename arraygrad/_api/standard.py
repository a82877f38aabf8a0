"""The standard's names, spelled out so that editors and mypy see the signatures behind ``xp.``."""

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
    add = staticmethod(elementwise.add)
    ceil = staticmethod(elementwise.ceil)
    clip = staticmethod(elementwise.clip)
    conj = staticmethod(elementwise.conj)
    copysign = staticmethod(elementwise.copysign)
    divide = staticmethod(elementwise.divide)
    floor = staticmethod(elementwise.floor)
    floor_divide = staticmethod(elementwise.floor_divide)
    hypot = staticmethod(elementwise.hypot)
    imag = staticmethod(elementwise.imag)
    maximum = staticmethod(elementwise.maximum)
    minimum = staticmethod(elementwise.minimum)
    multiply = staticmethod(elementwise.multiply)
    negative = staticmethod(elementwise.negative)
    nextafter = staticmethod(elementwise.nextafter)
    positive = staticmethod(elementwise.positive)
    pow = staticmethod(elementwise.pow)
    real = staticmethod(elementwise.real)
    reciprocal = staticmethod(elementwise.reciprocal)
    remainder = staticmethod(elementwise.remainder)
    round = staticmethod(elementwise.round)
    sign = staticmethod(elementwise.sign)
    sqrt = staticmethod(elementwise.sqrt)
    square = staticmethod(elementwise.square)
    subtract = staticmethod(elementwise.subtract)
    trunc = staticmethod(elementwise.trunc)

    bitwise_and = staticmethod(logic.bitwise_and)
    bitwise_invert = staticmethod(logic.bitwise_invert)
    bitwise_left_shift = staticmethod(logic.bitwise_left_shift)
    bitwise_or = staticmethod(logic.bitwise_or)
    bitwise_right_shift = staticmethod(logic.bitwise_right_shift)
    bitwise_xor = staticmethod(logic.bitwise_xor)
    equal = staticmethod(logic.equal)
    greater = staticmethod(logic.greater)
    greater_equal = staticmethod(logic.greater_equal)
    isfinite = staticmethod(logic.isfinite)
    isinf = staticmethod(logic.isinf)
    isnan = staticmethod(logic.isnan)
    less = staticmethod(logic.less)
    less_equal = staticmethod(logic.less_equal)
    logical_and = staticmethod(logic.logical_and)
    logical_not = staticmethod(logic.logical_not)
    logical_or = staticmethod(logic.logical_or)
    logical_xor = staticmethod(logic.logical_xor)
    not_equal = staticmethod(logic.not_equal)
    signbit = staticmethod(logic.signbit)

    acos = staticmethod(transcendental.acos)
    acosh = staticmethod(transcendental.acosh)
    asin = staticmethod(transcendental.asin)
    asinh = staticmethod(transcendental.asinh)
    atan = staticmethod(transcendental.atan)
    atan2 = staticmethod(transcendental.atan2)
    atanh = staticmethod(transcendental.atanh)
    cos = staticmethod(transcendental.cos)
    cosh = staticmethod(transcendental.cosh)
    exp = staticmethod(transcendental.exp)
    expm1 = staticmethod(transcendental.expm1)
    log = staticmethod(transcendental.log)
    log10 = staticmethod(transcendental.log10)
    log1p = staticmethod(transcendental.log1p)
    log2 = staticmethod(transcendental.log2)
    logaddexp = staticmethod(transcendental.logaddexp)
    sin = staticmethod(transcendental.sin)
    sinh = staticmethod(transcendental.sinh)
    tan = staticmethod(transcendental.tan)
    tanh = staticmethod(transcendental.tanh)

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
