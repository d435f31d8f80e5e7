"""Censuses and comparisons as plain text for a terminal. Each function yields lines."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from primezeta.census.comparison import Comparison
from primezeta.census.corpus import CorpusCensus
from primezeta.census.model import Census, Passes
from primezeta.census.report import findings
from primezeta.census.report.findings import counted, token_name
from primezeta.census.report.movement import movement_lines
from primezeta.tables.recipe import Recipe

if TYPE_CHECKING:
    from primezeta.census.embedding import EmbeddingCensus

_PROSE_WIDTH = 88


def census_lines(census: Census, recipe: Recipe | None) -> Iterator[str]:
    if recipe:
        yield str(recipe)
    yield f"table_sha256 {census.table_sha256}"
    yield from _prose(
        findings.distinctness(census),
        findings.separation(census, recipe),
        *findings.fallbacks(census),
    )
    yield from _figure_lines(census, "Counts")


def _figure_lines(census: Census, heading: str) -> Iterator[str]:
    yield from _table(
        [
            (heading, ""),
            ("distinct rows", census.distinct_vectors),
            ("alias groups", census.alias_groups),
            ("tie mass", census.tie_mass),
            ("occupied cells", census.occupied_cells),
            ("fewest tokens in a cell", census.min_cell),
            ("most tokens in a cell", census.max_cell),
            ("collision pairs", census.cell_collision_pairs),
        ]
    )
    if census.passes:
        yield from _passes_lines(census.passes)
    yield from _neighbour_lines(census)
    if census.largest_alias_groups:
        yield from ("", "Largest alias groups")
    for group in census.largest_alias_groups:
        more = ", …" if group.size > len(group.tokens) else ""
        yield f"  {group.size:,} tokens: {', '.join(map(token_name, group.tokens))}{more}"


def _passes_lines(passes: Passes) -> Iterator[str]:
    placed = passes.placement
    yield from _table(
        [
            ("Stages", "tokens changed", "blocks changed", "distinct rows", "collision pairs"),
            ("placement", "", "", placed.distinct_vectors, placed.cell_collision_pairs),
            *(
                (
                    name,
                    p.tokens_changed,
                    p.blocks_changed,
                    p.distinct_vectors,
                    p.cell_collision_pairs,
                )
                for name, p in (
                    ("quota pass", passes.quota),
                    ("uniqueness pass", passes.uniqueness),
                )
            ),
        ]
    )


def _neighbour_lines(census: Census) -> Iterator[str]:
    found = census.nearest_neighbours
    near = f"within {counted(found.near_duplicate_distance, 'block')}"
    yield from _table(
        [
            ("Nearest neighbour", "least distance", "median", f"rows {near}"),
            *(
                (name, distances.minimum, distances.median, distances.near_duplicates)
                for name, distances in (("this table", found.table), ("random rows", found.random))
            ),
        ]
    )
    yield f"  ({findings.method(census)})"
    yield from ("", "Closest pairs found")
    for pair in found.closest_pairs:
        names = f"{token_name(pair.token)} and {token_name(pair.neighbour)}"
        yield f"  {counted(pair.distance, 'block')} apart: {names}"


def embedding_lines(census: "EmbeddingCensus") -> Iterator[str]:
    cosines, snapped = census.nearest_cosines, census.snapped
    yield f"{census.tensor}, {census.dtype}, {census.vocabulary} tokens × width {census.width}"
    yield from _table(
        [
            ("The stored values", ""),
            ("distinct rows", census.distinct_vectors),
            ("alias groups", census.alias_groups),
            ("tie mass", census.tie_mass),
            ("zero rows", census.zero_rows),
            (f"cosine to the nearest row, median of {cosines.rows}", f"{cosines.median:.3f}"),
            ("the same for Gaussian rows", f"{cosines.gaussian_median:.3f}"),
        ]
    )
    if snapped is None:
        yield from _prose("The width is not 2 to 2,048 blocks of 8, so there are no cells.")
    elif snapped.scale and snapped.rows_on_roots == census.vocabulary:
        yield from _prose(f"Every row is exactly a row of roots times {snapped.scale:.6g}.")
        yield from census_lines(snapped.census, None)
    else:
        yield from _prose(
            f"{snapped.rows_on_roots:,} of {census.vocabulary:,} rows are exactly roots at one "
            f"scale. The mean cosine between a row and its nearest roots is "
            f"{snapped.mean_cosine:.3f}; a table gives 1, and Gaussian rows about 0.63.",
        )
        if census.unshifted:
            yield from _prose(
                "A shift that all rows share can hide a table. Taking as the start the one that "
                "is nearest without such a shift:"
            )
            yield f"  table_sha256: {census.unshifted.table_sha256}"
            yield from movement_lines(census.unshifted.movement)
        yield from _prose(
            "What follows describes the nearest roots, shift included, not the stored values."
        )
        yield f"Their table_sha256 is {snapped.census.table_sha256}"
        yield from _figure_lines(snapped.census, "The nearest roots")


def corpus_lines(corpus: CorpusCensus) -> Iterator[str]:
    yield from _table(
        [
            ("Corpus", "", "of targets"),
            ("documents", corpus.documents, ""),
            *([("skipped as empty or null", corpus.skipped, "")] if corpus.skipped else []),
            ("tokens", corpus.tokens, ""),
            ("targets", corpus.targets, ""),
            ("alias ceiling", corpus.alias_ceiling, f"{corpus.alias_ceiling / corpus.targets:.2%}"),
            ("tied rows", corpus.tied_rows, f"{corpus.tied_rows / corpus.targets:.2%}"),
        ]
    )
    yield from _table(
        [
            ("Admission", "corpus", "shuffled", f"chance ({corpus.occupied_cells} cells)"),
            *(
                (f"K = {at.k}", f"{at.share:.2%}", f"{at.shuffled:.2%}", f"{at.chance:.2%}")
                for at in corpus.admission
            ),
        ]
    )


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    arms = list(enumerate(comparison.arms, start=1))
    for number, arm in arms:
        yield f"{number}: {arm.recipe}"
        yield f"   table_sha256 {arm.table_sha256}"
    yield from _table(
        [
            ("Table", "distinct rows", "tie mass", "tokens a cell", "collision pairs", "neighbour"),
            *(
                (
                    str(number),
                    arm.distinct_vectors,
                    arm.tie_mass,
                    findings.span(arm.min_cell, arm.max_cell),
                    arm.cell_collision_pairs,
                    arm.median_nearest_neighbour,
                )
                for number, arm in arms
            ),
        ]
    )
    first = comparison.arms[0]
    yield (
        "  (neighbour: the median distance to the nearest row; random rows give "
        f"{first.random_median_nearest_neighbour})"
    )
    tokens, blocks = first.recipe.vocabulary, first.recipe.vocabulary * first.recipe.blocks
    yield from _table(
        [
            ("Differences", "tokens", "cells", "blocks", "coordinates", "L1"),
            *(
                (
                    f"{d.first + 1} and {d.second + 1}",
                    d.tokens,
                    d.cells,
                    d.blocks,
                    d.coordinates,
                    d.l1,
                )
                for d in comparison.differences
            ),
            ("out of", tokens, tokens, blocks, 8 * blocks, ""),
        ]
    )
    if not any(difference.tokens for difference in comparison.differences):
        yield from _prose("The tables are identical.")


def _prose(*sentences: str) -> Iterator[str]:
    yield ""
    for sentence in sentences:
        yield from textwrap.wrap(sentence, _PROSE_WIDTH, break_on_hyphens=False)


def _table(rows: Sequence[Sequence[str | int]]) -> Iterator[str]:
    """A heading row, then indented rows; every column but the first is set to the right."""
    cells = [[item if isinstance(item, str) else f"{item:,}" for item in row] for row in rows]
    for row in cells[1:]:
        row[0] = f"  {row[0]}"
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield ""
    for first, *rest in cells:
        yield "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
