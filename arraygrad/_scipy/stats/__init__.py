"""``scipy.stats``. Nearly all of it is Python above ``scipy.special``, and is followed."""

from arraygrad._scipy.stats import compiled, distributions  # noqa: F401
