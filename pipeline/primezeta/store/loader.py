"""Read a codebook in any of its forms, and check all of it."""

import os
import re
from collections.abc import Container
from functools import partial
from itertools import zip_longest
from pathlib import Path

from primezeta._util.file_checks import sha256_file
from primezeta._util.terminal import say
from primezeta.errors import InputError, VerificationError
from primezeta.inputs.tokenizer.model_files import TokenizerSource
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.store.archive import read_archive
from primezeta.store.checks import check_rebuild, checked_rows
from primezeta.store.codebook import Authority, Codebook
from primezeta.store.contents import Contents, Files, read_folder
from primezeta.store.layout import CENSUS, ORDINATES, PARQUET, TENSORS
from primezeta.store.locating import form_of, from_home, locate
from primezeta.store.pins import check_pin, pins_for
from primezeta.store.uor_r4 import check_rebuildable, read_uor_r4, recorded_tokenizer
from primezeta.tables.data import Data


def load_with_contents(
    path: str | os.PathLike[str],
    expect: str | None = None,
    *,
    rebuild: bool = False,
    pins: str | os.PathLike[str] | None = None,
    data: Data | None = None,
    keep_all: bool = False,
) -> tuple[Codebook, Contents | None]:
    """The codebook, and the very bytes that were checked: table.parquet's too, if `keep_all`."""
    expected = None if expect is None else _typed_digest(expect)
    location, data = locate(path, data or Data())
    keep = {TENSORS, CENSUS, ORDINATES, *([PARQUET] if rebuild or keep_all else [])}
    contents = _read_contents(location, keep)
    rows = checked_rows(contents) if contents else read_uor_r4(location)

    vouched: list[Authority] = []
    digests = contents.manifest.digests if contents else (rows.digest,)
    if (pins := pins_for(location, pins)) and check_pin(pins, rows.recipe, *digests):
        vouched.append("pin")
    if expected is not None:
        if expected != rows.digest and not (
            location.is_file() and expected == sha256_file(location)
        ):
            raise VerificationError(
                f"{location} is not the expected table: it holds {rows.recipe} with table_sha256 "
                f"{rows.digest}, not {expected}"
            )
        vouched.append("expect")
    if rebuild:
        check_rebuildable(rows.recipe, location)
        check_rebuild(rows, contents, data, location)
        vouched.append("rebuild")
    again = partial(_files_of, location.absolute(), rows.digest) if contents else None
    book = Codebook.of(rows, checked_against=tuple(vouched), source=str(location), read_files=again)
    return book, contents


def _files_of(location: Path, digest: str) -> Files:
    _, contents = load_with_contents(location, digest, keep_all=True)
    assert contents is not None
    return contents.bundle({})


def load_token_texts(path: str | os.PathLike[str]) -> list[str | None] | None:
    """A codebook's token text by id, with None for unused ids; None if it has no token text."""
    contents = _read_contents(from_home(path), {PARQUET})
    return contents.texts() if contents and contents.manifest.tokenizer else None


def _read_contents(path: Path, keep: Container[str]) -> Contents | None:
    """None for a uor-r4 file, which has no manifest."""
    try:
        read = {"folder": read_folder, "archive": read_archive}.get(form_of(path))
        return read(path, keep) if read else None
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _typed_digest(expect: str) -> str:
    digest = str(expect).strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise InputError(f"the expected digest must be all 64 hex digits, not {expect!r:.100}")
    return digest


def check_tokenizer(book: Codebook, source: TokenizerSource, revision: str | None = None) -> None:
    """Raise `VerificationError` unless `book` was built for this token-to-id map."""
    given = read_tokenizer(source, revision)
    source, recorded = given.source, recorded_tokenizer(book.recipe)
    if recorded is None:
        raise InputError(
            f"the codebook was built without a tokenizer, so there is none to compare with "
            f"{source}: build it with --tokenizer"
        )
    fits = given.fits(book.recipe.vocabulary)
    if fits:
        given = given.resized(book.recipe.vocabulary)
    if fits and given.sha256.startswith(recorded):
        if given.left_out_warning:
            say(f"warning: {given.left_out_warning}")
    elif (given.release_1_sha256 or "").startswith(recorded):
        say(
            f"warning: the codebook was built for {source} without the tokens that its settings "
            f"add or renumber{_first_difference(book, given)}"
        )
    else:
        raise VerificationError(
            f"{source} is not the tokenizer that the codebook was built for: its fingerprint is "
            f"{given.sha256[:10]}, not {recorded[:10]}{_first_difference(book, given)}"
        )


def _first_difference(book: Codebook, given: TokenMap) -> str:
    stored = load_token_texts(book.source) if book.source else None
    for token, pair in enumerate(zip_longest(given.texts, stored) if stored else ()):
        if pair[0] != pair[1]:
            theirs, ours = ("unused" if text is None else repr(text[:60]) for text in pair)
            return f". Id {token} is {theirs} there, and {ours} in the codebook"
    return ""
