"""From a recipe to its rows: the one place that runs an arm's source."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta.arms import Drawn
from primezeta.assign.roots import Int32Digest, Roots, Table, digest_of, table_from_roots
from primezeta.assign.sequence import Assignment, assign_rows
from primezeta.errors import InputError
from primezeta.numerics.threads import for_row_ranges, row_chunks
from primezeta.recipe import Recipe
from primezeta.sources.zeta.channels import Channels
from primezeta.sources.zeta.ordinates import zeta_ordinates
from primezeta.sources.zeta.phases import phases_q29
from primezeta.sources.zeta.spinors import spinors_q30
from primezeta.sources.zeta.vectors import ZetaVectors

PER_TOKEN_VALUES: dict[str, Callable[[Channels], NDArray[np.int32]]] = {
    "phases": lambda some: phases_q29(some.logs, some.frequencies, threads=1),
    "spinors": lambda some: spinors_q30(some, threads=1),
}
"""The stages whose digests a manifest records."""

_CHUNK_BLOCKS = 1 << 15


@dataclass(frozen=True, eq=False)
class Rows:
    """A finished table. Its arrays are read-only, so the digest stays true."""

    recipe: Recipe
    roots: Roots = field(repr=False)
    """Root numbers, uint8 [V, B]."""
    table: Table = field(repr=False)
    """Values −2, 0 and 2, int8 [V, 8B]."""
    ordinates: Mapping[int, str] = field(default_factory=dict, repr=False)
    """The ordinates used, to 9 decimals, by zero number."""
    assignment: Assignment | None = field(default=None, repr=False, kw_only=True)
    """What the passes changed; None if the arm has none, or the table was loaded."""

    def __post_init__(self) -> None:
        self.roots.flags.writeable = False
        self.table.flags.writeable = False

    @cached_property
    def digest(self) -> str:
        """`table_sha256`, the table's identity."""
        return digest_of(self.table)


def compute_rows(
    recipe: Recipe, own_ordinates: Mapping[int, str] | None = None, threads: int | None = None
) -> Rows:
    arm, ordinates = recipe.parsed_arm, recipe_ordinates(recipe, own_ordinates)
    if isinstance(source := arm.definition.source, Drawn):
        roots = source.draw(recipe.vocabulary, recipe.blocks, arm.seed)
        return rows_from(
            recipe, roots[token_positions(recipe)] if recipe.reserve else roots, threads
        )
    assignment = assign_rows(
        ZetaVectors(channels_of(recipe, ordinates)), token_order(recipe), threads
    )
    return rows_from(recipe, assignment.roots, threads, ordinates=ordinates, assignment=assignment)


def rows_from(recipe: Recipe, roots: Roots, threads: int | None, **details: Any) -> Rows:
    """Expand finished roots to a table. `details` are the other fields of `Rows`."""
    table = np.empty((recipe.vocabulary, recipe.width), np.int8)
    for_row_ranges(
        lambda rows: table_from_roots(roots[rows], table[rows]), len(roots), recipe.blocks, threads
    )
    return Rows(recipe, roots, table, **details)


def token_order(recipe: Recipe) -> NDArray[np.int32]:
    """The id at each position of the construction: reserved ids first, then the rest ascending."""
    reserved = np.array(recipe.reserve, np.int32)
    return np.concatenate([reserved, np.delete(np.arange(recipe.vocabulary, dtype="i4"), reserved)])


def token_positions(recipe: Recipe) -> NDArray[np.int32]:
    """The position of each id: the inverse of `token_order`."""
    positions = np.empty(recipe.vocabulary, np.int32)
    positions[token_order(recipe)] = np.arange(recipe.vocabulary, dtype=np.int32)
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


def channels_of(recipe: Recipe, ordinates: Mapping[int, str]) -> Channels:
    """Every token's prime and every channel's frequency."""
    variation, positions = recipe.parsed_arm.variation, token_positions(recipe)
    primes = variation.primes(recipe.vocabulary)[positions]
    return Channels.of(variation, ordinates.values(), positions, primes)


def stage_digest(
    channels: Channels, stage: str, watch: Callable[[list[slice]], Iterable[slice]] = iter
) -> str:
    """The digest of all phases or spinors, a few tokens at a time: whole, they dwarf the table."""
    digest = Int32Digest()
    for tokens in watch(row_chunks(len(channels.logs), channels.blocks, _CHUNK_BLOCKS)):
        digest.update(PER_TOKEN_VALUES[stage](channels.tokens(tokens)))
    return digest.hexdigest()
