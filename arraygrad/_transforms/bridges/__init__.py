"""Our functions as steps in the graphs of PyTorch and JAX, differentiated by our own rules."""
