"""Checkpoints on disk: listed without reading their tensors, and never executed."""
