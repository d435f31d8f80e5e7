"""From a recipe to its rows: the one place that runs an arm's source."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks
from primezeta._util.terminal import progress
from primezeta._util.threads import for_row_ranges
from primezeta.errors import InputError
from primezeta.tables.arms import Addressed, Drawn, Finished, Phases, Spread
from primezeta.tables.assign.passes import Ints
from primezeta.tables.assign.roots import (
    Int32Digest,
    Roots,
    Table,
    cells_of,
    digest_of,
    table_from_roots,
)
from primezeta.tables.assign.sequence import Assignment, assign_rows
from primezeta.tables.coverage import Coverage
from primezeta.tables.inputs import Inputs
from primezeta.tables.numerics.generators import permutation
from primezeta.tables.recipe import Recipe
from primezeta.tables.sources.address import address_rows
from primezeta.tables.sources.context import context_vectors
from primezeta.tables.sources.given import given_vectors
from primezeta.tables.sources.ordering import like_order
from primezeta.tables.sources.spread import spread
from primezeta.tables.sources.token_vectors import TokenVectors
from primezeta.tables.sources.zeta.channels import Channels
from primezeta.tables.sources.zeta.ordinates import zeta_ordinates
from primezeta.tables.sources.zeta.phases import phases_q29
from primezeta.tables.sources.zeta.spinors import spinors_q30
from primezeta.tables.sources.zeta.vectors import ZetaVectors

PER_TOKEN_VALUES: dict[str, Callable[[Channels], Ints]] = {
    "phases": lambda some: phases_q29(some.logs, some.frequencies, threads=1),
    "spinors": lambda some: spinors_q30(some, threads=1),
}
"""The stages whose digests a manifest records."""

_CHUNK_BLOCKS = 1 << 15
_DEALING_SEED = 0x3C6EF372FE94F82B


@dataclass(frozen=True, eq=False)
class Rows:
    """A finished table. Its arrays are read-only, so the digest stays true."""

    recipe: Recipe
    roots: Roots | None = field(repr=False)
    """Root numbers, uint8 [V, B]; None for an arm without roots."""
    table: Table = field(repr=False)
    """int8 [V, 8B]. If the arm has roots, every value is −2, 0 or 2."""
    ordinates: Mapping[int, str] = field(default_factory=dict, repr=False)
    """The ordinates used, to 9 decimals, by zero number."""
    # How the rows came about, where the arm has such a step. A loaded table has none of these.
    _: KW_ONLY
    order: Ints | None = field(default=None, repr=False)
    """The ids, in the order in which they got their primes."""
    assignment: Assignment | None = field(default=None, repr=False)
    ways: NDArray[np.uint8] | None = field(default=None, repr=False)
    """How each token came by its cell, in an address arm."""
    coverage: Coverage | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.table.flags.writeable = False
        if self.roots is not None:
            self.roots.flags.writeable = False

    @property
    def compact(self) -> Roots | Table:
        """The smallest array that holds the table: its roots if it has them, or else its values."""
        return self.table if self.roots is None else self.roots

    @cached_property
    def digest(self) -> str:
        """`table_sha256`, the table's identity."""
        return digest_of(self.table)

    @cached_property
    def scale(self) -> float:
        """The multiplier that gives the rows a root-mean-square length of 1, on every machine."""
        # All rows of roots are equally long. A row's sum of squares is at most 2^28.
        rows = self.table if self.roots is None else self.table[:1]
        squares = np.einsum("ij,ij->i", rows, rows, dtype=np.int32).sum(dtype=np.int64)
        return 1 / math.sqrt(int(squares) / len(rows))


def compute_rows(recipe: Recipe, inputs: Inputs | None = None, threads: int | None = None) -> Rows:
    inputs, arm = inputs or Inputs(), recipe.parsed_arm
    if isinstance(source := arm.definition.source, Finished):
        table, coverage = source.make(recipe.vocabulary, recipe.blocks, arm.seed, inputs, threads)
        if arm.is_control:
            table, coverage = table[_dealt(recipe)], None
        return Rows(recipe, None, table, coverage=coverage)
    ordinates = recipe_ordinates(recipe, inputs.ordinates)
    roots, steps = _compute_roots(recipe, inputs, ordinates, threads)
    return rows_from(recipe, roots, threads, ordinates=ordinates, **steps)


def _compute_roots(
    recipe: Recipe, inputs: Inputs, ordinates: Mapping[int, str], threads: int | None
) -> tuple[Roots, dict[str, Any]]:
    arm, vocabulary, blocks = recipe.parsed_arm, recipe.vocabulary, recipe.blocks
    shuffled = arm.definition.seeded
    match arm.definition.source:
        case Drawn(draw):
            roots = draw(vocabulary, blocks, arm.seed)
            if recipe.reserve or recipe.takes:
                roots = roots[positions_in(token_order(recipe, inputs, threads))]
            return roots, {}
        case Phases():
            order = token_order(recipe, inputs, threads)
            vectors = ZetaVectors(channels_of(recipe, ordinates, order))
            assignment = assign_rows(vectors, order, threads)
            return assignment.roots, {"order": order, "assignment": assignment}
        case Spread():
            turns = np.arange(vocabulary, dtype=np.int32)
            if "corpus" in recipe.takes:
                turns = inputs.needed_counts().frequency_order(vocabulary)
            spread_out = spread(token_vectors(recipe, inputs, threads), blocks)
            assignment = assign_rows(spread_out, _reserved_first(recipe, turns), threads)
            if shuffled:
                assignment = assignment.reordered(_dealt(recipe))
            return assignment.roots, {"assignment": assignment}
        case Addressed():
            assert recipe.fallback_recipe
            cells = cells_of(_compute_roots(recipe.fallback_recipe, inputs, ordinates, threads)[0])
            stand_ins = permutation(vocabulary, arm.seed) if shuffled else np.arange(vocabulary)
            roots, ways = address_rows(inputs.needed_counts(), cells, blocks, stand_ins)
            return roots, {"ways": ways}
    raise InputError(f"{arm} has no roots")


def _dealt(recipe: Recipe) -> Ints:
    """Whose row each token takes in a control: the next one's in a shuffled ring, never its own."""
    ring = permutation(recipe.vocabulary, recipe.parsed_arm.seed ^ _DEALING_SEED)
    return np.roll(ring, -1)[positions_in(ring)]


def token_vectors(recipe: Recipe, inputs: Inputs, threads: int | None = None) -> TokenVectors:
    """The vectors that `context`, `vectors` or an `order` makes of its data."""
    if inputs.vectors is not None:
        return inputs.vectors
    if "vectors" in recipe.takes and inputs.matrix:
        return given_vectors(inputs.matrix, recipe.vocabulary, recipe.blocks, threads)
    return context_vectors(inputs.needed_counts(), recipe.vocabulary, recipe.blocks, threads)


def rows_from(recipe: Recipe, roots: Roots, threads: int | None, **details: Any) -> Rows:
    """Expand finished roots to a table. `details` are the other fields of `Rows`."""
    table = np.empty((recipe.vocabulary, recipe.width), np.int8)

    def expand(rows: slice) -> None:
        table_from_roots(roots[rows], table[rows])

    for_row_ranges(expand, recipe.vocabulary, recipe.blocks, threads)
    return Rows(recipe, roots, table, **details)


def token_order(recipe: Recipe, inputs: Inputs | None = None, threads: int | None = None) -> Ints:
    """The id at each position of the construction."""
    if recipe.order == "id":
        return _reserved_first(recipe, np.arange(recipe.vocabulary, dtype=np.int32))
    return _reserved_first(recipe, like_order(token_vectors(recipe, inputs or Inputs(), threads)))


def _reserved_first(recipe: Recipe, ids: Ints) -> Ints:
    if not recipe.reserve:
        return ids
    reserved = np.array(recipe.reserve, np.int32)
    return np.concatenate([reserved, ids[~np.isin(ids, reserved)]])


def positions_in(order: Ints) -> Ints:
    """Where each id stands: the inverse permutation."""
    positions = np.empty(len(order), np.int32)
    positions[order] = np.arange(len(order), dtype=np.int32)
    return positions


def recipe_ordinates(recipe: Recipe, own: Mapping[int, str] | None = None) -> dict[int, str]:
    """The ordinates that `recipe` uses, in channel order. `own` holds the user's."""
    numbers = recipe.zero_numbers
    if recipe.ordinates_sha256 is None:
        return zeta_ordinates(numbers)
    if own is None:
        raise InputError("this recipe uses the user's own ordinates, and none were given")
    if missing := [number for number in numbers if number not in own]:
        raise InputError(
            f"{recipe.arm} needs zeros {numbers[0]} to {numbers[-1]} in steps of {numbers.step}, "
            f"but the ordinates given (numbers {min(own)} to {max(own)}) lack zero {missing[0]}"
        )
    return {number: own[number] for number in numbers}


def channels_of(
    recipe: Recipe, ordinates: Mapping[int, str], order: Ints | None = None
) -> Channels:
    """Every token's prime and every channel's frequency."""
    variation = recipe.parsed_arm.variation
    positions = positions_in(token_order(recipe) if order is None else order)
    primes = variation.primes(recipe.vocabulary)[positions]
    return Channels.of(variation, ordinates.values(), positions, primes)


def stage_digest(channels: Channels, stage: str) -> str:
    """The digest of all phases or spinors, a few tokens at a time: whole, they dwarf the table."""
    digest, chunks = Int32Digest(), row_chunks(len(channels.logs), channels.blocks, _CHUNK_BLOCKS)
    # A build runs the stages side by side, and a terminal has room for one bar.
    shown = threading.current_thread() is threading.main_thread()
    for tokens in progress(chunks, f"Hashing the {stage}") if shown else chunks:
        digest.update(PER_TOKEN_VALUES[stage](channels.tokens(tokens)))
    return digest.hexdigest()
