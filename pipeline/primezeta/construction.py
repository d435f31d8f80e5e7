"""`primezeta.construct`: the whole construction in one call, with no files."""

import os
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from primezeta.census.advice import quick_warning, with_automatic_stride
from primezeta.errors import CodebookWarning, InputError
from primezeta.inputs.corpus.reader import Corpus
from primezeta.store.codebook import Codebook
from primezeta.tables.data import Data
from primezeta.tables.recipe import Recipe, ignored_settings, whole_number
from primezeta.tables.rows import Inputs, compute_rows
from primezeta.tables.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates


def construct(
    vocabulary: int,
    blocks: int,
    arm: str = "prime_zeta",
    *,
    first_zero: int = 1,
    zero_stride: int | Literal["auto"] = 1,
    reserve: Iterable[int] = (),
    ordinates: str | Path | None = None,
    corpus: Corpus | None = None,
    text_field: str | None = None,
    vectors: Any = None,
    vectors_key: str | None = None,
    order: str = "id",
    fallback: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    revision: str | None = None,
    threads: int | None = None,
) -> Codebook:
    """The table that `primezeta build` writes for these settings, of shape [vocabulary, 8·blocks].

    Args:
        arm: The kind of table, such as `context`, `prime_zeta` or `random_injective:3`.
        first_zero, zero_stride: Channel `k` uses zeta zero `first_zero + zero_stride·k`.
            A stride of "auto" is the one that cures near-duplicate rows, or 1 if there are none.
        reserve: Ids of the tokens that get the smallest primes, in that order.
        ordinates: A file of ordinates to use in place of the zeta zeros.
        corpus: A file, folder or glob; several of those; or any iterable of sequences of ids.
        text_field: The field of JSON Lines or Parquet that holds a document.
        vectors: A matrix with a row for each token: an array, a path or a Hugging Face name.
        vectors_key: Which tensor of a checkpoint, if several could.
        order: With "context" or "vectors", like tokens take neighbouring rows of the arm.
        fallback: The arm that an address arm falls back on; `prime_zeta` by default.
        tokenizer, revision: Encodes a corpus of text, and is recorded in the recipe.
        threads: All cores by default. The table does not depend on it.

    Example:
        >>> construct(vocabulary=4096, blocks=4).table.shape
        (4096, 32)
    """
    if threads is not None and whole_number("threads", threads) < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    if not isinstance(reserve, Iterable):
        raise InputError(f"reserve must be a list of ids, not {reserve!r}")
    own = None if ordinates is None else read_ordinates(ordinates)
    fingerprint = None if own is None else ordinates_fingerprint(own)
    is_automatic = str(zero_stride).strip().lower() == "auto"
    stride = 1 if is_automatic else whole_number("zero_stride", zero_stride)
    recipe = Recipe(
        vocabulary,
        blocks,
        arm,
        first_zero,
        stride,
        tuple(reserve),
        fingerprint,
        order=order,
        fallback=fallback,
    )
    if is_automatic:
        recipe = with_automatic_stride(recipe)
    data = Data(corpus, text_field, vectors, vectors_key, tokenizer, revision)
    notes = [f"{recipe.arm} does not use `{name}`" for name in data.check_for([recipe])]
    notes += ignored_settings([recipe], order, fallback)
    notes += data.check_rows(recipe.vocabulary) if recipe.needs == "vectors" else []
    if tokens := data.tokens and data.tokens.for_build(recipe.vocabulary):
        recipe = replace(recipe, tokenizer_sha256=tokens.sha256)
        notes += tokens.warnings
    inputs = Inputs(own, data=data(recipe, threads=threads))
    with ThreadPoolExecutor(1) as pool:
        if recipe.needs == "corpus" and threads != 1:
            # The digest takes as long as an address table, and is not needed until the end.
            pool.submit(getattr, inputs.counts, "sha256")
        rows = compute_rows(recipe, inputs, threads)
    if digest := inputs.data_sha256:
        rows = replace(rows, recipe=recipe.with_data(digest))
    for note in filter(None, [*notes, quick_warning(rows)]):
        warnings.warn(note, CodebookWarning, stacklevel=2)
    return Codebook(**vars(rows), tokens=tokens)


def construct_recipe(
    recipe: Recipe, ordinates: Mapping[int, str] | None = None, threads: int | None = None
) -> Codebook:
    """Build a recipe that needs no data. `ordinates` are read only if it uses the user's own."""
    return Codebook(**vars(compute_rows(recipe, Inputs(ordinates), threads)))
