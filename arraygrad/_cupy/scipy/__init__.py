"""The entries for ``cupyx.scipy``. Each module has the name of the one that it serves."""
