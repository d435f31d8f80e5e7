"""`primezeta.load` with all its checks, against the hashing that it cannot avoid.

    python benchmarks/load.py [VOCABULARYxBLOCKS ...]

The baseline hashes the table's int32 words, already in memory, and the codebook's files. Both
sides read the files from the page cache. The target is a ratio of at most 2.
"""

import hashlib
import sys
import tempfile
from pathlib import Path

from timing import best_times, verdict

import primezeta
from primezeta._util.file_checks import sha256_file
from primezeta.store.writer import write_codebook

SHAPES = ["4096x4", "50257x96", "262144x128", "1048576x8"]
TARGET = 2


def measure(vocabulary: int, blocks: int, folder: Path) -> list[float]:
    book = primezeta.construct(vocabulary, blocks)
    write_codebook(folder, book)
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
            f"{ratio:>6.2f}  {verdict(ratio, TARGET)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
