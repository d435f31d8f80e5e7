"""Censuses and comparisons as plain text for a terminal. Each function yields lines."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from primezeta.census.comparison import Comparison
from primezeta.census.corpus import CorpusCensus
from primezeta.census.embedding import EmbeddingCensus
from primezeta.census.model import Census
from primezeta.census.report import findings
from primezeta.census.report.findings import counted, token_name
from primezeta.census.report.movement import movement_lines
from primezeta.tables.recipe import Recipe

Line: TypeAlias = Sequence[str | int | None]

_PROSE_WIDTH = 88
# Gaussian rows have a cosine of about 0.63 with their nearest roots, and a table of roots 1.
_COSINE_OF_A_TABLE = 0.7
_COUNTS = {
    "distinct_vectors": "distinct rows",
    "alias_groups": "alias groups",
    "tie_mass": "tie mass",
    "zero_rows": "zero rows",
    "occupied_cells": "occupied cells",
    "min_cell": "fewest tokens in a cell",
    "max_cell": "most tokens in a cell",
    "cell_collision_pairs": "collision pairs",
}


def census_lines(census: Census, recipe: Recipe | None) -> Iterator[str]:
    if recipe:
        yield str(recipe)
    yield f"table_sha256 {census.table_sha256}"
    yield from _prose(findings.distinctness(census), findings.separation(census, recipe))
    if census.coverage:
        yield from _prose(f"{census.coverage}.")
    yield from _counts(census)
    yield from _prose(*findings.fallbacks(census))
    if passes := census.passes:
        placed = passes.placement
        yield from _table(
            ("Stages", "tokens changed", "blocks changed", "distinct rows", "collision pairs"),
            ("placement", "", "", placed.distinct_vectors, placed.cell_collision_pairs),
            ("quota pass", *passes.quota.model_dump().values()),
            ("uniqueness pass", *passes.uniqueness.model_dump().values()),
        )
    if found := census.nearest_neighbours:
        near = f"rows within {counted(found.near_duplicate_distance, 'block')}"
        yield from _table(
            ("Nearest neighbour", "least distance", "median", near),
            ("this table", found.table.minimum, found.table.median, found.table.near_duplicates),
            ("random", found.random.minimum, found.random.median, found.random.near_duplicates),
        )
        yield from (f"  ({findings.method(found.rows, census.vocabulary)})", "", "Closest pairs")
        for pair in found.closest_pairs:
            names = f"{token_name(pair.token)} and {token_name(pair.neighbour)}"
            yield f"  {counted(pair.distance, 'block')} apart: {names}"
    if census.largest_alias_groups:
        yield from ("", "Largest alias groups")
    for group in census.largest_alias_groups:
        more = ", …" if group.size > len(group.tokens) else ""
        yield f"  {group.size:,} tokens: {', '.join(map(token_name, group.tokens))}{more}"


def embedding_lines(census: EmbeddingCensus) -> Iterator[str]:
    """Roots are mentioned only if the embedding is, or seems to have been, a table of them."""
    yield f"{census.tensor}, {census.dtype}, {census.vocabulary} tokens × width {census.width}"
    yield from _counts(census)
    yield from _prose(findings.cosines(census.nearest_cosines))
    if (snapped := census.snapped) and snapped.rows_on_roots == census.vocabulary:
        yield from _prose(f"Every row is exactly a row of roots times {snapped.scale:.6g}.")
        yield from census_lines(snapped.census, None)
    near = census.unshifted
    if snapped and near and near.movement.mean_cosine_without_shift >= _COSINE_OF_A_TABLE:
        yield from _prose(
            f"It seems to have started as a table of roots, and {snapped.rows_on_roots:,} of its "
            "rows are still roots. This start is inferred; `primezeta diff` takes the real one."
        )
        yield f"  table_sha256: {near.table_sha256}"
        yield from movement_lines(near.movement)


def corpus_lines(corpus: CorpusCensus) -> Iterator[str]:
    yield from _table(
        ("Corpus", "", "of targets"),
        ("documents", corpus.documents, ""),
        ("skipped as empty or null", corpus.skipped or None, ""),
        ("tokens", corpus.tokens, ""),
        ("targets", corpus.targets, ""),
        ("alias ceiling", corpus.alias_ceiling, f"{corpus.alias_ceiling / corpus.targets:.2%}"),
        ("tied rows", corpus.tied_rows, f"{corpus.tied_rows / corpus.targets:.2%}"),
    )
    shares = [
        (f"K = {at.k}", f"{at.share:.2%}", f"{at.shuffled:.2%}", f"{at.chance:.2%}")
        for at in corpus.admission
    ]
    chance = f"chance ({corpus.occupied_cells} cells)"
    yield from _table(("Admission", "corpus", "shuffled", chance), *shares)


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    arms, differences = comparison.arms, comparison.differences
    for number, arm in enumerate(arms, start=1):
        yield from (f"{number}: {arm.recipe}", f"   table_sha256 {arm.table_sha256}")
    yield from _table(
        ("Table", *range(1, len(arms) + 1)),
        *((name, *(getattr(arm, key, None) for arm in arms)) for key, name in _COUNTS.items()),
        ("median blocks to the nearest row", *(arm.median_nearest_neighbour for arm in arms)),
        ("the same for random rows", *(arm.random_median_nearest_neighbour for arm in arms)),
    )
    tokens, blocks = arms[0].recipe.vocabulary, arms[0].recipe.vocabulary * arms[0].recipe.blocks
    cells = tokens if any(pair.cells is not None for pair in differences) else None
    counts = [
        (f"{d.first + 1} and {d.second + 1}", d.tokens, d.cells, d.blocks, d.coordinates, d.l1)
        for d in differences
    ]
    headings = ("Differences", "tokens", "cells", "blocks", "coordinates", "L1")
    yield from _table(headings, *counts, ("out of", tokens, cells, blocks, 8 * blocks, None))
    if not any(pair.tokens for pair in differences):
        yield from _prose("The tables are identical.")


def _counts(census: Census | EmbeddingCensus) -> Iterator[str]:
    counts = ((name, getattr(census, key, None)) for key, name in _COUNTS.items())
    return _table(("Counts", ""), *counts)


def _prose(*sentences: str) -> Iterable[str]:
    lines = [textwrap.wrap(each, _PROSE_WIDTH, break_on_hyphens=False) for each in sentences]
    return ["", *(line for wrapped in lines for line in wrapped)] if lines else []


def _table(headings: Line, *rows: Line) -> Iterator[str]:
    """Names on the left and figures on the right. A row or column with no figure is left out."""
    kept = [(f"  {name}", *rest) for name, *rest in rows if set(rest) - {None, ""}]
    columns = [
        [f"{item:,}" if isinstance(item, int) else item or "" for item in column]
        for column in zip(headings, *kept, strict=True)
        if set(column[1:]) - {None}
    ]
    widths = [max(map(len, column)) for column in columns]
    if columns:
        yield ""
    for first, *rest in zip(*columns, strict=True):
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
