"""The files of a codebook, read once and matched with their checksums."""

import hashlib
import io
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from primezeta._util.checksums import HEAD_BYTES, check_size, damage
from primezeta.store.manifest import FileRecord, Manifest, read_manifest

# Small enough that a piece is hashed while it is still in the processor's cache.
_PIECE_BYTES = 2**18


@dataclass(frozen=True)
class Contents:
    """A manifest, and those of its files that the reader was asked to keep."""

    location: Path
    manifest: Manifest
    files: Mapping[str, memoryview]


def read_checked(
    stream: io.BufferedIOBase, record: FileRecord, shown: Path, *, keep: bool
) -> memoryview:
    """Hash the declared bytes of `stream`, and return them if `keep`, or else an empty view."""
    # NumPy does not clear the memory first, and asks the system for large pages.
    buffer = np.empty(record.bytes if keep else min(record.bytes, _PIECE_BYTES), np.uint8).data
    digest, done, head = hashlib.sha256(), 0, b""
    while done < record.bytes:
        start = done if keep else 0
        piece = buffer[start : start + min(_PIECE_BYTES, record.bytes - done)]
        piece = piece[: stream.readinto(piece)]
        if not piece:
            break
        digest.update(piece)
        head = head or bytes(piece[:HEAD_BYTES])
        done += len(piece)
    if done < record.bytes or digest.hexdigest() != record.sha256:
        raise damage(shown, head, done, record.bytes)
    return buffer.toreadonly() if keep else memoryview(b"")


def read_folder(folder: Path, keep: Container[str]) -> Contents:
    """Check every file that the folder's manifest lists."""
    manifest = read_manifest(folder)
    files = {}
    for name, record in manifest.files.items():
        path = folder / name
        check_size(path, record.bytes)
        with path.open("rb") as stream:
            content = read_checked(stream, record, path, keep=name in keep)
        if name in keep:
            files[name] = content
    return Contents(folder, manifest, files)
