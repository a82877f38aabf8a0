"""The rules for ``ndimage``, on Arrays of any back end. Importing them imports no SciPy."""
