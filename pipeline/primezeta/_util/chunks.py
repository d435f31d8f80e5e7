"""Cutting a range of rows into slices."""

from itertools import pairwise


def row_chunks(rows: int, values_per_row: int = 1, most_values: int = 2**20) -> list[slice]:
    """Slices that cover `rows`, each of one row or of at most `most_values` values."""
    step = max(1, most_values // max(1, values_per_row))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def split_evenly(count: int, parts: int) -> list[slice]:
    """`parts` consecutive slices that cover 0..count."""
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]
