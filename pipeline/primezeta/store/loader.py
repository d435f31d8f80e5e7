"""`primezeta.load`: read a codebook in any of its forms, and check all of it."""

import os
import re
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from primezeta.errors import InputError, VerificationError
from primezeta.files.checksums import sha256_file
from primezeta.store.archive import read_archive
from primezeta.store.codebook import Authority, Codebook
from primezeta.store.contents import Contents, read_folder
from primezeta.store.decoding import decode_codebook, decode_texts
from primezeta.store.layout import CENSUS, ORDINATES, PARQUET, TENSORS
from primezeta.store.locating import Form, form_of
from primezeta.store.pins import check_pin, pins_for
from primezeta.store.uor_r4 import read_uor_r4


def load(
    path: str | os.PathLike[str],
    expect: str | None = None,
    *,
    rebuild: bool = False,
    pins: str | os.PathLike[str] | None = None,
) -> Codebook:
    """Read a codebook and check its format, file hashes, digest, shape, roots and counts.

    Args:
        path: An arm's folder, a release archive or a uor-r4 table file.
        expect: The `table_sha256` that the table must have. For an archive or a uor-r4 file,
            the SHA-256 of that file will also do.
        rebuild: Also compute the table again from its recipe. This imports the compiled kernels.
        pins: A file of pinned digests. The default is `pins.json` two folders above `path`, if
            there is one. A recipe that it does not list is not an error.

    Returns:
        The codebook. Its `checked_against` says which of the three vouched for it.

    Raises:
        InputError: A file is missing, damaged or inconsistent.
        VerificationError: The table is sound, but is not the expected, pinned or rebuilt one.

    Example:
        >>> book = primezeta.load("artifacts/v4096_b4/prime_zeta")
        >>> book.table.shape, book.checked_against
        ((4096, 32), ('pin',))
    """
    return load_with_contents(path, expect, rebuild=rebuild, pins=pins)[0]


def load_with_contents(
    path: str | os.PathLike[str],
    expect: str | None = None,
    *,
    rebuild: bool = False,
    pins: str | os.PathLike[str] | None = None,
) -> tuple[Codebook, Contents | None]:
    """`load`, and the very bytes that were checked: all of the codebook's files after a rebuild."""
    location = Path(path)
    expected = None if expect is None else _typed_digest(expect)
    keep = {TENSORS, CENSUS, ORDINATES, *([PARQUET] if rebuild else [])}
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
        from primezeta.store.rebuild import check_rebuild

        check_rebuild(book, contents)
        vouched.append("rebuild")
    checked = replace(book, checked_against=tuple(vouched))
    # Hand on the cached digest: computing it is most of the cost of loading.
    vars(checked)["digest"] = book.digest
    return checked, contents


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
