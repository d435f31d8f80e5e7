"""Plumbing for any file: atomic writes, checksums, and reading YAML, JSON and Arrow."""
