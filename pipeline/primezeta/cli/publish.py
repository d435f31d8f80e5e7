"""`primezeta export` and `primezeta release`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from primezeta._util.atomic import publish_if_new, scratch_beside
from primezeta._util.file_checks import sha256_file
from primezeta._util.terminal import printable, say
from primezeta.cli.options import (
    Corpus,
    Revision,
    Source,
    TextField,
    Tokenizer,
    Vectors,
    VectorsKey,
)
from primezeta.errors import InputError

_Expect = Annotated[
    str | None, Option(metavar="SHA256", help="Stop unless this is the table's digest.")
]


class ExportFormat(StrEnum):
    UOR_R4 = "uor-r4"


def export(
    codebook: Source,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")],
    file_format: Annotated[
        ExportFormat, Option("--format", case_sensitive=False, help="The format to write.")
    ] = ExportFormat.UOR_R4,
    context: Annotated[int, Option(metavar="N", help="uor-r4's context, 1 to 243.")] = 192,
    kept_cells: Annotated[
        int | None, Option(metavar="N", help="uor-r4's kept_cells, 1 to 16. Default: at most 8.")
    ] = None,
    expect: _Expect = None,
) -> None:
    """Write the table file that uor-r4 loads, and print its SHA-256."""
    from primezeta.api import load
    from primezeta.store.uor_r4 import uor_r4_text

    book = load(codebook, expect)
    content = uor_r4_text(book, context, kept_cells).encode()
    with scratch_beside(out) as written:
        written.write_bytes(content)
        digest = sha256_file(written)
        if not publish_if_new(written, out) and not (out.is_file() and sha256_file(out) == digest):
            raise InputError(f"{out} exists, and is never replaced: give the name of a new file")
    say(f"exported for {file_format}: {book.recipe}")
    print(f"{digest}  {printable(out)}")


def release(
    codebook: Source,
    out: Annotated[Path, Option(metavar="FOLDER|FILE.tar.gz", help="What to write.")],
    expect: _Expect = None,
    corpus: Corpus = None,
    text_field: TextField = None,
    vectors: Vectors = None,
    vectors_key: VectorsKey = None,
    tokenizer: Tokenizer = None,
    revision: Revision = None,
) -> None:
    """Rebuild and check a codebook, and write it as a folder for Hugging Face or as an archive.

    Prints the table's digest for a folder, and the file's SHA-256 for an archive.
    A table from data is rebuilt only if that data is given.
    """
    from primezeta.store.release import write_release
    from primezeta.tables.data import Data

    data = Data(corpus, text_field, vectors, vectors_key, tokenizer, revision)
    digest = write_release(codebook, out, expect=expect, data=data)
    print(f"{digest}  {printable(out)}")
