"""Primitives by family, each beside its derivative rules.

Rules are plain functions over primitives and operators, and never branch on values. On bare NumPy
arrays they are the fast path; on tracers the same text serves higher orders, vmap and jit.
"""

# Operators on tracers look these primitives up by name.
from arraygrad._ops import elementwise as elementwise
from arraygrad._ops import logic as logic
from arraygrad._ops import windows as windows
