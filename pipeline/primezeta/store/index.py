"""A codebook's manifest.json and SHA256SUMS, which vouch for each other and for its files."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from primezeta.errors import DamagedFileError, InputError
from primezeta.files.checksums import (
    HEAD_BYTES,
    check_file,
    damage,
    parse_json_object,
    read_limited,
    refuse_placeholder,
    sha256_file,
)
from primezeta.store.layout import CHECKSUMS, FILE_NAME_PATTERN, FORMAT_VERSION, MANIFEST

_CHECKSUM_LINE = re.compile(r"([0-9a-fA-F]{64})[ \t]+\*?(?:\./)?(\S+)")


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
