"""The standard's functions, a file per section of the standard."""
