"""File hashes: computing them, checking them, and saying why one does not match.

Every job of a build imports this module, so it uses the standard library alone.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from primezeta.artifact.layout import (
    CHECKSUMS,
    FILE_NAME_PATTERN,
    FORMAT_VERSION,
    MANIFEST,
    MAX_INDEX_BYTES,
)
from primezeta.errors import DamagedFileError, InputError

HEAD_BYTES = 4096
"""How much of a file's start `damage` needs to see."""

_LFS_SIGNATURE = b"version https://git-lfs"
_PARQUET_MAGIC = b"PAR1"
_CHECKSUM_LINE = re.compile(r"([0-9a-fA-F]{64})[ \t]+\*?(?:\./)?(\S+)")


def sha256_file(path: str | Path) -> str:
    """The SHA-256 of a file's bytes, in hex."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_file(path: str | Path, sha256: str, size: int | None = None) -> None:
    """Raise `DamagedFileError`, naming the cause, unless the file has this hash."""
    path = Path(path)
    check_size(path, size)
    if sha256_file(path) != sha256:
        raise _damage_on_disk(path, size)


def check_size(path: Path, size: int | None = None) -> int:
    """The size of `path`. Raises `DamagedFileError` unless it is a file, of `size` if given."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedFileError(f"{path} is missing") from None
    if not stat.S_ISREG(status.st_mode):
        raise DamagedFileError(f"{path} is not a plain file")
    if size not in (None, status.st_size):
        raise _damage_on_disk(path, size)
    return status.st_size


def _damage_on_disk(path: Path, size: int | None) -> DamagedFileError:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        found = file.seek(0, os.SEEK_END)
        file.seek(max(0, found - len(_PARQUET_MAGIC)))
        if size is None and head.startswith(_PARQUET_MAGIC) and file.read() != _PARQUET_MAGIC:
            return DamagedFileError(f"{path} is truncated: its Parquet footer is missing")
    return damage(path, head, found, size)


def damage(shown: object, head: bytes, found: int, size: int | None = None) -> DamagedFileError:
    """The error for a file of `found` bytes that starts with `head` and fails its checksum."""
    if cause := _placeholder(head):
        pass
    elif size is not None and found < size:
        cause = f"is truncated: it has {found:,} of its {size:,} bytes"
    elif b"\r\n" in head and b"\0" not in head:
        cause = "does not match its checksum: its line endings were changed to CRLF"
    elif size is not None and found > size:
        cause = f"was altered: it has {found:,} bytes, more than the {size:,} declared"
    else:
        cause = "was altered or corrupted: it does not match its SHA-256 checksum"
    return DamagedFileError(f"{shown} {cause}")


def _placeholder(head: bytes) -> str | None:
    if head.startswith(_LFS_SIGNATURE):
        return "is a Git LFS pointer, not the file: run `git lfs pull`"
    return None if head else "is empty"


def refuse_placeholder(shown: object, head: bytes) -> None:
    """Raise `DamagedFileError` if a file that starts with `head` is empty or a Git LFS pointer."""
    if cause := _placeholder(head):
        raise DamagedFileError(f"{shown} {cause}")


def read_limited(path: Path, limit: int = MAX_INDEX_BYTES) -> bytes:
    """The bytes of a file whose size nothing declares."""
    if check_size(path) > limit:
        raise InputError(f"{path} is over the limit of {limit >> 20} MiB for such a file")
    return path.read_bytes()


def parse_json_object(content: bytes, shown: object) -> dict[str, Any]:
    """The JSON object in a file, or an error that says what the file holds instead."""
    refuse_placeholder(shown, content)
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        start, end = content[:HEAD_BYTES].lstrip(), content[-HEAD_BYTES:].rstrip()
        cut_off = start.startswith(b"{") and not end.endswith(b"}")
        cause = "truncated" if cut_off else "corrupted, or is not JSON"
        raise DamagedFileError(f"{shown} is {cause}: {error}") from None
    if not isinstance(parsed, dict):
        raise InputError(f"{shown} does not hold a JSON object")
    return parsed


def format_checksums(hashes: Mapping[str, str]) -> str:
    """SHA256SUMS for these files, as `sha256sum` writes it."""
    return "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes))


def _parse_checksums(content: bytes, shown: Path) -> dict[str, str]:
    refuse_placeholder(shown, content)
    hashes: dict[str, str] = {}
    for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), start=1):
        if not line.strip() or line.startswith("#"):
            continue
        entry = _CHECKSUM_LINE.fullmatch(line.strip())
        if entry is None or not re.fullmatch(FILE_NAME_PATTERN, entry[2]) or entry[2] in hashes:
            raise DamagedFileError(
                f"{shown} is truncated or corrupted: line {number} is not the checksum of "
                "one more file in its folder"
            )
        hashes[entry[2]] = entry[1].lower()
    return hashes


def check_index(folder: Path, manifest: bytes, checksums: bytes) -> dict[str, Any]:
    """Check that a manifest and SHA256SUMS vouch for each other, and return the manifest's JSON."""
    fields = parse_json_object(manifest, folder / MANIFEST)
    # Before anything else: a later format may keep its checksums in another way.
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder / MANIFEST} has format version {version}, and this primezeta reads up to "
            f"version {FORMAT_VERSION}: upgrade primezeta"
        )
    listed = _parse_checksums(checksums, folder / CHECKSUMS)
    if MANIFEST not in listed:
        raise DamagedFileError(f"{folder / CHECKSUMS} is truncated or altered: it lacks {MANIFEST}")
    if listed.pop(MANIFEST) != hashlib.sha256(manifest).hexdigest():
        error = damage(folder / MANIFEST, manifest[:HEAD_BYTES], len(manifest))
        raise DamagedFileError(f"{error} (or {CHECKSUMS} is damaged)")
    try:
        declared = {name: record["sha256"] for name, record in fields["files"].items()}
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{folder / MANIFEST} is not a codebook's: it lists no files") from None
    for name in sorted(declared.keys() | listed.keys()):
        if name not in listed:
            problem = f"is truncated or altered: it lacks {name[:100]!r}"
        elif name not in declared:
            problem = f"was altered: it lists {name}, which {MANIFEST} does not"
        elif listed[name] != declared[name]:
            problem = f"was altered: its checksum of {name} is not the one in {MANIFEST}"
        else:
            continue
        raise DamagedFileError(f"{folder / CHECKSUMS} {problem}")
    return fields


def read_index(folder: Path) -> dict[str, Any]:
    """`check_index` on the two files in a folder."""
    return check_index(folder, read_limited(folder / MANIFEST), read_limited(folder / CHECKSUMS))


def check_folder(folder: str | Path) -> None:
    """Check that a codebook's files, SHA256SUMS among them, are still as they were written."""
    folder = Path(folder)
    hashes = {}
    for name, record in read_index(folder)["files"].items():
        size, hashes[name] = record.get("bytes"), record["sha256"]
        check_file(folder / name, hashes[name], size if isinstance(size, int) else None)
    hashes[MANIFEST] = sha256_file(folder / MANIFEST)
    if (folder / CHECKSUMS).read_bytes() != format_checksums(hashes).encode():
        raise DamagedFileError(f"{folder / CHECKSUMS} was altered: it is not as the build wrote it")
