"""Checks and times arraygrad on a real GPU: ``make gpu-check``, described in docs/gpu.md."""
