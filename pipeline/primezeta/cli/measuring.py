"""The work of `census` and `diff`: open codebooks and checkpoints, and measure them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias, cast

from primezeta.api import load
from primezeta.census.comparison import compare
from primezeta.census.corpus import census_of_batches
from primezeta.census.counts import HISTORY, take_census
from primezeta.census.embedding import count_embedding
from primezeta.census.model import Texts
from primezeta.census.movement import CheckpointDiff, Side, lone_zero_row, measure, movement_from
from primezeta.census.report import lines
from primezeta.census.report.findings import readable
from primezeta.census.report.movement import diff_lines
from primezeta.errors import InputError
from primezeta.inputs.corpus.files import list_files
from primezeta.inputs.hub import is_hub_name
from primezeta.inputs.weights.file_names import OTHER_FORMATS, WEIGHT_SUFFIXES, is_weight_file
from primezeta.inputs.weights.matrix import Matrix
from primezeta.store.layout import TENSORS
from primezeta.store.loader import check_tokenizer, load_token_texts, load_with_contents
from primezeta.store.locating import from_home, is_codebook, is_codebook_on_hub, locate
from primezeta.store.uor_r4 import recorded_tokenizer
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.data import Data
from primezeta.text.encoder import open_encoder
from primezeta.text.ids import read_corpus

Result: TypeAlias = tuple[dict[str, Any], Iterable[str]]
"""The same figures as JSON and as lines of text."""

_CHECKPOINT_ENDINGS = (*WEIGHT_SUFFIXES, *OTHER_FORMATS, ".index.json", ".distcp", ".metadata")


def is_checkpoint(source: str, revision: str | None = None) -> bool:
    """In doubt it is not, since the loader of codebooks best explains what to give instead."""
    if is_hub_name(source):
        return not is_codebook_on_hub(source, revision)
    if is_codebook(path := from_home(source)) or path.name == TENSORS:
        return False
    if path.is_dir():
        has_arms = any(chain(path.glob(f"*/{TENSORS}"), path.glob(f"*/*/{TENSORS}")))
        return not has_arms or any(is_weight_file(file.name) for file in path.iterdir())
    return path.name.lower().endswith(_CHECKPOINT_ENDINGS)


def census(source: str, key: str | None, data: Data, raw: bool, *, of_checkpoint: bool) -> Result:
    """With `raw`, tokens are spelt as their tokenizer spells them, and otherwise decoded."""
    files = list_files(cast(list[str], data.corpus or []))
    # A revision is the tokenizer's, unless there is none or it comes from the model itself.
    revision = data.revision if data.tokenizer in (None, source) else None
    if of_checkpoint or key is not None or is_checkpoint(source, revision):
        matrix = _open(source, key, revision)
        data = replace(data, vectors=matrix, revision=data.revision if data.tokenizer else None)
        found, representatives, roots = count_embedding(matrix, _spelt(_texts(data), raw))
        figures, text = found.model_dump(mode="json"), lines.embedding_lines(found)
        # Beside a local checkpoint, a corpus without --tokenizer is one of ids.
        tokens = data.tokens if data.tokenizer or matrix.commit else None
    else:
        path, data = locate(source, data)
        book, contents = load_with_contents(path)
        if data.tokenizer and recorded_tokenizer(book.recipe):
            check_tokenizer(book, str(data.tokenizer), data.revision)
        tokens = data.tokens.resized(book.recipe.vocabulary) if data.tokens else None
        history = {k: v for k, v in contents.census() if k in HISTORY} if contents else {}
        texts = tokens.texts if tokens else load_token_texts(path)
        counted = take_census(book, _spelt(texts, raw)).model_copy(update=history)
        figures, text = counted.model_dump(mode="json"), lines.census_lines(counted, book.recipe)
        representatives, roots = alias_representatives(book.compact), book.roots
    if not files:
        return figures, text
    encoder = open_encoder(tokens.source, tokens.commit) if tokens else None
    batches = read_corpus(files, len(representatives), encoder, data.text_field)
    corpus = census_of_batches(batches, representatives, roots)
    return figures | {"corpus": corpus.model_dump()}, chain(text, lines.corpus_lines(corpus))


def diff_codebooks(paths: Sequence[str]) -> Result:
    books = [load(path) for path in paths]
    comparison = compare(books, map(take_census, books))
    return comparison.model_dump(mode="json"), lines.comparison_lines(comparison)


def diff_checkpoint(
    paths: Sequence[str], keys: Sequence[str], scale: float | None, data: Data, raw: bool
) -> Result:
    """A codebook is the start wherever it stands; of two checkpoints, the first is."""
    if len(paths) != 2:
        raise InputError("with a checkpoint, diff takes two things: the start, then the checkpoint")
    first, second = sorted(paths, key=is_checkpoint)
    book = None if is_checkpoint(first) else load(first)
    if len(keys) > (1 if book else 2):
        raise InputError("give --key once, or once for each checkpoint")
    if scale is not None and not book:
        raise InputError("--scale is the scale of a codebook, and these are two checkpoints")
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(f"--scale must be a positive number, not {scale}")
    start = Matrix.of(str(book.recipe), book.table) if book else _open(first, *keys[:1])
    now = _open(second, *keys[-1:], shape=start.shape)
    if now.shape[1] != start.shape[1]:
        raise InputError(
            f"only rows of one width can be compared: {first} is {list(start.shape)}, and "
            f"{now.name} in {second} is {list(now.shape)}. For a projected table, compare two "
            "checkpoints"
        )
    texts = _texts(data) or _agreed(
        load_token_texts(book.source) if book and book.source else _texts(Data(vectors=start)),
        _texts(Data(vectors=now)),
    )
    texts = _spelt(texts, raw)
    padding = lone_zero_row(now) if book else None
    found = movement_from(book, now, scale, texts, padding) if book else measure(start, now, texts)
    moved = CheckpointDiff(
        before=_side(first, start, book.digest if book else None),
        after=_side(second, now, None),
        padding_row=padding,
        movement=found,
    )
    return moved.model_dump(mode="json"), diff_lines(moved, book.scale if book else None)


def _open(path: str, key: str | None = None, revision: str | None = None, **wanted: Any) -> Matrix:
    from primezeta.inputs.weights.matrices import open_matrix

    return open_matrix(path, key, revision, **wanted)


def _side(path: str, matrix: Matrix, digest: str | None) -> Side:
    described = {name: getattr(matrix, name) for name in ("name", "dtype", "shape", "commit")}
    return Side(source=path, table_sha256=digest, **described)


def _texts(data: Data) -> Texts:
    return data.tokens.texts if data.tokens else None


def _spelt(texts: Texts, raw: bool) -> Texts:
    return texts if raw else readable(texts)


def _agreed(before: Texts, after: Texts) -> Texts:
    """Rows of different tokens would give figures that look like movement and are none."""
    for token, (one, two) in enumerate(zip(before or (), after or (), strict=False)):
        if one != two and None not in (one, two):
            raise InputError(
                f"the tokenizers differ: id {token} is {one!r:.40} before and {two!r:.40} after. "
                "To compare the rows by id all the same, name the tokens with --tokenizer"
            )
    return before or after
