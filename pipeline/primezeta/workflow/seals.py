"""Checksums of the outputs that SHA256SUMS does not cover: stages, receipts and reports.

A seal is a hidden file beside its output, in the format of `sha256sum`, under a comment that
says what the output was made from. Being hidden, it does not disturb tools that read a folder of
Parquet files.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from primezeta.errors import DamagedFileError
from primezeta.files.atomic import atomic_path, write_atomically
from primezeta.files.checksums import check_file, sha256_file


class StaleFileError(DamagedFileError):
    """The file was made from other settings or by other code, or nothing says what made it."""


def seal_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def seal(path: Path, stamp: str, content: Path | None = None) -> None:
    """Record the checksum of `path`, or of the `content` that is about to become it."""
    write_atomically(seal_of(path), f"# {stamp}\n{sha256_file(content or path)}  {path.name}\n")


@contextmanager
def sealed_path(path: Path, stamp: str) -> Iterator[Path]:
    """Like `atomic_path`. The seal is written first, so the file never appears without it."""
    with atomic_path(path) as partial:
        yield partial
        seal(path, stamp, partial)


def check_seal(path: Path, stamp: str) -> None:
    """Raise `DamagedFileError` unless `path` is the file that was sealed with this stamp."""
    try:
        comment, line = seal_of(path).read_text(encoding="utf-8").splitlines()
    except (FileNotFoundError, ValueError):
        raise StaleFileError(f"{path} has no readable checksum beside it") from None
    check_file(path, line.partition(" ")[0])
    if comment != f"# {stamp}":
        raise StaleFileError(f"{path} was made from other settings or by other code")
