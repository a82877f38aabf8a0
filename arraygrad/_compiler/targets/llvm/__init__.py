"""The CPU target: stages as vectorised machine code, run on all cores."""
