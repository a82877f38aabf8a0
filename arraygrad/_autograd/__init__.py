"""Reverse and forward mode, on values."""
