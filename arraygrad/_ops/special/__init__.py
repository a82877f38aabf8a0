"""Special functions by family, each beside its derivative rules."""
