"""NumPy's names beyond the standard, spelled out so that editors and mypy see them on ``xp.``."""

import numpy as np

from arraygrad import special
from arraygrad._numpy import (
    calculus,
    elementwise,
    histograms,
    joining,
    polynomials,
    products,
    reductions,
    selection,
    shapes,
    statistics,
    windows,
)
from arraygrad._numpy import einsum as summation
from arraygrad._numpy.grids import NumpyGrids


class NumpyFunctions(NumpyGrids):
    ndim = staticmethod(np.ndim)
    shape = staticmethod(np.shape)
    size = staticmethod(np.size)

    ediff1d = staticmethod(calculus.ediff1d)
    gradient = staticmethod(calculus.gradient)
    interp = staticmethod(calculus.interp)
    trapezoid = staticmethod(calculus.trapezoid)
    unwrap = staticmethod(calculus.unwrap)

    einsum = staticmethod(summation.einsum)

    allclose = staticmethod(elementwise.allclose)
    angle = staticmethod(elementwise.angle)
    deg2rad = staticmethod(elementwise.deg2rad)
    exp2 = staticmethod(elementwise.exp2)
    isclose = staticmethod(elementwise.isclose)
    nan_to_num = staticmethod(elementwise.nan_to_num)
    rad2deg = staticmethod(elementwise.rad2deg)

    append = staticmethod(joining.append)
    array_split = staticmethod(joining.array_split)
    block = staticmethod(joining.block)
    column_stack = staticmethod(joining.column_stack)
    concatenate = staticmethod(joining.concatenate)
    delete = staticmethod(joining.delete)
    dsplit = staticmethod(joining.dsplit)
    dstack = staticmethod(joining.dstack)
    hsplit = staticmethod(joining.hsplit)
    hstack = staticmethod(joining.hstack)
    insert = staticmethod(joining.insert)
    pad = staticmethod(joining.pad)
    split = staticmethod(joining.split)
    vsplit = staticmethod(joining.vsplit)
    vstack = staticmethod(joining.vstack)

    polyfit = staticmethod(polynomials.polyfit)
    polyval = staticmethod(polynomials.polyval)
    vander = staticmethod(polynomials.vander)

    cross = staticmethod(products.cross)
    dot = staticmethod(products.dot)
    inner = staticmethod(products.inner)
    kron = staticmethod(products.kron)
    outer = staticmethod(products.outer)
    vdot = staticmethod(products.vdot)

    cumprod = staticmethod(reductions.cumprod)
    cumsum = staticmethod(reductions.cumsum)
    nancumprod = staticmethod(reductions.nancumprod)
    nancumsum = staticmethod(reductions.nancumsum)
    nanmax = staticmethod(reductions.nanmax)
    nanmean = staticmethod(reductions.nanmean)
    nanmin = staticmethod(reductions.nanmin)
    nanprod = staticmethod(reductions.nanprod)
    nanstd = staticmethod(reductions.nanstd)
    nansum = staticmethod(reductions.nansum)
    nanvar = staticmethod(reductions.nanvar)

    copyto = staticmethod(selection.copyto)
    partition = staticmethod(selection.partition)
    piecewise = staticmethod(selection.piecewise)
    put_along_axis = staticmethod(selection.put_along_axis)
    select = staticmethod(selection.select)

    atleast_1d = staticmethod(shapes.atleast_1d)
    atleast_2d = staticmethod(shapes.atleast_2d)
    atleast_3d = staticmethod(shapes.atleast_3d)
    copy = staticmethod(shapes.copy)
    fliplr = staticmethod(shapes.fliplr)
    flipud = staticmethod(shapes.flipud)
    ravel = staticmethod(shapes.ravel)
    resize = staticmethod(shapes.resize)
    rollaxis = staticmethod(shapes.rollaxis)
    rot90 = staticmethod(shapes.rot90)
    swapaxes = staticmethod(shapes.swapaxes)
    transpose = staticmethod(shapes.transpose)

    average = staticmethod(statistics.average)
    bincount = staticmethod(statistics.bincount)
    corrcoef = staticmethod(statistics.corrcoef)
    cov = staticmethod(statistics.cov)
    histogram = staticmethod(histograms.histogram)
    median = staticmethod(statistics.median)
    nanmedian = staticmethod(statistics.nanmedian)
    nanpercentile = staticmethod(statistics.nanpercentile)
    nanquantile = staticmethod(statistics.nanquantile)
    percentile = staticmethod(statistics.percentile)
    ptp = staticmethod(statistics.ptp)
    quantile = staticmethod(statistics.quantile)

    as_strided = staticmethod(windows.as_strided)
    convolve = staticmethod(windows.convolve)
    correlate = staticmethod(windows.correlate)
    diag = staticmethod(windows.diag)
    diagflat = staticmethod(windows.diagflat)
    diagonal = staticmethod(windows.diagonal)
    fill_diagonal = staticmethod(windows.fill_diagonal)
    sliding_window_view = staticmethod(windows.sliding_window_view)
    trace = staticmethod(windows.trace)

    cbrt = staticmethod(special.cbrt)
    sinc = staticmethod(special.sinc)
