"""Factorisations and functions of matrices. Operands are stacks with equal leading axes.

The reverse rules of factorisations are written for the user's gradient, as textbooks have them,
and conjugate the engine's cotangents on the way in and out.
"""
