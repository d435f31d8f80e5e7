"""Make a release: check a codebook from scratch, then write it out with a card and schemas."""

import os
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from primezeta._util.atomic import publish_if_new, scratch_beside, write_atomically
from primezeta._util.file_checks import sha256_file
from primezeta._util.templates import render
from primezeta._util.terminal import say
from primezeta._util.validation import schema_text
from primezeta.census.model import Census
from primezeta.errors import InputError, PrimezetaError
from primezeta.store.archive import write_archive
from primezeta.store.checks import check_rebuild
from primezeta.store.codebook import Codebook
from primezeta.store.contents import Files
from primezeta.store.layout import CARD
from primezeta.store.loader import check_tokenizer, load_with_contents
from primezeta.store.locating import from_home, locate
from primezeta.store.manifest import Manifest
from primezeta.store.parquet import columns_text
from primezeta.store.uor_r4 import recorded_tokenizer
from primezeta.tables.data import Data

_OTHER_FILES = (".zip", ".tar", ".gz", ".bz2", ".xz", ".zst", ".7z", ".json", ".safetensors")


def packed_schemas() -> dict[str, str]:
    return {
        "census.schema.json": schema_text(Census),
        "manifest.schema.json": schema_text(Manifest),
        "table.columns.json": columns_text(),
    }


def write_release(
    source: str | Path, out: Path, *, expect: str | None = None, data: Data | None = None
) -> str:
    """Write an archive and return its SHA-256, or a folder and return the table's.

    One that exists is kept if it holds this table, and so is a folder's card.
    """
    out, is_archive = from_home(out), out.name.lower().endswith((".tar.gz", ".tgz"))
    if out.is_dir() if is_archive else out.suffix.lower() in _OTHER_FILES:
        raise InputError(f"{out} cannot be a release: give a folder, or a file named *.tar.gz")
    location, data = locate(source, data or Data())
    book, contents = load_with_contents(location, expect, keep_all=True)
    if contents is None:
        raise InputError(
            f"{source} is a uor-r4 file, which has no manifest or census to release: "
            f"build its recipe ({book.recipe}) and release that folder"
        )
    if data.tokenizer and (data.corpus is None or recorded_tokenizer(book.recipe)):
        check_tokenizer(book, str(data.tokenizer), data.revision)
    # A table from data cannot be rebuilt without it. Its card then says so.
    if rebuilt := bool(data.given) or not book.recipe.made_from:
        check_rebuild(book, contents, data, source)
    facts = {"manifest": contents.manifest, "census": contents.census(), "scale": book.scale}
    card = render("primezeta.store", "card.md.j2", rebuilt=rebuilt, is_archive=is_archive, **facts)
    schemas = {f"schemas/{name}": text.encode() for name, text in packed_schemas().items()}
    if is_archive:
        _write_archive(out, book, contents.bundle(schemas | {CARD: card.encode()}))
    else:
        _write_folder(out, book, contents.bundle(schemas), card)
    if not rebuilt:
        flags = " and ".join(f"--{kind}" for kind in book.recipe.made_from)
        if (labels := contents.manifest.tokenizer) and not labels.name:
            flags += ", with its --tokenizer"
        say(f"The table was not rebuilt, because its data was not given: that takes {flags}.")
    return sha256_file(out) if is_archive else book.digest


def _write_folder(out: Path, book: Codebook, files: Files, card: str) -> None:
    """The manifest does not list the card, so that it may be edited."""
    has_card, is_released = os.path.lexists(out / CARD), (out / "schemas").is_dir()
    if not (is_released and book.is_in(out)):
        # All of the folder will be uploaded, so it may hold only what a new repository does.
        held = sorted(file.name for file in out.glob("[!.]*"))
        if strays := [name for name in held if not name.startswith((CARD, "LICEN"))]:
            raise InputError(
                f"{out} already has other content, such as {strays[0]}, which is never replaced "
                "and is not to be published with this table: give a new folder"
            )
        files |= {} if has_card else {CARD: card.encode()}
        replace(book, read_files=lambda: files).save(out)
    else:
        say(f"{out} already holds this table, and is left as it is.")
        if not has_card:
            write_atomically(out / CARD, card)
    if has_card:
        say(f"{out / CARD} is kept: for a new card, delete it and release again.")
    say(f"To publish it: hf upload ORG/NAME {shlex.quote(str(out))} .")


def _write_archive(out: Path, book: Codebook, files: Files) -> None:
    with scratch_beside(out) as packed:
        write_archive(packed, book.recipe.key.replace("/", "_"), files)
        if publish_if_new(packed, out):
            return
    if not _holds(out, book):
        raise InputError(
            f"{out} already exists with different content, and a release is never replaced: "
            "give the new one another name"
        )
    say(
        f"{out} already holds this table, and is left as it is. Its card says what was checked "
        "when it was written: for a new card, give another name."
    )


def _holds(archive: Path, book: Codebook) -> bool:
    """Whether it is a sound release of this table. Its card may be another version's."""
    with suppress(PrimezetaError):
        found, contents = load_with_contents(archive, book.digest)
        return contents is not None and found.recipe == book.recipe
    return False
