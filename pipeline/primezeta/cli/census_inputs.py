"""From the paths that `census` and `diff` are given to the figures that they print."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from primezeta.assign.roots import Roots
from primezeta.census.corpus import CorpusCensus, corpus_census
from primezeta.census.counts import census_of_roots, take_census
from primezeta.census.model import Census, Record
from primezeta.errors import InputError
from primezeta.files.checksums import parse_json_object
from primezeta.files.validation import validating
from primezeta.recipe import Recipe
from primezeta.report.lines import census_lines, embedding_lines
from primezeta.store.layout import CENSUS, TENSORS, WEIGHT_SUFFIXES
from primezeta.store.loader import load, load_token_texts, load_with_contents
from primezeta.store.token_check import check_tokenizer
from primezeta.store.uor_r4 import recorded_tokenizer
from primezeta.text.corpus import read_documents
from primezeta.text.encoder import open_encoder
from primezeta.text.tokenizer import TokenMap, read_tokenizer

_CHECKPOINT_ENDINGS = (*WEIGHT_SUFFIXES, ".index.json", ".distcp")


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
    names = [file.name for file in path.iterdir()] if path.is_dir() else [path.name]
    return TENSORS not in names and any(
        name.lower().endswith(_CHECKPOINT_ENDINGS) for name in names
    )


def count_codebook(path: Path, tokenizer: str | None, revision: str | None) -> Subject:
    """Count the table afresh. Only the passes' figures come from its census.json."""
    book, contents = load_with_contents(path)
    tokens = None
    if tokenizer is not None:
        if recorded_tokenizer(book.recipe):
            check_tokenizer(book, tokenizer, revision)
        tokens = read_tokenizer(tokenizer, revision).resized(book.recipe.vocabulary)
    passes, texts = None, tokens.texts if tokens else None
    if contents:
        shown = contents.location / CENSUS
        with validating(shown):
            stored = Census.model_validate(parse_json_object(bytes(contents.files[CENSUS]), shown))
        passes = stored.passes
        if texts is None and contents.manifest.tokenizer:
            texts = load_token_texts(path)
    census = census_of_roots(book.roots, book.digest, passes=passes, texts=texts)
    return Subject(census, census_lines(census, book.recipe), tokens, book.roots)


def count_checkpoint(
    path: Path, key: str | None, tokenizer: str | None, revision: str | None
) -> Subject:
    from primezeta.census.embedding import count_embedding
    from primezeta.torch import read_embedding

    name, tensor = read_embedding(path, key)
    tokens = None if tokenizer is None else read_tokenizer(tokenizer, revision).resized(len(tensor))
    found = count_embedding(name, tensor, tokens.texts if tokens else None)
    lines = embedding_lines(found.census)
    return Subject(found.census, lines, tokens, found.roots, found.representatives)


def count_corpus(subject: Subject, files: Sequence[Path]) -> CorpusCensus:
    if subject.roots is None:
        raise InputError("--corpus needs cells, and so a width of 2 to 2,048 blocks of 8")
    encoder = open_encoder(tokens.source, tokens.commit) if (tokens := subject.tokens) else None
    documents = read_documents(files, len(subject.roots), encoder)
    return corpus_census(subject.roots, documents, representatives=subject.representatives)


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
