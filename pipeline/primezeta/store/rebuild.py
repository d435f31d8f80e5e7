"""Compute a table again from its recipe, to catch files that are consistent but false."""

import numpy as np
from numpy.typing import NDArray

from primezeta.assign.roots import Int32Digest
from primezeta.construction import construct_recipe
from primezeta.errors import InputError, VerificationError
from primezeta.numerics.logarithm import correctly_rounded_ln
from primezeta.sources.zeta.channels import Channels
from primezeta.sources.zeta.phases import phases_q29
from primezeta.sources.zeta.primes import token_positions, token_primes
from primezeta.sources.zeta.spinors import spinors_q30
from primezeta.store.codebook import Codebook
from primezeta.store.contents import Contents
from primezeta.store.decoding import decode_texts
from primezeta.store.layout import MANIFEST, ORDINATES, PARQUET, PIECE_VALUES
from primezeta.store.parquet import differing_column
from primezeta.store.uor_r4 import is_rebuildable
from primezeta.terminal import progress_if_long


def check_rebuild(book: Codebook, contents: Contents | None) -> None:
    """Raise `VerificationError` unless the recipe gives `book`, and the files in `contents`."""
    _check_table(book)
    if contents is None:
        return
    shown = contents.location / PARQUET
    primes = token_primes(book.recipe) if book.recipe.has_phases else None
    if column := differing_column(contents.files[PARQUET], book, primes, shown):
        raise VerificationError(f"the column {column!r} of {shown} is not what its recipe gives")
    decode_texts(contents)
    if primes is not None:
        _check_stages(book, primes, contents)


def _check_table(book: Codebook) -> None:
    recipe = book.recipe
    if not is_rebuildable(recipe):
        raise InputError(
            f"{book.source} does not hold its whole recipe, so it cannot be rebuilt: "
            "rebuild the folder that it was exported from"
        )
    rebuilt = construct_recipe(recipe, book.ordinates if recipe.ordinates_sha256 else None)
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


def _check_stages(book: Codebook, primes: NDArray[np.int32], contents: Contents) -> None:
    """Digest the phases and spinors a range of tokens at a time: whole, they dwarf the table."""
    recipe, logs = book.recipe, correctly_rounded_ln(primes)
    channels = Channels.of(recipe, book.ordinates, token_positions(recipe), primes, logs)
    phases, spinors = Int32Digest(), Int32Digest()
    step = PIECE_VALUES // recipe.width
    for start in progress_if_long(range(0, recipe.vocabulary, step), "Rebuilding the stages"):
        some = channels.tokens(slice(start, start + step))
        phases.update(phases_q29(some.logs, some.frequencies))
        spinors.update(spinors_q30(some))
    digests = {
        "phases_sha256": (contents.manifest.phases_sha256, phases.hexdigest()),
        "spinors_sha256": (contents.manifest.spinors_sha256, spinors.hexdigest()),
    }
    for name, (declared, rebuilt) in digests.items():
        if declared not in (None, rebuilt):
            raise VerificationError(
                f"{contents.location / MANIFEST} declares {name} {declared}, "
                f"but a rebuild gives {rebuilt}"
            )
