"""NumPy's dispatch protocols, and its functions beyond the standard as composites."""
