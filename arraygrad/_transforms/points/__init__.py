"""Derivatives at special points, where a tracked value sits exactly on a threshold."""
