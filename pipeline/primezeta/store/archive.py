"""Release archives: written with reproducible bytes, and read without unpacking them to disk."""

import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Container, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import cast

from primezeta._util.file_checks import HEAD_BYTES, MAX_INDEX_BYTES, damage
from primezeta._util.terminal import progress
from primezeta.errors import DamagedFileError, InputError
from primezeta.store.contents import Contents, read_checked
from primezeta.store.layout import CHECKSUMS, FILE_NAME_PATTERN, MANIFEST, PIECE_VALUES
from primezeta.store.manifest import MAX_FILES, Manifest, parse_manifest, size_limit
from primezeta.tables.limits import MAX_VALUES

# On table values, level 6 takes three times as long as this one to save a fifth.
_COMPRESSION_LEVEL = 4
_MAX_HEADER_BYTES = 2**15
_MAX_MEMBERS = 2 * MAX_FILES


def write_archive(path: Path, folder: str, files: Mapping[str, bytes | memoryview]) -> None:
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
    # We write these two first. In an archive that was packed again they may be anywhere.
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
            raise damage(path / name, stream.read(HEAD_BYTES), size, record.bytes)
        files[name] = read_checked(stream, record, path / name, keep=name in keep)
    if missing := sorted(manifest.files.keys() - files.keys()):
        raise DamagedFileError(f"{path / missing[0]} is missing")
    return {name: content for name, content in files.items() if name in keep}


class _FencedGzip(gzip.GzipFile):
    """Unpacks no further than `fence`: tarfile reads a header of any declared size into memory."""

    fence = _MAX_HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0 or self.tell() + size > self.fence:
            raise tarfile.ReadError("a header is too long")
        return super().read(size)


def _files(path: Path) -> Iterator[tuple[str, int, io.BufferedIOBase]]:
    """The name, size and bytes of each file. Stop at one that is too large: going on unpacks it."""
    seen: set[str] = set()
    folders: set[str] = set()
    with _FencedGzip(path) as unpacked, tarfile.TarFile(fileobj=unpacked) as tar:
        for number, member in enumerate(tar):
            if number == _MAX_MEMBERS:
                raise InputError(f"{path} is not a release: it has over {_MAX_MEMBERS} entries")
            unpacked.fence = tar.offset + _MAX_HEADER_BYTES
            _check_member(path, member)
            if member.isdir():
                continue
            folder, name = _split_name(path, member.name)
            folders.add(folder)
            if len(folders) > 1:
                raise InputError(f"{path} holds {member.name[:200]!r}, outside its one folder")
            if name in seen:
                raise InputError(f"{path} holds {name} twice")
            seen.add(name)
            yield name, member.size, cast(io.BufferedIOBase, tar.extractfile(member))
        # Reading to the end is what makes gzip check its CRC.
        padding = unpacked.read(_MAX_HEADER_BYTES // 2)
        if padding.strip(b"\0") or unpacked.read(1):
            raise DamagedFileError(f"{path} has more bytes than its manifest declares")


def _check_member(path: Path, member: tarfile.TarInfo) -> None:
    shown = repr(member.name[:200])
    # Windows reads the most as a way out: either slash, and drive letters.
    name = PureWindowsPath(member.name)
    if name.anchor or ".." in name.parts:
        raise InputError(f"{path} is refused: the path {shown} escapes its folder")
    if member.issym() or member.islnk():
        raise InputError(f"{path} is refused: {shown} is a link")
    if member.issparse() or member.size < 0 or not (member.isfile() or member.isdir()):
        raise InputError(f"{path} is refused: {shown} is not a plain file")


def _split_name(path: Path, member_name: str) -> tuple[str, str]:
    """The archive's top folder, which may be none, and the name within it."""
    member_name = member_name.removeprefix("./")
    for folder, name in (("", member_name), member_name.partition("/")[::2]):
        if re.fullmatch(FILE_NAME_PATTERN, name):
            return folder, name
    raise InputError(
        f"{path} holds {member_name[:200]!r}, which its manifest does not declare: "
        "make archives with `primezeta release`"
    )
