"""Checksums of the outputs that SHA256SUMS does not cover: stages, receipts and reports.

A seal is a hidden file beside its output, in the format of `sha256sum`, under a comment that
names the recipe. Being hidden, it does not disturb tools that read a folder of Parquet files.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from primezeta.artifact.checksums import check_file, sha256_file
from primezeta.atomic import atomic_path, write_atomically
from primezeta.errors import DamagedFileError


def seal_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def seal(path: Path, made_for: str, content: Path | None = None) -> None:
    """Record the checksum of `path`, or of the `content` that is about to become it."""
    write_atomically(seal_of(path), f"# {made_for}\n{sha256_file(content or path)}  {path.name}\n")


@contextmanager
def sealed_path(path: Path, made_for: str) -> Iterator[Path]:
    """Like `atomic_path`. The seal is written first, so the file never appears without it."""
    with atomic_path(path) as partial:
        yield partial
        seal(path, made_for, partial)


def check_seal(path: Path, made_for: str) -> None:
    """Raise `DamagedFileError` unless `path` is the file that was sealed for this purpose."""
    try:
        comment, line = seal_of(path).read_text(encoding="utf-8").splitlines()
    except (FileNotFoundError, ValueError):
        raise DamagedFileError(f"{path} has no readable checksum beside it") from None
    if comment != f"# {made_for}":
        raise DamagedFileError(f"{path} was not made for {made_for}")
    check_file(path, line.partition(" ")[0])
