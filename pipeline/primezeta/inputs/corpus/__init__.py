"""Documents, streamed from files or from a Python iterable."""
