"""Exact arithmetic, pseudo-random generators, compiled kernels and threads."""
