"""Plumbing that knows nothing of tables: files, templates, the terminal, threads and Numba."""
