"""Row ranges spread over threads. Rows are independent, so no result depends on the split."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from primezeta._util.chunks import split_evenly

# Less work than this is over before a thread has started.
_LEAST_VALUES = 1 << 17
# More ranges than threads, so that a thread that loses its core holds the others up less.
_RANGES_PER_THREAD = 4


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def for_row_ranges(
    work: Callable[[slice], object], rows: int, values_per_row: int, threads: int | None
) -> None:
    """Call `work` on ranges that cover `rows`. Plain threads are safe beside torch and `fork`."""
    threads = threads or available_cores()
    parts = min(threads * _RANGES_PER_THREAD, rows, rows * values_per_row // _LEAST_VALUES)
    if threads == 1 or parts < 2:
        work(slice(0, rows))
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, split_evenly(rows, parts)))
