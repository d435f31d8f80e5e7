"""A census in words, shared by the report and the terminal."""

from primezeta._util.terminal import printable
from primezeta.census.advice import (
    curing_stride,
    describe_aliases,
    describe_near_duplicates,
    has_near_duplicates,
)
from primezeta.census.model import Census, Token
from primezeta.tables.recipe import Recipe

_LONGEST_TEXT = 40


def token_name(token: Token) -> str:
    """The id, and the text in quotes with invisible characters spelt out."""
    if token.text is None:
        return str(token.id)
    cut = "…" if len(token.text) > _LONGEST_TEXT else ""
    return f"{token.id} “{printable(token.text[:_LONGEST_TEXT])}{cut}”"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(least: int, most: int) -> str:
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def method(census: Census) -> str:
    found = census.nearest_neighbours
    if found.method == "exact":
        return f"exact, for all {found.rows:,} rows"
    return f"a sample of {found.rows:,} rows, each against all {census.vocabulary:,}"


def distinctness(census: Census) -> str:
    if census.tie_mass:
        return f"{describe_aliases(census)}."
    sentence = f"All {census.vocabulary:,} tokens have a row of their own."
    if census.passes is None:
        return sentence
    placed = census.passes.placement.distinct_vectors
    if placed == census.vocabulary:
        return f"{sentence} They already do after placement."
    return (
        f"{sentence} Placement alone gives {placed:,} distinct rows: the passes remove the "
        "collisions."
    )


def separation(census: Census, recipe: Recipe | None) -> str:
    found = census.nearest_neighbours
    if not has_near_duplicates(census, recipe):
        meant = " In a table from data, near rows are intended." if recipe and recipe.needs else ""
        return (
            f"The median row differs from its nearest neighbour in {found.table.median} of "
            f"{census.blocks} blocks; random rows give {found.random.median}.{meant}"
        )
    sentence = f"{describe_near_duplicates(census)}."
    if recipe is None:
        return sentence
    if stride := curing_stride(recipe, census):
        return f"{sentence} A zero_stride of {stride} cures this."
    if recipe.ordinates_sha256:
        return f"{sentence} Ordinates that lie further apart separate the rows."
    if recipe.has_phases:
        return f"{sentence} No larger zero_stride is known to cure this; more blocks would help."
    return sentence


def fallbacks(census: Census) -> list[str]:
    """A sentence for an address arm, and none for another."""
    if census.fallback_tokens is None:
        return []
    return [
        f"{census.fallback_tokens:,} of {census.vocabulary:,} tokens had no placed predecessor, "
        f"and fell back: {census.fallback_tokens_in_own_cell:,} took their fallback cell, and the "
        "rest the nearest one with room."
    ]
