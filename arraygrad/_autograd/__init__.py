"""Reverse mode, forward mode and batching, on values."""
