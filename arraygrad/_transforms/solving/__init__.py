"""Derivatives of what solvers return: from the equations that they solve, not from their steps."""
