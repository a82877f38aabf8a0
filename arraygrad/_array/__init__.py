"""The user's Array: a mutable handle to a logically immutable value."""
