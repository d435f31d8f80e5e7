"""A recipe as files hold it. `Recipe` may gain fields; a released format never does."""

from typing import Annotated, Any

from pydantic import ConfigDict, PlainSerializer, PlainValidator

from primezeta.files.validation import StoredModel
from primezeta.recipe import Recipe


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


def to_stored(recipe: Recipe) -> RecipeFormat1:
    return RecipeFormat1.model_validate(recipe, from_attributes=True)


def from_stored(fields: Any) -> Recipe:
    if isinstance(fields, Recipe):
        return fields
    return Recipe(**RecipeFormat1.model_validate(fields).model_dump())


StoredRecipe = Annotated[
    Recipe,
    PlainValidator(from_stored, json_schema_input_type=RecipeFormat1),
    PlainSerializer(to_stored),
]
"""The type of a model's field that is a `Recipe` in memory, and a stored one in JSON."""
