"""`primezeta census` and `primezeta diff`."""

import json
from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option

from primezeta._util.terminal import printable
from primezeta.cli.options import Corpus, Json, Revision, TextField, Tokenizer
from primezeta.errors import InputError

_SOURCES = "CODEBOOK|CHECKPOINT"


def census(
    path: Annotated[str | None, Argument(metavar=_SOURCES)] = None,
    checkpoint: Annotated[
        str | None, Option(metavar="PATH", help="A checkpoint, whatever its name.")
    ] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="The checkpoint's tensor.")] = None,
    corpus: Corpus = None,
    text_field: TextField = None,
    tokenizer: Tokenizer = None,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Count the shared and the near rows of a table, or of a checkpoint's embedding.

    A codebook is an arm's folder, a release or a uor-r4 file. A checkpoint may also be an .npy
    file. Either may be a Hugging Face name. With --corpus, add what the table allows on it.
    """
    from primezeta.cli import measuring
    from primezeta.tables.data import Data

    source = path or checkpoint
    if source is None or (path and checkpoint):
        raise InputError("give one codebook or one checkpoint")
    data = Data(corpus, text_field, tokenizer=tokenizer, revision=revision)
    _print(*measuring.census(source, key, data, as_json, of_checkpoint=bool(checkpoint)), as_json)


def diff(
    sources: Annotated[list[str], Argument(metavar=f"{_SOURCES}...")],
    key: Annotated[
        list[str] | None, Option(metavar="NAME", help="The tensor; give it twice for two names.")
    ] = None,
    scale: Annotated[
        float | None, Option(metavar="S", help="The table's first scale. Default: estimated.")
    ] = None,
    tokenizer: Tokenizer = None,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Count the differences between tables, or measure how far a checkpoint has moved.

    Give codebooks of one shape; or a codebook or a checkpoint, and then a checkpoint. That may
    also be an .npy file. Any of them may be a Hugging Face NAME or NAME@REVISION.
    """
    from primezeta.cli import measuring
    from primezeta.tables.data import Data

    if len(sources) < 2:
        raise InputError("diff needs two codebooks or more, or a start and a checkpoint")
    if revision is not None and tokenizer is None:
        raise InputError("--revision needs --tokenizer: give a model's as NAME@REVISION")
    if key or any(map(measuring.is_checkpoint, sources)):
        data = Data(tokenizer=tokenizer, revision=revision)
        _print(*measuring.diff_checkpoint(sources, key or [], scale, data, as_json), as_json)
    elif scale is not None or tokenizer is not None:
        raise InputError("--scale and --tokenizer need a checkpoint, and these are codebooks")
    else:
        _print(*measuring.diff_codebooks(sources), as_json)


def _print(figures: object, lines: Iterable[str], as_json: bool) -> None:
    print(json.dumps(figures, indent=2) if as_json else "\n".join(map(printable, lines)))
