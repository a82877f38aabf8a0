"""Following the Python inside a transform, so that code written for NumPy runs unchanged.

Each function that a transform reaches runs as a *twin*: the same bytecode, with a hook before each
instruction that may meet an array or call more Python. Nothing global is patched.
"""
