"""``scipy.interpolate``, in values, knots and points. Most constructors are followed as Python."""

from arraygrad._scipy.interpolate import fitpack, grids, polynomials, scattered, splines  # noqa: F401
