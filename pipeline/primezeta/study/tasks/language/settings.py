"""The settings of the language-model task."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from primezeta.arms import Arm
from primezeta.errors import InputError
from primezeta.limits import MAX_BLOCKS, MAX_TOKENS
from primezeta.recipe import DEFAULT_FALLBACK, Recipe
from primezeta.study.task import TaskSettings

GAUSSIAN = "gaussian"


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _table_kind(value: Any) -> str:
    typed = str(value).strip().lower()
    return typed if typed == GAUSSIAN else _arm_kind(typed)


def _arm_kind(value: Any) -> str:
    typed = str(value).strip().lower()
    if ":" in typed or "_seed_" in typed:
        raise InputError(f"write {value!r} without a seed: each run's seed redraws the table")
    return Arm.parse(typed).kind


class LanguageSettings(TaskSettings):
    corpus: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    text_field: str | None = None
    max_documents: Annotated[int, Field(ge=4)] | None = None
    transfer_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    tokenizer: str | None = None
    vocabulary: Annotated[int, Field(ge=256, le=MAX_TOKENS)] = 4096

    table: Annotated[str, BeforeValidator(_table_kind)] = GAUSSIAN
    blocks: Annotated[int, Field(ge=2, le=MAX_BLOCKS)] = 8
    vectors: str | None = None
    order: str = "id"
    fallback: Annotated[str, BeforeValidator(_arm_kind)] = DEFAULT_FALLBACK
    first_zero: PositiveInt = 1
    first_zero_step: Annotated[int, Field(ge=0)] = 0
    zero_stride: PositiveInt = 1
    # No defaults: they decide the outcome, so a study file must state them.
    scale: PositiveFloat
    tied_head: bool
    freeze: bool = False

    width: PositiveInt = 64
    layers: PositiveInt = 2
    heads: PositiveInt = 2
    positions: Literal[
        "rotary", "learned", "zeta_rotary", "zeta_additive", "even_rotary", "sinusoidal", "none"
    ] = "rotary"

    context: Annotated[int, Field(ge=2)] = 64
    batch: PositiveInt = 8
    negatives: PositiveInt | None = None
    evaluation_tokens: PositiveInt = 32_768

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        if self.width % (2 * self.heads):
            raise InputError(
                f"width {self.width} must be a multiple of twice the {self.heads} heads"
            )
        if self.tied_head and self.width != 8 * self.blocks:
            raise InputError(f"a tied head needs width {8 * self.blocks}, 8 for each block")
        recipe = self.recipe(0)
        if recipe and recipe.needs == "vectors" and self.vectors is None:
            raise InputError("this table needs the setting `vectors`")
        if recipe is None and self.order != "id":
            raise InputError("Gaussian rows have no order")
        return self

    def recipe(self, seed: int) -> Recipe | None:
        if self.table == GAUSSIAN:
            return None
        return Recipe(
            self.vocabulary,
            self.blocks,
            str(Arm(self.table, seed)),
            first_zero=self.first_zero + self.first_zero_step * seed,
            zero_stride=self.zero_stride,
            order=self.order,
            fallback=str(Arm(self.fallback, seed)),
        )
