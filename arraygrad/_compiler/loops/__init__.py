"""Loops and branches as one imperative routine, which a target prints whole."""
