"""NumPy's functions beyond the standard, and its forms of those in the standard."""

import numpy as np

from arraygrad._numpy import (
    calculus,
    creation,
    einsum,
    elementwise,
    histograms,
    joining,
    polynomials,
    positions,
    products,
    reductions,
    selection,
    sets,
    shapes,
    statistics,
    windows,
)
from arraygrad._numpy.grids import NumpyGrids


class NumpyFunctions(  # type: ignore[misc]
    NumpyGrids,
    creation.FillingFunctions,
    calculus.CalculusFunctions,
    einsum.EinsumFunctions,
    elementwise.ElementwiseFunctions,
    histograms.HistogramFunctions,
    joining.JoiningFunctions,
    polynomials.PolynomialFunctions,
    positions.PositionFunctions,
    products.ProductFunctions,
    reductions.ReductionFunctions,
    selection.SelectionFunctions,
    sets.NumpySetFunctions,
    shapes.ShapeFunctions,
    statistics.AverageFunctions,
    windows.WindowFunctions,
):
    """Where the standard has the same name, ``xp`` gives that function and ``np`` this one."""

    ndim = staticmethod(np.ndim)
    shape = staticmethod(np.shape)
    size = staticmethod(np.size)
