"""The work of `census` and `diff`: open codebooks and checkpoints, and measure them."""

import math
import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from primezeta.census.comparison import compare
from primezeta.census.corpus import census_of_batches
from primezeta.census.counts import HISTORY, take_census
from primezeta.census.embedding import count_embedding
from primezeta.census.model import Texts
from primezeta.census.movement import CheckpointDiff, Side, measure, movement_from
from primezeta.census.report import lines
from primezeta.census.report.movement import diff_lines
from primezeta.errors import InputError
from primezeta.inputs.corpus.files import list_files
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.inputs.weights.matrix import Matrix
from primezeta.loading import load
from primezeta.store.decoding import stored_census
from primezeta.store.layout import TENSORS, WEIGHT_SUFFIXES
from primezeta.store.loader import load_token_texts, load_with_contents
from primezeta.store.token_check import check_tokenizer
from primezeta.store.uor_r4 import recorded_tokenizer
from primezeta.tables.assign.aliases import alias_representatives
from primezeta.tables.data import Data
from primezeta.text.encoder import open_encoder
from primezeta.text.ids import read_corpus

Result: TypeAlias = tuple[dict[str, Any], Iterable[str]]
"""The same figures as JSON and as lines of text."""

_CHECKPOINT_ENDINGS = (*WEIGHT_SUFFIXES, ".index.json", ".distcp", ".metadata")
_MATRIX_ENDINGS = (".npy", ".npz", ".gguf", ".onnx", ".h5", ".msgpack", ".pkl")


def is_checkpoint(path: Path) -> bool:
    """By file names. All else goes to the codebook loader, which says what is wrong with it."""
    if path.is_dir():
        names = [file.name.lower() for file in path.iterdir()]
        return TENSORS not in names and any(name.endswith(_CHECKPOINT_ENDINGS) for name in names)
    if path.name.lower().endswith(_CHECKPOINT_ENDINGS + _MATRIX_ENDINGS):
        return path.name != TENSORS
    from primezeta.inputs.hub import is_hub_name

    return is_hub_name(str(path))


def census(path: Path, key: str | None, data: Data, *, of_checkpoint: bool) -> Result:
    data.check_for([])
    files = list_files(data.corpus or [])
    if of_checkpoint or key is not None or is_checkpoint(path):
        # A revision is the tokenizer's, unless there is none or it comes from the model itself.
        matrix = _open(path, key, data.revision if data.tokenizer in (None, str(path)) else None)
        tokens = data.tokens.resized(matrix.shape[0]) if data.tokenizer else _own_tokens(matrix)
        found, representatives, roots = count_embedding(matrix, tokens.texts if tokens else None)
        figures, text = found.model_dump(mode="json"), lines.embedding_lines(found)
        # Beside a local checkpoint, a corpus without --tokenizer is one of ids.
        tokens = tokens if data.tokenizer or matrix.commit else None
    else:
        book, contents = load_with_contents(path)
        if data.tokenizer and recorded_tokenizer(book.recipe):
            check_tokenizer(book, data.tokenizer, data.revision)
        tokens = data.tokens.resized(book.recipe.vocabulary) if data.tokens else None
        counted = take_census(book, tokens.texts if tokens else load_token_texts(path))
        if contents:
            counted = counted.model_copy(
                update={k: v for k, v in stored_census(contents) if k in HISTORY}
            )
        figures, text = counted.model_dump(mode="json"), lines.census_lines(counted, book.recipe)
        representatives, roots = alias_representatives(book.compact), book.roots
    if not files:
        return figures, text
    encoder = open_encoder(tokens.source, tokens.commit) if tokens else None
    batches = read_corpus(files, len(representatives), encoder, data.text_field)
    corpus = census_of_batches(batches, representatives, roots)
    return figures | {"corpus": corpus.model_dump()}, chain(text, lines.corpus_lines(corpus))


def diff_codebooks(paths: Sequence[Path]) -> Result:
    books = [load(path) for path in paths]
    comparison = compare(books, map(take_census, books))
    return comparison.model_dump(mode="json"), lines.comparison_lines(comparison)


def diff_checkpoint(
    paths: Sequence[Path], keys: Sequence[str], scale: float | None, tokens: TokenMap | None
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
    if tokens:
        texts: Texts = tokens.resized(max(start.shape, now.shape)[0]).texts
    else:
        texts = _agreed(load_token_texts(first) if book else _own_texts(start), _own_texts(now))
    moved = CheckpointDiff(
        before=_side(first, start, book.digest if book else None),
        after=_side(second, now, None),
        movement=movement_from(book, now, scale, texts) if book else measure(start, now, texts),
    )
    return moved.model_dump(mode="json"), diff_lines(moved)


def _open(path: Path, key: str | None = None, revision: str | None = None, **wanted: Any) -> Matrix:
    from primezeta.inputs.weights.matrices import open_matrix

    return open_matrix(path, key, revision, **wanted)


def _side(path: Path, matrix: Matrix, digest: str | None) -> Side:
    described = {name: getattr(matrix, name) for name in ("name", "dtype", "shape", "commit")}
    return Side(source=str(path), table_sha256=digest, **described)


def _own_tokens(matrix: Matrix) -> TokenMap | None:
    """The tokenizer that comes with a matrix. The figures need none, so a failure only warns."""
    try:
        return read_tokenizer(matrix.model, matrix.commit) if matrix.model else None
    except InputError as error:
        warnings.warn(f"tokens are shown by id: {error}", stacklevel=1)
        return None


def _own_texts(matrix: Matrix) -> Texts:
    return tokens.texts if (tokens := _own_tokens(matrix)) else None


def _agreed(before: Texts, after: Texts) -> Texts:
    """Rows of different tokens would give figures that look like movement and are none."""
    for token, (one, two) in enumerate(zip(before or (), after or (), strict=False)):
        if one != two and None not in (one, two):
            raise InputError(
                f"the tokenizers differ: id {token} is {one!r:.40} before and {two!r:.40} after. "
                "To compare the rows by id all the same, name the tokens with --tokenizer"
            )
    return before or after
