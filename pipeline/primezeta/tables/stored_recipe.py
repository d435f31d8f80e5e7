"""A recipe as files hold it. `Recipe` may gain fields; a released format never does."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import ConfigDict, PlainSerializer, PlainValidator

from primezeta._util.validation import StoredModel
from primezeta.tables.recipe import Recipe

FormatVersion: TypeAlias = Literal[1, 2, 3]


class RecipeFormat1(StoredModel):
    """Everything that decides a table."""

    model_config = ConfigDict(title="Recipe")

    vocabulary: int
    blocks: int
    arm: str = "prime_zeta"
    first_zero: int = 1
    zero_stride: int = 1
    reserve: tuple[int, ...] = ()
    ordinates_sha256: str | None = None
    tokenizer_sha256: str | None = None
    """The tokenizer whose tokens label the rows. It does not say what made a corpus's ids."""


class RecipeFormat2(RecipeFormat1):
    """Everything that decides a table that is made from data, which it names by digest."""

    model_config = ConfigDict(title="Recipe with data")

    order: str
    fallback: str | None
    counts_sha256: str | None
    vectors_sha256: str | None


_LATER_KEYS = RecipeFormat2.model_fields.keys() - RecipeFormat1.model_fields.keys()


def format_of(recipe: Recipe) -> FormatVersion:
    """The earliest format that can hold the recipe, so that earlier releases read all they can."""
    return 3 if not recipe.has_roots else 2 if recipe.takes else 1


def to_stored(recipe: Recipe) -> RecipeFormat2 | RecipeFormat1:
    stored = RecipeFormat1 if format_of(recipe) == 1 else RecipeFormat2
    return stored.model_validate(recipe, from_attributes=True)


def from_stored(fields: Any) -> Recipe:
    if isinstance(fields, Recipe):
        return fields
    stored = (
        RecipeFormat2 if isinstance(fields, dict) and _LATER_KEYS & set(fields) else RecipeFormat1
    )
    return Recipe(**stored.model_validate(fields).model_dump())


StoredRecipe = Annotated[
    Recipe,
    PlainValidator(from_stored, json_schema_input_type=RecipeFormat1 | RecipeFormat2),
    PlainSerializer(to_stored),
]
"""The type of a model's field that is a `Recipe` in memory, and a stored one in JSON."""
