"""Make a release: check a codebook from scratch, then pack it with a card and schemas."""

from pathlib import Path

from primezeta._util.atomic import publish_if_new, scratch_beside
from primezeta._util.file_checks import sha256_file
from primezeta._util.templates import render
from primezeta._util.terminal import say
from primezeta._util.validation import schema_text
from primezeta.census.model import Census
from primezeta.errors import InputError, PrimezetaError
from primezeta.store.archive import write_archive
from primezeta.store.checks import check_rebuild
from primezeta.store.layout import CARD
from primezeta.store.loader import check_tokenizer, load_with_contents
from primezeta.store.manifest import Manifest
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
    codebook_path: str | Path, out: Path, *, expect: str | None = None, data: Data | None = None
) -> str:
    """Write the archive and return its SHA-256. One that exists is kept, if it holds this table."""
    if out.is_dir() or not out.name.lower().endswith((".tar.gz", ".tgz")):
        raise InputError(f"{out} cannot be a release: give a file name that ends in .tar.gz")
    data = data or Data()
    book, contents = load_with_contents(codebook_path, expect, keep_all=True)
    if contents is None:
        raise InputError(
            f"{codebook_path} is a uor-r4 file, which has no manifest or census to release: "
            f"build its recipe ({book.recipe}) and release that folder"
        )
    if data.tokenizer and (data.corpus is None or recorded_tokenizer(book.recipe)):
        check_tokenizer(book, str(data.tokenizer), data.revision)
    # A table from data cannot be rebuilt without it. Its card then says so.
    if rebuilt := bool(data.given) or not book.recipe.made_from:
        check_rebuild(book, contents, data, codebook_path)
    facts = {"manifest": contents.manifest, "census": contents.census(), "rebuilt": rebuilt}
    added = {CARD: render("primezeta.store", "card.md.j2", **facts)}
    added |= {f"schemas/{name}": text for name, text in packed_schemas().items()}
    files = contents.bundle({name: text.encode() for name, text in added.items()})
    with scratch_beside(out) as packed:
        write_archive(packed, book.recipe.key.replace("/", "_"), files)
        is_new = publish_if_new(packed, out)
    if not is_new and not _holds(out, contents.manifest):
        raise InputError(
            f"{out} already exists with different content, and a release is never replaced: "
            "give the new one another name"
        )
    if not rebuilt:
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
