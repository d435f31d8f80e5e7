"""Release archives: written with reproducible bytes, and read without unpacking them to disk."""

import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Container, Iterator
from pathlib import Path, PureWindowsPath
from typing import cast

from primezeta._util.file_checks import HEAD_BYTES, MAX_INDEX_BYTES, refuse_damaged
from primezeta._util.terminal import progress
from primezeta.errors import DamagedFileError, InputError
from primezeta.store.contents import Contents, Files, read_checked
from primezeta.store.layout import CHECKSUMS, MANIFEST, PIECE_VALUES
from primezeta.store.manifest import (
    FILE_NAME_PATTERN,
    MAX_FILES,
    Manifest,
    parse_manifest,
    size_limit,
)
from primezeta.tables.limits import MAX_VALUES

# On table values, level 6 takes three times as long as this one to save a fifth.
_COMPRESSION_LEVEL = 4
_MAX_HEADER_BYTES = 2**15
_MAX_MEMBERS = 2 * MAX_FILES


def write_archive(path: Path, folder: str, files: Files) -> None:
    """Write `files`, in their order, under `folder`: no times, owners or modes of this machine."""
    pieces: list[bytes | memoryview] = []
    for name, content in files.items():
        header = tarfile.TarInfo(f"{folder}/{name}")
        header.size, header.mode, header.mtime = len(content), 0o644, 0
        pieces.append(header.tobuf(tarfile.PAX_FORMAT))
        pieces += (content[at : at + PIECE_VALUES] for at in range(0, header.size, PIECE_VALUES))
        pieces.append(bytes(-header.size % tarfile.BLOCKSIZE))
    pieces.append(bytes(2 * tarfile.BLOCKSIZE))
    with (
        path.open("wb") as file,
        gzip.GzipFile("", "wb", _COMPRESSION_LEVEL, file, mtime=0) as packed,
    ):
        for piece in progress(pieces, "Packing"):
            packed.write(piece)


def read_archive(path: Path, keep: Container[str]) -> Contents:
    """Check every file of a release. Anything that its manifest does not declare is refused."""
    try:
        manifest = _read_manifest(path)
        return Contents(path, manifest, _read_files(path, manifest, keep))
    except EOFError:
        raise DamagedFileError(f"{path} is truncated") from None
    except InputError:
        raise
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, ValueError, RecursionError) as error:
        raise DamagedFileError(f"{path} is corrupted, or is not a release: {error}") from None


def _read_manifest(path: Path) -> Manifest:
    # We write these two first, so that every size is known before anything large is unpacked. In
    # an archive that was packed again they may be anywhere.
    index: dict[str, bytes] = {}
    for name, size, stream in _files(path):
        is_index = name in (MANIFEST, CHECKSUMS)
        if size > (MAX_INDEX_BYTES if is_index else size_limit(name, MAX_VALUES)):
            raise InputError(f"{path / name} has {size:,} bytes, more than a manifest can declare")
        if is_index:
            index[name] = stream.read()
        if len(index) == 2:
            return parse_manifest(path, index[MANIFEST], index[CHECKSUMS])
    missing = CHECKSUMS if MANIFEST in index else MANIFEST
    raise InputError(f"{path} is not a release: it has no {missing}")


def _read_files(path: Path, manifest: Manifest, keep: Container[str]) -> dict[str, memoryview]:
    files = {}
    for name, size, stream in _files(path):
        if name in (MANIFEST, CHECKSUMS):
            continue
        record = manifest.files.get(name)
        if record is None:
            raise InputError(f"{path} holds {name}, which its manifest does not declare")
        if size != record.bytes:
            refuse_damaged(path / name, stream.read(HEAD_BYTES), size, record.bytes)
        files[name] = read_checked(stream, record, path / name, keep=name in keep)
    if missing := sorted(manifest.files.keys() - files.keys()):
        raise DamagedFileError(f"{path / missing[0]} is missing")
    return files


class _FencedGzip(gzip.GzipFile):
    """Unpacks no further than `fence`: tarfile reads a header of any declared size into memory."""

    fence = _MAX_HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0 or self.tell() + size > self.fence:
            raise tarfile.ReadError("a header is too long")
        return super().read(size)


def _files(path: Path) -> Iterator[tuple[str, int, io.BufferedIOBase]]:
    """The name, size and bytes of each file. Stop at one that is too large: going on unpacks it."""
    seen: dict[str, str] = {}
    with _FencedGzip(path) as unpacked, tarfile.TarFile(fileobj=unpacked) as tar:
        for number, member in enumerate(tar):
            if number == _MAX_MEMBERS:
                raise InputError(f"{path} is not a release: it has over {_MAX_MEMBERS} entries")
            unpacked.fence = tar.offset + _MAX_HEADER_BYTES
            folder, name = _place_of(path, member)
            if member.isdir():
                continue
            if name in seen:
                raise InputError(f"{path} holds {name} twice")
            seen[name] = folder
            if len(set(seen.values())) > 1 or not re.fullmatch(FILE_NAME_PATTERN, name):
                raise InputError(
                    f"{path} holds {member.name!r:.200}, which its manifest does not declare: "
                    "make archives with `primezeta release`"
                )
            yield name, member.size, cast(io.BufferedIOBase, tar.extractfile(member))
        # Reading to the end is what makes gzip check its CRC.
        padding = unpacked.read(_MAX_HEADER_BYTES // 2)
        if padding.strip(b"\0") or unpacked.read(1):
            raise DamagedFileError(f"{path} has more bytes than its manifest declares")


def _place_of(path: Path, member: tarfile.TarInfo) -> tuple[str, str]:
    """The top folder, which may be none, and the name in it. Refuses what is unsafe to unpack."""
    refused = f"{path} is refused: {member.name!r:.200}"
    # Windows reads the most as a way out: either slash, and drive letters.
    if (windows := PureWindowsPath(member.name)).anchor or ".." in windows.parts:
        raise InputError(f"{refused} escapes its folder")
    if member.issparse() or member.size < 0 or not (member.isfile() or member.isdir()):
        raise InputError(f"{refused} is a link or a special entry, not a plain file")
    name = member.name.removeprefix("./")
    return ("", name) if re.fullmatch(FILE_NAME_PATTERN, name) else name.partition("/")[::2]
