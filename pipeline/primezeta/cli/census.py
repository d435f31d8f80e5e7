"""`primezeta census` and `primezeta diff`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from primezeta._util.terminal import printable
from primezeta.cli.options import Revision
from primezeta.errors import InputError

_Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def census(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="CODEBOOK|CHECKPOINT",
            help="An arm's folder, a release or a uor-r4 file; or a model's checkpoint, its "
            "Hugging Face name or an .npy file.",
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

    from primezeta.census.report.lines import corpus_lines
    from primezeta.cli import census_inputs as inputs
    from primezeta.inputs.corpus.files import list_files

    source = path or checkpoint
    if source is None or (path and checkpoint):
        raise InputError("give one codebook or one checkpoint")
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
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="CODEBOOK|CHECKPOINT...",
            help="Codebooks of one shape; or a codebook or a checkpoint, then a checkpoint. That "
            "may be an .npy file, or a Hugging Face NAME or NAME@REVISION.",
        ),
    ],
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The tensor to compare; give it twice for two names."),
    ] = None,
    scale: Annotated[
        float | None,
        typer.Option(metavar="S", help="The scale that the table started at. Default: estimated."),
    ] = None,
    tokenizer: Annotated[
        str | None,
        typer.Option(metavar="FILE|DIR|HUB_NAME", help="Names the tokens that moved most."),
    ] = None,
    revision: Revision = None,
    as_json: _Json = False,
) -> None:
    """Count the differences between tables, or measure how far a checkpoint has moved."""
    import json

    from primezeta.census.comparison import compare
    from primezeta.census.report.lines import comparison_lines
    from primezeta.census.report.movement import diff_lines
    from primezeta.cli.census_inputs import count_codebooks, is_checkpoint

    if len(sources) < 2:
        raise InputError("diff needs two codebooks or more, or a start and a checkpoint")
    if revision is not None and tokenizer is None:
        raise InputError("--revision needs --tokenizer: give a model's as NAME@REVISION")
    if key or any(map(is_checkpoint, sources)):
        from primezeta.cli.diff_inputs import diff_checkpoint

        moved = diff_checkpoint(sources, key or [], scale, tokenizer, revision)
        document, lines = moved.model_dump(mode="json"), diff_lines(moved)
    elif scale is not None or tokenizer is not None:
        raise InputError("--scale and --tokenizer need a checkpoint, and these are codebooks")
    else:
        comparison = compare(count_codebooks(sources))
        document, lines = comparison.model_dump(mode="json"), comparison_lines(comparison)
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        _print_lines(lines)


def _print_lines(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, lines)))
