"""Checkpointing: a stretch of a program logged as instructions, and replayed for its derivative.

The user's code runs once. What is replayed are its primitives, so closures, branches on values,
writes, random draws and side effects need no care from the user.
"""
