"""Checksum files, for the outputs that SHA256SUMS does not cover: stages, receipts and reports.

Each is hidden beside its output, so that it does not disturb tools that read a folder of Parquet
files. It is in the format of `sha256sum`, under a comment that gives the output's origin.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from primezeta._util.atomic import atomic_path, write_atomically
from primezeta._util.checksums import check_file, sha256_file
from primezeta.errors import DamagedFileError


class StaleFileError(DamagedFileError):
    """The file was made from other settings or by other code, or nothing says what made it."""


def checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def record(path: Path, origin: str, companions: Sequence[Path] = ()) -> None:
    """Write the checksum file of `path`. It may also cover other files under the same folder."""
    _write(path, origin, {file: sha256_file(file) for file in (path, *companions)})


@contextmanager
def recorded_path(path: Path, origin: str) -> Iterator[Path]:
    """Like `atomic_path`, but the file never appears without its checksum file."""
    with atomic_path(path) as partial:
        yield partial
        _write(path, origin, {path: sha256_file(partial)})


def _write(path: Path, origin: str, hashes: dict[Path, str]) -> None:
    lines = (f"{sha256}  {file.relative_to(path.parent)}\n" for file, sha256 in hashes.items())
    write_atomically(checksum_file(path), f"# {origin}\n{''.join(lines)}")


def check_output(path: Path, origin: str) -> None:
    """Raise `DamagedFileError` unless `path` is the file that was recorded with this origin."""
    try:
        comment, first, *others = checksum_file(path).read_text(encoding="utf-8").splitlines()
    except (FileNotFoundError, ValueError):
        raise StaleFileError(f"{path} has no readable checksum beside it") from None
    check_file(path, first[:64])
    for line in others:
        check_file(path.parent / line[66:], line[:64])
    if comment != f"# {origin}":
        raise StaleFileError(f"{path} was made from other settings or by other code")


def fault_in(path: Path, origin: str) -> DamagedFileError | None:
    """What `check_output` raises, if anything."""
    try:
        check_output(path, origin)
    except DamagedFileError as fault:
        return fault
    return None
