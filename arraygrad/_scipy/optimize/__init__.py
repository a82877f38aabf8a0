"""Rules for ``scipy.optimize``, from the conditions that hold at a solution."""

from arraygrad._scipy.optimize import elementwise, fitting, minima, roots  # noqa: F401
