"""Read a codebook in any of its forms, and check all of it."""

import os
import re
from collections.abc import Container
from dataclasses import replace
from functools import partial
from pathlib import Path

from primezeta._util.checksums import sha256_file
from primezeta.errors import InputError, VerificationError
from primezeta.store.archive import read_archive
from primezeta.store.codebook import Authority, Codebook
from primezeta.store.contents import Contents, read_folder
from primezeta.store.decoding import decode_codebook, decode_texts
from primezeta.store.layout import CENSUS, ORDINATES, PARQUET, TENSORS
from primezeta.store.locating import Form, form_of
from primezeta.store.pins import check_pin, pins_for
from primezeta.store.rebuild import DataReader, check_rebuild
from primezeta.store.uor_r4 import read_uor_r4
from primezeta.store.writer import copy_codebook


def load_with_contents(
    path: str | os.PathLike[str],
    expect: str | None = None,
    *,
    rebuild: bool = False,
    pins: str | os.PathLike[str] | None = None,
    data: DataReader | None = None,
    keep_all: bool = False,
) -> tuple[Codebook, Contents | None]:
    """`load`, and the very bytes that were checked: table.parquet's too, if `keep_all`."""
    location = Path(path)
    expected = None if expect is None else _typed_digest(expect)
    keep = {TENSORS, CENSUS, ORDINATES, *([PARQUET] if rebuild or keep_all else [])}
    contents = _read_contents(location, keep)
    book = read_uor_r4(location) if contents is None else decode_codebook(contents)

    vouched: list[Authority] = []
    digests = contents.manifest.digests if contents else (book.digest,)
    if (pins := pins_for(location, pins)) and check_pin(pins, book.recipe, *digests):
        vouched.append("pin")
    if expected is not None:
        _check_expected(book, location, expected)
        vouched.append("expect")
    if rebuild:
        check_rebuild(book, contents, data)
        vouched.append("rebuild")
    copy = partial(_copy, location.absolute(), book.digest) if contents else None
    checked = replace(book, checked_against=tuple(vouched), copy_files=copy)
    # Hand on the cached digest: computing it is most of the cost of loading.
    vars(checked)["digest"] = book.digest
    return checked, contents


def _copy(location: Path, digest: str, folder: Path) -> None:
    if not location.exists():
        raise InputError(f"the codebook was loaded from {location}, whose files are gone")
    _, contents = load_with_contents(location, digest, keep_all=True)
    assert contents is not None
    copy_codebook(folder, contents)


def load_token_texts(path: str | os.PathLike[str]) -> list[str | None] | None:
    """A codebook's token text by id, with None for unused ids; None if it has no token text."""
    contents = _read_contents(Path(path), {PARQUET})
    return decode_texts(contents) if contents and contents.manifest.tokenizer else None


def _read_contents(path: Path, keep: Container[str]) -> Contents | None:
    """None for a uor-r4 file, which has no manifest."""
    try:
        form = form_of(path)
        if form is Form.UOR_R4:
            return None
        return read_folder(path, keep) if form is Form.FOLDER else read_archive(path, keep)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _typed_digest(expect: str) -> str:
    digest = str(expect).strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise InputError(f"the expected digest must be all 64 hex digits, not {expect!r:.100}")
    return digest


def _check_expected(book: Codebook, path: Path, expected: str) -> None:
    if expected == book.digest or (path.is_file() and expected == sha256_file(path)):
        return
    raise VerificationError(
        f"{path} is not the expected table: it holds {book.recipe} with table_sha256 "
        f"{book.digest}, not {expected}"
    )
