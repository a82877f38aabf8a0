"""Sparse Jacobians: finding the pattern, colouring it, and taking one pass for each colour."""
