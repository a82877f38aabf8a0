"""What `arraygrad.special` holds."""

from arraygrad._special import (
    bessel,
    distributions,
    elementary,
    error,
    exponential_sums,
    faddeeva,
    gamma,
    hypergeometric,
    integrals,
    orthogonal,
)


class SpecialFunctions(
    bessel.BesselFunctions,
    distributions.DistributionFunctions,
    elementary.ElementaryFunctions,
    error.ErrorFunctions,
    exponential_sums.ExponentialSumFunctions,
    faddeeva.FaddeevaFunctions,
    gamma.GammaFunctions,
    hypergeometric.HypergeometricFunctions,
    integrals.IntegralFunctions,
    orthogonal.OrthogonalFunctions,
):
    """Also the type of ``xp.special``: mypy forgets what is in a module that is an attribute."""
