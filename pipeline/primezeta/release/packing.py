"""Make a release: check a codebook from scratch, then pack it with a card and schemas."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from primezeta.errors import InputError
from primezeta.files.atomic import PARTIAL_SUFFIX
from primezeta.files.checksums import sha256_file
from primezeta.release.card import card_text
from primezeta.schemas import TABLE_COLUMNS, schema_text
from primezeta.store.archive import write_archive
from primezeta.store.contents import Contents
from primezeta.store.decoding import declared_counts
from primezeta.store.layout import CARD, CHECKSUMS, MANIFEST, SCHEMAS
from primezeta.store.loader import load_with_contents
from primezeta.store.manifest import FileRecord

_SCHEMAS_PACKED = ("census.schema.json", "manifest.schema.json", TABLE_COLUMNS)


def write_release(
    codebook_path: str | Path,
    out_path: str | Path,
    *,
    expect: str | None = None,
    pins: str | Path | None = None,
) -> str:
    """Write the archive and return its SHA-256. One that exists is kept, and must be the same."""
    out = Path(out_path)
    if out.is_dir() or not out.name.lower().endswith((".tar.gz", ".tgz")):
        raise InputError(f"{out} cannot be a release: give a file name that ends in .tar.gz")
    book, contents = load_with_contents(codebook_path, expect, rebuild=True, pins=pins)
    if contents is None:
        raise InputError(
            f"{codebook_path} is a uor-r4 file, which has no manifest or census to release: "
            f"build its recipe ({book.recipe}) and release that folder"
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(PARTIAL_SUFFIX, ".release.", out.parent) as scratch:
        packed = Path(scratch) / out.name
        write_archive(packed, book.recipe.key.replace("/", "_"), _release_files(contents))
        digest = sha256_file(packed)
        if not _publish_if_new(packed, out) and sha256_file(out) != digest:
            raise InputError(
                f"{out} already exists with different content, and a release is never replaced: "
                "give the new one another name"
            )
    return digest


def _publish_if_new(packed: Path, out: Path) -> bool:
    try:
        # Unlike a rename, a link fails if another process has just taken the name.
        out.hardlink_to(packed)
    except OSError:
        if os.path.lexists(out):
            return False
        packed.rename(out)  # This file system has no hard links.
    return True


def _release_files(contents: Contents) -> dict[str, bytes | memoryview]:
    """The bytes that were checked, under a manifest that also declares the card and schemas."""
    original = contents.manifest
    added = {CARD: card_text(original, declared_counts(contents)).encode()}
    added |= {f"{SCHEMAS}/{name}": schema_text(name).encode() for name in _SCHEMAS_PACKED}
    records = {name: original.files[name] for name in original.codebook_files}
    for name, content in added.items():
        records[name] = FileRecord(sha256=hashlib.sha256(content).hexdigest(), bytes=len(content))
    manifest = original.model_copy(update={"files": dict(sorted(records.items()))})
    return {
        # First, so that a reader knows every size before it unpacks anything large.
        MANIFEST: manifest.to_json().encode(),
        CHECKSUMS: manifest.checksums().encode(),
        **{name: added.get(name) or contents.files[name] for name in manifest.files},
    }
