"""Rules for ``scipy.integrate``. The rules for sampled values need none, and are followed."""

from arraygrad._scipy.integrate import initial_values, nested, quadrature, vectorised  # noqa: F401
