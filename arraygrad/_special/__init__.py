"""The functions behind ``xp.special``, a file per family."""
