"""The adapter for Dask: lazy arrays, computed block by block."""
