"""Graphs on JAX."""
