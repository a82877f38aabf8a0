"""The public transforms: nested arguments in, values through a level, nested results out."""
