"""The functional graph: tracing into it, simplifying it and replaying it."""
