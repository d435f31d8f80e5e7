"""Make a release: check a codebook from scratch, then pack it with a card and schemas."""

import hashlib
from functools import partial
from pathlib import Path

from primezeta._util.atomic import publish_if_new, scratch_beside
from primezeta._util.file_checks import sha256_file
from primezeta._util.templates import render
from primezeta._util.terminal import say
from primezeta._util.validation import schema_text
from primezeta.census.model import Census
from primezeta.errors import InputError, PrimezetaError
from primezeta.store.archive import write_archive
from primezeta.store.codebook import Codebook
from primezeta.store.contents import Contents
from primezeta.store.layout import CARD, CHECKSUMS, MANIFEST, SCHEMAS
from primezeta.store.loader import check_tokenizer, load_with_contents
from primezeta.store.manifest import FileRecord, Manifest
from primezeta.store.parquet import columns_text
from primezeta.store.uor_r4 import recorded_tokenizer
from primezeta.tables.data import Data


def packed_schemas() -> dict[str, str]:
    return {
        "census.schema.json": schema_text(Census),
        "manifest.schema.json": schema_text(Manifest),
        "table.columns.json": columns_text(),
    }


def write_release(
    codebook_path: str | Path,
    out_path: str | Path,
    *,
    expect: str | None = None,
    pins: str | Path | None = None,
    data: Data | None = None,
) -> str:
    """Write the archive and return its SHA-256. One that exists is kept, if it holds this table."""
    out = Path(out_path)
    if out.is_dir() or not out.name.lower().endswith((".tar.gz", ".tgz")):
        raise InputError(f"{out} cannot be a release: give a file name that ends in .tar.gz")
    data = data or Data()
    read = partial(load_with_contents, codebook_path, expect, pins=pins, keep_all=True)
    # A table from data cannot be rebuilt without it. Its card then says so.
    book, contents = read(rebuild=bool(data.given) or not read()[0].recipe.made_from, data=data)
    if contents is None:
        raise InputError(
            f"{codebook_path} is a uor-r4 file, which has no manifest or census to release: "
            f"build its recipe ({book.recipe}) and release that folder"
        )
    if data.tokenizer and (data.corpus is None or recorded_tokenizer(book.recipe)):
        check_tokenizer(book, str(data.tokenizer), data.revision)
    with scratch_beside(out) as packed:
        write_archive(packed, book.recipe.key.replace("/", "_"), release_files(book, contents))
        is_new = publish_if_new(packed, out)
    if not is_new and not _holds(out, contents.manifest):
        raise InputError(
            f"{out} already exists with different content, and a release is never replaced: "
            "give the new one another name"
        )
    if "rebuild" not in book.checked_against:
        flags = " and ".join(f"--{kind}" for kind in book.recipe.made_from)
        say(f"The table was not rebuilt, because its data was not given: that takes {flags}.")
    if not is_new:
        say(
            f"{out} already holds this table, and is left as it is. Its card says what was checked "
            "when it was written: for a new card, give another name."
        )
    return sha256_file(out)


def _holds(archive: Path, wanted: Manifest) -> bool:
    """Whether it is a sound release of this table. Its card may be another version's."""
    try:
        found = load_with_contents(archive, wanted.table_sha256)[1]
    except PrimezetaError:
        return False
    return found is not None and found.manifest.recipe == wanted.recipe


def release_files(book: Codebook, contents: Contents) -> dict[str, bytes | memoryview]:
    """The bytes that were checked, under a manifest that also declares the card and schemas."""
    original = contents.manifest
    facts = {"census": contents.census(), "rebuilt": "rebuild" in book.checked_against}
    card = render("primezeta.store.release", "card.md.j2", manifest=original, **facts)
    added = {CARD: card.encode()}
    added |= {f"{SCHEMAS}/{name}": text.encode() for name, text in packed_schemas().items()}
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
