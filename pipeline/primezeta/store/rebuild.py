"""Compute a table again from its recipe, to catch files that are consistent but false."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from primezeta._util.terminal import progress_if_long
from primezeta.errors import InputError, VerificationError
from primezeta.inputs.weights.matrix import Matrix
from primezeta.store.codebook import Codebook
from primezeta.store.contents import Contents
from primezeta.store.decoding import decode_texts
from primezeta.store.layout import MANIFEST, ORDINATES, PARQUET
from primezeta.store.uor_r4 import is_rebuildable
from primezeta.tables.recipe import DIGEST_FIELDS, Recipe
from primezeta.tables.rows import (
    PER_TOKEN_VALUES,
    Inputs,
    Rows,
    channels_of,
    compute_rows,
    stage_digest,
)
from primezeta.tables.sources.zeta.channels import Channels
from primezeta.text.pair_counts import PairCounts

DataReader: TypeAlias = Callable[[Recipe, tuple[str, str] | None], PairCounts | Matrix | None]
"""Reads a recipe's data, given the name and commit of its tokenizer if that is on Hugging Face."""


def check_rebuild(book: Codebook, contents: Contents | None, data: DataReader | None) -> None:
    """Raise `VerificationError` unless the recipe gives `book`, and the files in `contents`."""
    from primezeta.store.parquet import differing_column

    if not is_rebuildable(book.recipe):
        raise InputError(
            f"{book.source} does not hold its whole recipe, so it cannot be rebuilt: "
            "rebuild the folder that it was exported from"
        )
    order = _rebuilt(book, _inputs(book, contents, data)).order
    if contents is None:
        return
    shown = contents.location / PARQUET
    channels = channels_of(book.recipe, book.ordinates, order) if book.recipe.has_phases else None
    primes = channels.primes if channels else None
    if column := differing_column(contents.files[PARQUET], book, primes, shown):
        raise VerificationError(f"the column {column!r} of {shown} is not what its recipe gives")
    decode_texts(contents)
    if channels:
        _check_stages(channels, contents)


def _inputs(book: Codebook, contents: Contents | None, data: DataReader | None) -> Inputs:
    recipe, record = book.recipe, contents.manifest.tokenizer if contents else None
    on_hub = (record.name, record.commit) if record and record.name and record.commit else None
    inputs = Inputs(book.ordinates, data=data(recipe, on_hub) if data else None)
    if recipe.needs and (given := inputs.data_sha256) != recipe.data_sha256:
        wanted = f"the {recipe.needs} with {DIGEST_FIELDS[recipe.needs]} {recipe.data_sha256}"
        if given is None:
            raise InputError(f"to rebuild {book.source}, give {wanted} (--{recipe.needs})")
        raise InputError(
            f"this is other data, so it says nothing about the table: {book.source} was made from "
            f"{wanted}, not {given}"
        )
    return inputs


def _rebuilt(book: Codebook, inputs: Inputs) -> Rows:
    recipe, rebuilt = book.recipe, compute_rows(book.recipe, inputs)
    differing = np.flatnonzero((rebuilt.roots != book.roots).any(axis=1))
    if len(differing):
        token = differing[0]
        block = np.flatnonzero(rebuilt.roots[token] != book.roots[token])[0]
        raise VerificationError(
            f"{book.source} is not the table that its recipe gives ({recipe}): a rebuild differs "
            f"in {len(differing):,} of {recipe.vocabulary:,} rows, first at token {token}, "
            f"block {block}"
        )
    for number, ordinate in book.ordinates.items():
        if ordinate != rebuilt.ordinates[number]:
            raise VerificationError(
                f"{book.source}: {ORDINATES} has {ordinate} for zero {number}, "
                f"but a rebuild gives {rebuilt.ordinates[number]}"
            )
    return rebuilt


def _check_stages(channels: Channels, contents: Contents) -> None:
    for stage in PER_TOKEN_VALUES:
        declared = getattr(contents.manifest, f"{stage}_sha256")
        watch = partial(progress_if_long, description=f"Rebuilding the {stage}", least=512)
        if declared and declared != (rebuilt := stage_digest(channels, stage, watch)):
            raise VerificationError(
                f"{contents.location / MANIFEST} declares {stage}_sha256 {declared}, "
                f"but a rebuild gives {rebuilt}"
            )
