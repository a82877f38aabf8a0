"""Fusing a graph into loop nests, once for all targets. Emitters only print the result."""
