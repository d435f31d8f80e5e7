"""`primezeta census` and `primezeta diff`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from primezeta.cli.options import Revision
from primezeta.errors import InputError
from primezeta.terminal import printable

_Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def census(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="CODEBOOK|CHECKPOINT",
            help="An arm's folder, a release or a uor-r4 file; or a model's checkpoint.",
        ),
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A checkpoint, whatever its name.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="NAME", help="The checkpoint's tensor to count.")
    ] = None,
    corpus: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="A file, folder or glob of text or token ids; may be repeated. Adds the alias "
            "ceiling, tied rows and admission.",
        ),
    ] = None,
    text_field: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The field of JSON Lines or Parquet that holds a document, if not text or "
            "input_ids.",
        ),
    ] = None,
    tokenizer: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|DIR|HUB_NAME", help="Encodes the corpus, and names the tokens shown."
        ),
    ] = None,
    revision: Revision = None,
    as_json: _Json = False,
) -> None:
    """Count the aliases, cells and near-duplicates of a table or of a checkpoint's embedding."""
    import json

    from primezeta.cli import census_inputs as inputs
    from primezeta.report.lines import corpus_lines
    from primezeta.text.corpus import list_files

    source = path or checkpoint
    if source is None or (path and checkpoint):
        raise InputError("give one codebook or one checkpoint")
    if revision is not None and tokenizer is None:
        raise InputError("--revision needs --tokenizer")
    if text_field is not None and not corpus:
        raise InputError("--text-field needs --corpus")
    files = list_files(corpus or [])
    if checkpoint or key is not None or inputs.is_checkpoint(source):
        subject = inputs.count_checkpoint(source, key, tokenizer, revision)
    else:
        subject = inputs.count_codebook(source, tokenizer, revision)
    on_corpus = inputs.count_corpus(subject, files, text_field) if files else None

    if as_json:
        document = subject.census.model_dump(mode="json")
        if on_corpus:
            document["corpus"] = on_corpus.model_dump(mode="json")
        print(json.dumps(document, indent=2))
    else:
        _print_lines([*subject.lines, *(corpus_lines(on_corpus) if on_corpus else ())])


def diff(
    codebooks: Annotated[
        list[Path],
        typer.Argument(
            metavar="CODEBOOK CODEBOOK...",
            help="Arms' folders, releases or uor-r4 files, all of one shape.",
        ),
    ],
    as_json: _Json = False,
) -> None:
    """Count the tokens, cells, blocks and values in which tables differ."""
    from primezeta.census.comparison import compare
    from primezeta.cli.census_inputs import count_codebooks
    from primezeta.report.lines import comparison_lines

    if len(codebooks) < 2:
        raise InputError("diff needs two codebooks or more")
    comparison = compare(count_codebooks(codebooks))
    if as_json:
        print(comparison.to_json(), end="")
    else:
        _print_lines(comparison_lines(comparison))


def _print_lines(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)))
