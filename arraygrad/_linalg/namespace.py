"""What `arraygrad.linalg` holds."""

from numpy.linalg import LinAlgError

from arraygrad._api.linear_algebra import MatrixProductFunctions
from arraygrad._linalg import decompositions, norms, products, solving, spectral, tensors
from arraygrad._ops.linalg.ties import DegenerateSpectrumWarning


class LinalgFunctions(
    MatrixProductFunctions,
    decompositions.DecompositionFunctions,
    norms.NormFunctions,
    products.MatrixFunctions,
    solving.SolvingFunctions,
    spectral.SpectralFunctions,
    tensors.TensorFunctions,
):
    """Also the type of ``xp.linalg``: mypy forgets what is in a module that is an attribute."""

    DegenerateSpectrumWarning = DegenerateSpectrumWarning
    LinAlgError = LinAlgError
