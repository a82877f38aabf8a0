"""Derivatives for SciPy's compiled routines and solvers, attached to their public names."""
