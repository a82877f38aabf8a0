"""The standard's names, spelled out so that editors and mypy see the signatures behind ``xp.``."""

import math

import numpy as np

from arraygrad._api import (
    data_types,
    elementwise,
    linear_algebra,
    manipulation,
    searching,
    statistical,
)
from arraygrad._api.creation import CreationFunctions


class StandardFunctions(CreationFunctions):
    e = math.e
    inf = math.inf
    nan = math.nan
    newaxis = None
    pi = math.pi

    bool = np.dtype(np.bool)
    int8 = np.dtype(np.int8)
    int16 = np.dtype(np.int16)
    int32 = np.dtype(np.int32)
    int64 = np.dtype(np.int64)
    uint8 = np.dtype(np.uint8)
    uint16 = np.dtype(np.uint16)
    uint32 = np.dtype(np.uint32)
    uint64 = np.dtype(np.uint64)
    float32 = np.dtype(np.float32)
    float64 = np.dtype(np.float64)
    complex64 = np.dtype(np.complex64)
    complex128 = np.dtype(np.complex128)

    astype = staticmethod(data_types.astype)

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

    matmul = staticmethod(linear_algebra.matmul)
    matrix_transpose = staticmethod(linear_algebra.matrix_transpose)

    broadcast_to = staticmethod(manipulation.broadcast_to)
    concat = staticmethod(manipulation.concat)
    expand_dims = staticmethod(manipulation.expand_dims)
    flip = staticmethod(manipulation.flip)
    permute_dims = staticmethod(manipulation.permute_dims)
    reshape = staticmethod(manipulation.reshape)
    squeeze = staticmethod(manipulation.squeeze)
    stack = staticmethod(manipulation.stack)

    where = staticmethod(searching.where)

    max = staticmethod(statistical.max)
    mean = staticmethod(statistical.mean)
    min = staticmethod(statistical.min)
    sum = staticmethod(statistical.sum)
