"""From the paths that `census` and `diff` are given to the figures that they print."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from primezeta._util.terminal import say
from primezeta.census.corpus import CorpusCensus, census_of_batches
from primezeta.census.counts import take_census, with_history
from primezeta.census.model import Census, Record
from primezeta.census.report.lines import census_lines, embedding_lines
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.inputs.weights.matrix import Matrix
from primezeta.loading import load
from primezeta.store.decoding import stored_census
from primezeta.store.layout import TENSORS, WEIGHT_SUFFIXES
from primezeta.store.loader import load_token_texts, load_with_contents
from primezeta.store.token_check import check_tokenizer
from primezeta.store.uor_r4 import recorded_tokenizer
from primezeta.tables.assign.roots import Roots
from primezeta.tables.recipe import Recipe
from primezeta.text.encoder import open_encoder
from primezeta.text.ids import read_corpus

_CHECKPOINT_ENDINGS = (*WEIGHT_SUFFIXES, ".index.json", ".distcp", ".metadata")
# The reader of checkpoints reads these too, or says what they are.
_MATRIX_ENDINGS = (".npy", ".npz", ".gguf", ".onnx", ".h5", ".msgpack", ".pkl")


@dataclass(frozen=True)
class Subject:
    """A codebook or an embedding, counted."""

    census: Record
    lines: Iterable[str]
    tokens: TokenMap | None
    roots: Roots | None
    representatives: NDArray[np.intp] | None = None


class CountedCodebook(NamedTuple):
    recipe: Recipe
    roots: Roots
    census: Census


def is_checkpoint(path: Path) -> bool:
    """By file names. All else goes to the codebook loader, which says what is wrong with it."""
    if path.is_dir():
        names = [file.name.lower() for file in path.iterdir()]
        return TENSORS not in names and any(name.endswith(_CHECKPOINT_ENDINGS) for name in names)
    if path.name.lower().endswith(_CHECKPOINT_ENDINGS + _MATRIX_ENDINGS):
        return path.name != TENSORS
    if path.exists():
        return False
    from primezeta.inputs.weights.hub import is_hub_name

    return is_hub_name(str(path))


def count_codebook(path: Path, tokenizer: str | None, revision: str | None) -> Subject:
    """Count the table afresh. Only what the build alone knew comes from its census.json."""
    if revision is not None and tokenizer is None:
        raise InputError("--revision needs --tokenizer, or a Hugging Face model")
    book, contents = load_with_contents(path)
    tokens = None
    if tokenizer is not None:
        if recorded_tokenizer(book.recipe):
            check_tokenizer(book, tokenizer, revision)
        tokens = tokens_for(book.recipe.vocabulary, tokenizer, revision)
    texts = tokens.texts if tokens else None
    if texts is None and contents and contents.manifest.tokenizer:
        texts = load_token_texts(path)
    census = take_census(book, texts)
    if contents:
        census = with_history(census, stored_census(contents))
    return Subject(census, census_lines(census, book.recipe), tokens, book.roots)


def count_checkpoint(
    path: Path, key: str | None, tokenizer: str | None, revision: str | None
) -> Subject:
    from primezeta.census.embedding import count_embedding
    from primezeta.inputs.weights.matrices import open_matrix

    # A revision is the tokenizer's, unless there is none or it comes from the model itself.
    model_revision = revision if tokenizer in (None, str(path)) else None
    matrix = open_matrix(path, key, model_revision)
    tokens: TokenMap | None
    named: TokenMap | None
    if tokenizer is not None:
        tokens = named = tokens_for(matrix.shape[0], tokenizer, revision)
    else:
        named = model_tokens(matrix)
        # Beside a local checkpoint, a corpus without --tokenizer is one of ids.
        tokens = named if matrix.commit else None
    found = count_embedding(matrix, named.texts if named else None)
    lines = embedding_lines(found.census)
    return Subject(found.census, lines, tokens, found.roots, found.representatives)


def model_tokens(matrix: Matrix) -> TokenMap | None:
    """The tokenizer that comes with a matrix. Figures need none, so a failure only warns."""
    try:
        return read_tokenizer(matrix.model, matrix.commit) if matrix.model else None
    except InputError as error:
        say(f"warning: tokens are shown by id: {error}")
        return None


def count_corpus(subject: Subject, files: Sequence[Path], text_field: str | None) -> CorpusCensus:
    if subject.roots is None:
        raise InputError("--corpus needs cells, and so a width of 2 to 2,048 blocks of 8")
    encoder = open_encoder(tokens.source, tokens.commit) if (tokens := subject.tokens) else None
    batches = read_corpus(files, len(subject.roots), encoder, text_field)
    return census_of_batches(subject.roots, batches, representatives=subject.representatives)


def count_codebooks(paths: Sequence[Path]) -> list[CountedCodebook]:
    counted: list[CountedCodebook] = []
    for path in paths:
        book = load(path)
        if counted and book.roots.shape != counted[0].roots.shape:
            raise InputError(
                f"only tables of one shape can be compared: {paths[0]} is {counted[0].recipe}, "
                f"and {path} is {book.recipe}"
            )
        counted.append(CountedCodebook(book.recipe, book.roots, take_census(book)))
    return counted


def tokens_for(rows: int, source: str, revision: str | None) -> TokenMap:
    return read_tokenizer(source, revision).resized(rows)
