"""The rules for ``signal`` and ``fft``, on Arrays of any back end. They import no SciPy."""
