"""Long computations in bounded memory: `checkpoint` and `scan`."""
