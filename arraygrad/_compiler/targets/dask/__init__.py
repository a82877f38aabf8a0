"""Graphs on Dask."""
