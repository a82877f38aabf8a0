"""What followed code calls in place of CuPy's functions. It is loaded once CuPy is imported."""
