"""Fingerprints of our own code, for caches that would not notice a change to it."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_hash(*patterns: str) -> str:
    """Twelve hex digits that change with any of the package's files that match these globs."""
    code = hashlib.sha256()
    for pattern in patterns:
        for file in sorted(Path(__file__).parents[1].glob(pattern)):
            code.update(file.read_bytes())
    return code.hexdigest()[:12]
