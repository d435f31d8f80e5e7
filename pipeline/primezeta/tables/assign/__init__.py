"""Vectors in, distinct rows of roots out."""
