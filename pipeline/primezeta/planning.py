"""From a user's settings and data to recipes: for `construct`, the workflow and the studies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from primezeta.census.advice import with_automatic_stride
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.token_map import TokenMap
from primezeta.tables.arms import Arm
from primezeta.tables.data import Data
from primezeta.tables.limits import blocks_for_width
from primezeta.tables.recipe import UNCOUNTED, Recipe, default_name, whole_number
from primezeta.tables.rows import recipe_ordinates
from primezeta.tables.sources.given import vectors_sha256
from primezeta.tables.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates

DEFAULT_ARM = "prime_zeta"
DEFAULT_ARM_WITH_DATA = "spectral"


@dataclass(frozen=True)
class TablePlan:
    """The tables that one set of settings asks for. The corpus has not been read yet."""

    recipes: list[Recipe]
    """One for each arm. If it is made from the corpus, `Recipe.counted` completes it."""
    tokens: TokenMap | None
    """The tokenizer, with the tables' number of rows."""
    ordinates: Mapping[int, str] | None
    """The user's own."""
    warnings: list[str]
    unused: list[str]
    """A sentence for each setting that was given, and that none of the recipes uses."""

    @property
    def name(self) -> str:
        """The default name of the folder that the arms share."""
        return default_name(self.recipes)


def plan_tables(
    data: Data,
    arms: Sequence[str] = (),
    *,
    vocabulary: int | None = None,
    blocks: int | None = None,
    width: int | None = None,
    first_zero: int = 1,
    zero_stride: int | str = 1,
    reserve: Iterable[int | str] = (),
    ordinates: str | Path | None = None,
    order: str = "id",
    fallback: str | None = None,
) -> TablePlan:
    """Check the settings, which are those of `construct`, against each other and the data."""
    # An order other than by id says that the data is meant for the arm without data.
    is_ordered = str(order).strip().lower() != "id"
    named = arms or [DEFAULT_ARM_WITH_DATA if data.given and not is_ordered else DEFAULT_ARM]
    if vocabulary is not None and not all(Arm.parse(str(arm)).has_roots for arm in named):
        data.check_implied_tokenizer(whole_number("vocabulary", vocabulary))
    is_shaped = vocabulary is not None and (blocks, width) != (None, None)
    vocabulary, tokens = _rows(data, vocabulary)
    if tokens and is_shaped:
        tokens = replace(tokens, doubt=None)
    blocks, reserved = _blocks(data, blocks, width), _reserved(tokens, reserve)
    own = None if ordinates is None else read_ordinates(ordinates)
    is_automatic = str(zero_stride).strip().lower() == "auto"
    stride = 1 if is_automatic else whole_number("zero_stride", zero_stride)
    fingerprints = ordinates_fingerprint(own) if own else None, tokens.sha256 if tokens else None
    settings = first_zero, stride, reserved, *fingerprints
    recipes = [
        Recipe(vocabulary, blocks, arm, *settings, order=order, fallback=fallback) for arm in named
    ]
    for recipe in recipes:
        if recipe.takes and not set(recipe.takes) & set(data.given):
            what = recipe.arm if recipe.order == "id" else f"order {recipe.order}"
            needed = " or ".join(f"`{kind}` (--{kind})" for kind in recipe.takes)
            raise InputError(f"{what} needs {needed}")
    unused = _unused(recipes, data, is_ordered, fallback)
    if unused and not arms:
        raise InputError(unused[0])
    if is_automatic:
        recipes = list(map(with_automatic_stride, recipes))
    for recipe in recipes if own else ():
        recipe_ordinates(recipe, own)
    warnings = list(tokens.warnings) if tokens else []
    digests: dict[bool, str] = {}
    for recipe in recipes:
        if data.matrix and "vectors" in recipe.takes and recipe.has_roots not in digests:
            # Only an arm without roots takes the vectors of another tokenizer.
            matrix = data.matrix if recipe.has_roots else data.carried(recipe, data.table_tokens)
            notes = data.check_rows(vocabulary) if matrix is data.matrix else []
            warnings += notes if recipe.has_roots else []
            digests[recipe.has_roots] = vectors_sha256(matrix)
    counts = UNCOUNTED if "corpus" in data.given else None
    recipes = [
        replace(each, counts_sha256=counts, vectors_sha256=digests.get(each.has_roots))
        for each in recipes
    ]
    return TablePlan(recipes, tokens, own, warnings, unused)


def _rows(data: Data, vocabulary: int | None) -> tuple[int, TokenMap | None]:
    """The size that was given, or else the named tokenizer's, or else the matrix's."""
    if vocabulary is not None:
        vocabulary = whole_number("vocabulary", vocabulary)
    elif data.matrix and data.tokenizer is None:
        vocabulary = data.matrix.shape[0]
    if tokens := data.table_tokens and data.table_tokens.for_build(vocabulary):
        return tokens.size, tokens
    if vocabulary is None:
        raise InputError("give a vocabulary size or a tokenizer")
    return vocabulary, None


def _blocks(data: Data, blocks: int | None, width: int | None) -> int:
    """What was given, or else the width of the tokenizer's model, or else the matrix's."""
    if blocks is not None:
        if width not in (None, 8 * whole_number("blocks", blocks)):
            raise InputError(f"blocks={blocks} and width={width} disagree: give one of them")
        return blocks
    if width is not None:
        return blocks_for_width(whole_number("width", width))
    if data.table_tokens and (data.table_tokens.width or not data.matrix):
        return blocks_for_width(data.table_tokens.known_width)
    if data.matrix is None:
        raise InputError("give blocks or a width")
    return blocks_for_width(data.matrix.shape[1])


def _reserved(tokens: TokenMap | None, reserve: Iterable[int | str]) -> tuple[int, ...]:
    if isinstance(reserve, str) or not isinstance(reserve, Iterable):
        raise InputError(f"reserve must be a list of ids, not {reserve!r}")

    def id_of(text: str) -> int:
        if tokens is None:
            raise InputError("reserving a token by its text needs a tokenizer; or give its id")
        return tokens.id_of(text)

    return tuple(id_of(token) if isinstance(token, str) else token for token in reserve)


def _unused(recipes: list[Recipe], data: Data, is_ordered: bool, fallback: str | None) -> list[str]:
    unused = []
    if is_ordered and all(recipe.order == "id" for recipe in recipes):
        unused.append("`order` applies only to the arms that need no data, such as prime_zeta")
    if fallback and not any(recipe.fallback for recipe in recipes):
        unused.append("`fallback` applies only to the address arms")
    for kind in data.given:
        if all(kind not in recipe.takes for recipe in recipes):
            unused.append(f"no arm uses `{kind}`: add the arm {DEFAULT_ARM_WITH_DATA}")
    return unused
