"""`primezeta.load` with all its checks, against the hashing that it cannot avoid.

    python benchmarks/load.py [VOCABULARYxBLOCKS ...]

The baseline hashes the table's int32 words, already in memory, and the codebook's files. Both
sides read the files from the page cache. The target is a ratio of at most 2.
"""

import hashlib
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import primezeta
from primezeta.artifact.checksums import sha256_file
from primezeta.artifact.writer import write_codebook
from primezeta.census.counts import take_census
from primezeta.construction.primes import token_primes

SHAPES = ["4096x4", "50257x96", "262144x128", "1048576x8"]
TARGET = 2
LEAST_ROUNDS = 3
LEAST_SECONDS = 1


def best_times(*actions: Callable[[], object]) -> list[float]:
    """The actions take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in actions]
    while len(times[0]) < LEAST_ROUNDS or sum(times[0]) < LEAST_SECONDS:
        for action, seen in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            seen.append(time.perf_counter() - start)
    return [min(seen) for seen in times]


def measure(vocabulary: int, blocks: int, folder: Path) -> list[float]:
    book = primezeta.construct(vocabulary, blocks)
    write_codebook(folder, book, take_census(book).to_json(), primes=token_primes(book.recipe))
    words, files = book.table.astype("<i4"), list(folder.iterdir())

    def hash_only() -> None:
        hashlib.sha256(words).hexdigest()
        for file in files:
            sha256_file(file)

    return best_times(hash_only, lambda: primezeta.load(folder, expect=book.digest))


def main() -> None:
    print(f"{'shape':>14} {'hashing':>11} {'load':>11} {'ratio':>6}  target {TARGET}")
    for shape in sys.argv[1:] or SHAPES:
        vocabulary, blocks = map(int, shape.split("x"))
        with tempfile.TemporaryDirectory() as scratch:
            hashing, loading = measure(vocabulary, blocks, Path(scratch) / "name" / "arm")
        ratio = loading / hashing
        print(
            f"{vocabulary:>8} × {blocks:<3} {1000 * hashing:>8.1f} ms {1000 * loading:>8.1f} ms "
            f"{ratio:>6.2f}  {'met' if ratio <= TARGET else 'MISSED'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
