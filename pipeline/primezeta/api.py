"""`primezeta.construct` and `primezeta.load`."""

import os
import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from primezeta._util.terminal import say
from primezeta.errors import CodebookWarning, InputError
from primezeta.inputs.corpus.reader import Corpus
from primezeta.inputs.tokenizer.model_files import TokenizerSource
from primezeta.store.codebook import Codebook
from primezeta.store.loader import check_tokenizer, load_with_contents
from primezeta.store.uor_r4 import recorded_tokenizer
from primezeta.tables.data import Data
from primezeta.tables.recipe import whole_number
from primezeta.tables.rows import compute_rows


def construct(
    vocabulary: int | None = None,
    blocks: int | None = None,
    arm: str | None = None,
    *,
    width: int | None = None,
    first_zero: int = 1,
    zero_stride: int | Literal["auto"] = 1,
    reserve: Iterable[int | str] = (),
    ordinates: str | Path | None = None,
    corpus: Corpus | None = None,
    text_field: str | None = None,
    vectors: Any = None,
    vectors_key: str | None = None,
    order: str = "id",
    fallback: str | None = None,
    tokenizer: TokenizerSource | None = None,
    revision: str | None = None,
    threads: int | None = None,
) -> Codebook:
    """The table that `primezeta build` writes for these settings, made in memory.

    Args:
        vocabulary, blocks, width: The table has `vocabulary` rows of `width`, or 8·`blocks`,
            values. By default it has the shape of the tokenizer's model, or of the vectors.
        arm: The kind of table, such as `context` or `random_injective:3`. By default it is
            `spectral` if a corpus or vectors are given, and `prime_zeta` if not.
        first_zero, zero_stride: Channel `k` uses zeta zero `first_zero + zero_stride·k`.
            A stride of "auto" is the one that cures near-duplicate rows, or 1 if there are none.
        reserve: Ids or texts of the tokens that get the smallest primes, in that order.
        ordinates: A file of ordinates to use in place of the zeta zeros.
        corpus: A file, folder or glob; several of those; or any iterable of sequences of ids.
        text_field: The field of JSON Lines or Parquet that holds a document.
        vectors: A matrix with a row for each token: an array, an `nn.Embedding`, a model of
            transformers, a path or a Hugging Face name. For `spectral`, a model may have any
            tokenizer; without `tokenizer`, the table is for the model's.
        vectors_key: Which tensor of a checkpoint, if several could.
        order: With "context" or "vectors", like tokens take neighbouring rows of the arm.
        fallback: The arm that an address arm falls back on; `prime_zeta` by default.
        tokenizer, revision: Labels the rows with their tokens, and encodes a corpus of text.
            It is a path, a Hugging Face name, or an object of transformers or `tokenizers`.
        threads: All cores by default. The table does not depend on it.

    Example:
        >>> construct(vocabulary=4096, blocks=4).table.shape
        (4096, 32)
    """
    # Imported here, so that `load` starts without the census.
    from primezeta.census.advice import quick_warning
    from primezeta.planning import plan_tables

    if threads is not None and whole_number("threads", threads) < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    data = Data(corpus, text_field, vectors, vectors_key, tokenizer, revision)
    plan = plan_tables(
        data,
        [] if arm is None else [arm],
        vocabulary=vocabulary,
        blocks=blocks,
        width=width,
        first_zero=first_zero,
        zero_stride=zero_stride,
        reserve=reserve,
        ordinates=ordinates,
        order=order,
        fallback=fallback,
    )
    (recipe,) = plan.recipes
    inputs = replace(data.read(recipe, threads), ordinates=plan.ordinates)
    with ThreadPoolExecutor(1) as pool:
        if inputs.counts and threads != 1:
            # The digest takes as long as an address table, and is not needed until the end.
            pool.submit(inputs.digest, "corpus")
        rows = compute_rows(recipe, inputs, threads)
    if inputs.counts:
        rows = replace(rows, recipe=recipe.counted(inputs.counts.sha256))
    for note in filter(None, [*plan.unused, *plan.warnings, quick_warning(rows)]):
        warnings.warn(note, CodebookWarning, stacklevel=2)
    if rows.coverage:
        say(f"{recipe.arm}: {rows.coverage}")
    return Codebook.of(rows, tokens=plan.tokens)


def load(
    path: str | os.PathLike[str],
    expect: str | None = None,
    *,
    rebuild: bool = False,
    pins: str | os.PathLike[str] | None = None,
    corpus: Corpus | None = None,
    text_field: str | None = None,
    vectors: Any = None,
    vectors_key: str | None = None,
    tokenizer: TokenizerSource | None = None,
    revision: str | None = None,
) -> Codebook:
    """Read a codebook and check its format, file hashes, digest, shape and counts.

    Args:
        path: An arm's folder, a release, a uor-r4 table file, or a string `ORG/NAME[@REVISION]`
            for a release on Hugging Face.
        expect: The `table_sha256` that the table must have. For an archive or a uor-r4 file,
            the SHA-256 of that file will also do.
        rebuild: Also compute the table again from its recipe. This imports the compiled kernels.
        pins: A file of pinned digests, which must list the recipe. By default, a `pins.json` two
            folders above `path` is used if it lists the recipe.
        corpus, text_field, vectors, vectors_key: The data for a rebuild, as in `construct`.
        tokenizer, revision: Must be the table's tokenizer. It also encodes a corpus of text.
            Without a tokenizer or vectors, `revision` is that of a codebook on Hugging Face.

    Returns:
        The codebook. Its `checked_against` lists which of a pin, `expect` and a rebuild it passed.

    Raises:
        InputError: A file is missing, damaged or inconsistent, or the data is not the recipe's.
        VerificationError: The table is sound, but is not the one that the arguments ask for.

    Example:
        >>> book = primezeta.load("artifacts/v4096_b4/prime_zeta")
        >>> book.table.shape, book.checked_against
        ((4096, 32), ('pin',))
    """
    data = Data(corpus, text_field, vectors, vectors_key, tokenizer, revision)
    if data.given and not rebuild:
        raise InputError(
            "a corpus or vectors are read only for a rebuild (--rebuild, or rebuild=True)"
        )
    book = load_with_contents(path, expect, rebuild=rebuild, pins=pins, data=data)[0]
    if pins is not None and "pin" not in book.checked_against:
        raise InputError(f"{pins} has no pin for {book.recipe.key}")
    # A table that was built from ids records no tokenizer, and may be rebuilt from their text.
    if tokenizer is not None and (corpus is None or recorded_tokenizer(book.recipe)):
        check_tokenizer(book, tokenizer, revision)
    return book
