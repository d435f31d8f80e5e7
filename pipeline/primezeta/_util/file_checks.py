"""Checking a file by its hash, its size or its JSON, and saying what is wrong with it.

Every job of a build imports this module, so it uses the standard library alone.
"""

import hashlib
import json
import stat
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

from primezeta.errors import DamagedFileError, InputError

MAX_INDEX_BYTES = 2**26
"""The limit for a manifest, a config or the like. It leaves room to reserve every token."""

HEAD_BYTES = 4096
"""How much of a file's start is enough to tell its kind."""


def sha256_file(path: str | Path) -> str:
    """The SHA-256 of a file's bytes, in hex."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def check_file(path: Path, sha256: str, size: int | None = None) -> None:
    """Raise `DamagedFileError`, naming the cause, unless the file has this hash."""
    found = check_size(path, size)
    if sha256_file(path) != sha256:
        refuse_damaged(path, head_of(path), found, size)


def check_size(path: Path, size: int | None = None) -> int:
    """The size of `path`. Raises `DamagedFileError` unless it is a file, of `size` if given."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedFileError(f"{path} is missing") from None
    if not stat.S_ISREG(status.st_mode):
        raise DamagedFileError(f"{path} is not a plain file")
    if size not in (None, found := status.st_size):
        refuse_damaged(path, head_of(path), found, size)
    return found


def refuse_damaged(shown: object, head: bytes, found: int, size: int | None = None) -> NoReturn:
    """Name the damage to a file of `found` bytes that starts with `head` and fails its checksum."""
    refuse_placeholder(shown, head)
    if size is not None and found < size:
        cause = f"is truncated: it has {found:,} of its {size:,} bytes"
    elif b"\r\n" in head and b"\0" not in head:
        cause = "does not match its checksum: its line endings were changed to CRLF"
    elif size is not None and found > size:
        cause = f"was altered: it has {found:,} bytes, more than the {size:,} declared"
    else:
        cut = "" if size else "truncated, "
        cause = f"is {cut}altered or corrupted: it does not match its SHA-256 checksum"
    raise DamagedFileError(f"{shown} {cause}")


def refuse_placeholder(shown: object, head: bytes) -> None:
    """Raise `DamagedFileError` if a file that starts with `head` is empty or a Git LFS pointer."""
    if head.startswith(b"version https://git-lfs"):
        raise DamagedFileError(f"{shown} is a Git LFS pointer, not the file: run `git lfs pull`")
    if not head:
        raise DamagedFileError(f"{shown} is empty")


def read_limited(path: Path, limit: int = MAX_INDEX_BYTES) -> bytes:
    """The bytes of a file whose size nothing declares."""
    if check_size(path) > limit:
        raise InputError(f"{path} is over the limit of {limit >> 20} MiB for such a file")
    return path.read_bytes()


def parse_json_object(content: bytes, shown: object) -> dict[str, Any]:
    """The JSON object in a file, or an error that says what the file holds instead."""
    refuse_placeholder(shown, content)

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # Readers differ in which of two equal keys they keep.
        if len(fields := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{shown} has the key {key!r:.100} twice: remove one")
        return fields

    try:
        parsed = json.loads(content, object_pairs_hook=unique)
    except InputError:
        raise
    except RecursionError:
        raise DamagedFileError(f"{shown} is corrupted: it is nested too deeply") from None
    except ValueError as error:
        start, end = content[:HEAD_BYTES].lstrip(), content[-HEAD_BYTES:].rstrip()
        cut_off = start.startswith(b"{") and not end.endswith(b"}")
        cause = "truncated" if cut_off else "corrupted, or is not JSON"
        raise DamagedFileError(f"{shown} is {cause}: {error}") from None
    if not isinstance(parsed, dict):
        raise InputError(f"{shown} does not hold a JSON object")
    return parsed
