"""``jit``: tracing a user's function, and knowing when that trace still holds."""
