"""One adapter per back end: raw operations, writes, moves and capabilities."""
