"""A census in words, shared by the report and the terminal."""

from primezeta._util.terminal import printable
from primezeta.census.advice import (
    describe_aliases,
    describe_near_duplicates,
    has_near_duplicates,
    near_duplicate_cure,
)
from primezeta.census.model import Census, NearestCosines, Texts, Token
from primezeta.tables.recipe import Recipe

_LONGEST_TEXT = 40


def readable(texts: Texts) -> Texts:
    """The text that each token stands for, such as " café" for ĠcafÃ©. Part of a letter is �."""
    if not texts:
        return texts
    from tokenizers import decoders

    decoder: decoders.Decoder
    # Other kinds of vocabulary may have Ġ too, as the Maltese letter.
    if "Ġ" in texts and "▁" not in texts and "##a" not in texts:
        decoder = decoders.ByteLevel()
    else:
        decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    return [text and decoder.decode([text]) for text in texts]


def excerpt(text: str) -> str:
    """On one line, of a bounded length, and with invisible characters spelt out."""
    return printable(text[:_LONGEST_TEXT]) + "…" * (len(text) > _LONGEST_TEXT)


def token_name(token: Token) -> str:
    return str(token.id) if token.text is None else f"{token.id} “{excerpt(token.text)}”"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(least: int | None, most: int | None) -> str:
    return "" if least is None else f"{least:,}" if least == most else f"{least:,} to {most:,}"


def method(rows: int, vocabulary: int) -> str:
    if rows == vocabulary:
        return f"exact, for all {rows:,} rows"
    return f"a sample of {rows:,} rows, each against all {vocabulary:,}"


def distinctness(census: Census) -> str:
    if census.tie_mass:
        return f"{describe_aliases(census)}."
    sentence = f"All {census.vocabulary:,} tokens have a row of their own."
    if census.passes and (placed := census.passes.placement.distinct_vectors) < census.vocabulary:
        return f"{sentence} Placement alone gives {placed:,} distinct rows: the passes do the rest."
    return sentence


def separation(census: Census, recipe: Recipe | None) -> str:
    if has_near_duplicates(census, recipe):
        cure = recipe and near_duplicate_cure(recipe, census)
        if recipe and recipe.has_phases and not cure:
            cure = "No larger zero_stride is known to cure this; more blocks would help."
        return f"{describe_near_duplicates(census)}. {cure or ''}".strip()
    meant = " In a table from data, near rows are intended." if recipe and recipe.made_from else ""
    if found := census.nearest_neighbours:
        return (
            f"The median row differs from its nearest neighbour in {found.table.median} of "
            f"{census.blocks} blocks; random rows give {found.random.median}.{meant}"
        )
    assert census.nearest_cosines is not None
    return cosines(census.nearest_cosines) + meant


def cosines(found: NearestCosines) -> str:
    return (
        f"The median of {found.rows:,} rows has a cosine of {found.median:.3f} with its nearest "
        f"neighbour; Gaussian rows give {found.gaussian_median:.3f}."
    )


def fallbacks(census: Census) -> list[str]:
    """A sentence for an address arm, and none for another."""
    if census.fallback_tokens is None:
        return []
    return [
        f"{census.fallback_tokens:,} of {census.vocabulary:,} tokens had no placed predecessor, "
        f"and fell back: {census.fallback_tokens_in_own_cell:,} took their fallback cell, and the "
        "rest the nearest one with room."
    ]
