"""Vectors from primes and zeta zeros."""
