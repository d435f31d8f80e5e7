"""`primezeta export` and `primezeta release`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from primezeta._util.terminal import printable, say
from primezeta.cli.options import Corpus, Revision, TextField, Vectors, VectorsKey

_Expect = Annotated[
    str | None, typer.Option(metavar="SHA256", help="Stop unless this is the table's digest.")
]


class ExportFormat(StrEnum):
    UOR_R4 = "uor-r4"


def export(
    codebook: Annotated[Path, typer.Argument(help="An arm's folder, a release or a uor-r4 file.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    file_format: Annotated[
        ExportFormat, typer.Option("--format", case_sensitive=False, help="The format to write.")
    ] = ExportFormat.UOR_R4,
    context: Annotated[int, typer.Option(metavar="N", help="uor-r4's context, 1 to 243.")] = 192,
    kept_cells: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="uor-r4's kept_cells, 1 to 16.  [default: min(8, vocabulary)]"
        ),
    ] = None,
    expect: _Expect = None,
) -> None:
    """Write the table file that uor-r4 loads, and print its SHA-256."""
    from primezeta.loading import load
    from primezeta.store.uor_r4 import write_uor_r4

    book = load(codebook, expect)
    digest = write_uor_r4(book, out, context=context, kept_cells=kept_cells)
    say(f"exported for {file_format}: {book.recipe}")
    print(f"{digest}  {printable(out)}")


def release(
    codebook: Annotated[Path, typer.Argument(help="An arm's folder.")],
    out: Annotated[Path, typer.Option(metavar="FILE.tar.gz", help="The archive to write.")],
    expect: _Expect = None,
    corpus: Corpus = None,
    text_field: TextField = None,
    vectors: Vectors = None,
    vectors_key: VectorsKey = None,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="FILE|DIR|HUB_NAME", help="Encodes a corpus of text.")
    ] = None,
    revision: Revision = None,
) -> None:
    """Rebuild and check a codebook, pack it, and print the archive's SHA-256.

    A table from data is rebuilt only if that data is given.
    """
    from primezeta.store.release.packing import write_release
    from primezeta.tables.data import Data

    data = Data(corpus, text_field, vectors, vectors_key, tokenizer, revision)
    reader = data.for_rebuild if data.check_for([]) else None
    digest = write_release(codebook, out, expect=expect, data=reader)
    print(f"{digest}  {printable(out)}")
