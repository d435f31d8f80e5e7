"""The settings of the tasks that start from a corpus and a table."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from primezeta.errors import InputError
from primezeta.inputs.corpus.files import entry_path
from primezeta.inputs.limits import MAX_TOKENS
from primezeta.study.task import Listed, TaskSettings
from primezeta.tables.arms import ARMS, Arm, DataKind
from primezeta.tables.limits import MAX_BLOCKS
from primezeta.tables.recipe import DEFAULT_FALLBACK, Recipe

GAUSSIAN, BY_HAND, TRAINED_TABLE = RIVALS = "gaussian", "by-hand", "trained-table"
MAX_PARAMETERS = 2**30


def located(source: str, base: Path) -> str:
    """A path from the study file's folder, or else a name on Hugging Face."""
    path = base / entry_path(source)
    return str(path) if path.exists() or source.startswith((".", "/", "~")) else source


def _table(value: Any) -> str:
    """A rival, an arm's kind, or a path, which has a / or a dot."""
    typed = str(value).strip()
    if (name := typed.lower().replace("_", "-")) in RIVALS:
        return name
    try:
        return typed if "/" in typed or "." in typed else _arm_kind(typed)
    except InputError as error:
        advice = f"The rivals are {', '.join(RIVALS)}. For a folder, write ./{typed}"
        raise InputError(f"{error}. {advice}") from None


def _arm_kind(value: Any) -> str:
    typed = str(value).strip().lower()
    if ":" in typed or "_seed_" in typed:
        raise InputError(f"write {value!r} without a seed: each run's seed redraws the table")
    return Arm.parse(typed).kind


class CorpusSettings(TaskSettings):
    """What all conditions share."""

    corpus: Annotated[tuple[str, ...], Listed] = ()
    text_field: str | None = None
    max_documents: Annotated[int, Field(ge=4)] | None = None
    transfer_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    training_tokens: PositiveInt | None = None
    tokenizer: str | None = None
    vocabulary: Annotated[int, Field(ge=256, le=MAX_TOKENS)] = 4096
    vectors: str | None = None
    vectors_key: str | None = None


class TableSettings(CorpusSettings):
    table: Annotated[str, BeforeValidator(_table)] = GAUSSIAN
    table_key: str | None = None
    table_from_other_text: bool = False
    """The user's word that a codebook of theirs was counted from none of the study's text."""
    blocks: Annotated[int, Field(ge=2, le=MAX_BLOCKS)] = 8
    made_from: Literal["corpus", "vectors"] | None = None
    """The one source of a table that could take both."""
    order: str = "id"
    fallback: Annotated[str, BeforeValidator(_arm_kind)] = DEFAULT_FALLBACK
    first_zero: PositiveInt = 1
    first_zero_step: Annotated[int, Field(ge=0)] = 0
    zero_stride: PositiveInt = 1

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if self.made_from and not self.takes:
            raise InputError(f"{self.table} cannot be `made_from` {self.made_from}")
        if self.takes == ("vectors",) and self.vectors is None:
            raise InputError("this table needs the setting `vectors`")
        if self.table not in ARMS and self.order.strip().lower() != "id":
            raise InputError(f"only an arm has an order, and {self.table} is not one")
        return self

    @property
    def is_given(self) -> bool:
        """Whether `table` is a path or a name on Hugging Face."""
        return self.table not in RIVALS and self.table not in ARMS

    @property
    def takes(self) -> tuple[DataKind, ...]:
        """The data that the study makes the table from."""
        kinds = Recipe(**self.table_options(0)).takes if self.table in ARMS else ()
        return tuple(kind for kind in kinds if self.made_from in (None, kind))

    def table_options(self, seed: int) -> dict[str, Any]:
        """The arguments of `construct` for an arm. A run's seed redraws whatever has one."""
        return self.model_dump(include={"vocabulary", "blocks", "zero_stride", "order"}) | {
            "arm": str(Arm(self.table, seed)),
            "fallback": str(Arm(self.fallback, seed)),
            "first_zero": self.first_zero + self.first_zero_step * seed,
        }


class LanguageSettings(TableSettings):
    # No defaults: they decide the outcome, so a study file must state them.
    scale: PositiveFloat
    tied_head: bool
    freeze: bool = False
    projection: bool = False
    table_rate: PositiveFloat = 1.0
    first_run: dict[Literal["learning_rate", "scale", "table_rate"], PositiveFloat] = {}  # noqa: RUF012
    """Where the run that makes a `trained-table` differs from the one that starts from it."""
    token_gain: bool = False
    round_to_bits: Annotated[int, Field(ge=2, le=8)] | None = None

    model: str | dict[str, JsonValue] | None = None
    width: PositiveInt = 64
    layers: PositiveInt = 2
    heads: PositiveInt = 2
    positions: Literal[
        "rotary", "learned", "zeta_rotary", "zeta_additive", "even_rotary", "sinusoidal", "none"
    ] = "rotary"

    context: Annotated[int, Field(ge=2)] = 64
    batch: PositiveInt = 8
    precision: Literal["float32", "bfloat16"] = "float32"
    negatives: PositiveInt | None = None
    evaluation_tokens: PositiveInt = 32_768

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        if self.first_run and self.table != TRAINED_TABLE:
            raise InputError(f"only {TRAINED_TABLE} has a `first_run`")
        if self.table == BY_HAND and 8 * self.blocks > self.vocabulary:
            raise InputError(f"{BY_HAND} cannot have more columns than there are tokens")
        if self.training_tokens and self.training_tokens <= self.context:
            raise InputError(f"training_tokens must be more than the context, {self.context}")
        if self.model is None:
            if self.width % (2 * self.heads):
                raise InputError(
                    f"width {self.width} must be a multiple of twice the {self.heads} heads"
                )
            if not self.is_given:
                self.check_tie(8 * self.blocks, self.width)
        elif unused := self.model_fields_set & {"width", "layers", "heads", "positions"}:
            raise InputError(f"`model` has its own {min(unused)}: leave that setting out")
        for key, name in (("vocab_size", "vocabulary"), ("tie_word_embeddings", "tied_head")):
            value = getattr(self, name)
            if isinstance(self.model, dict) and self.model.get(key, value) != value:
                raise InputError(f"{key} in `model` contradicts `{name}`, which is {value}")
        return self

    def config_file(self, data: Path) -> Path:
        """Where the study keeps its copy of the config that `model` gives."""
        name = hashlib.sha256(json.dumps(self.model, sort_keys=True).encode()).hexdigest()[:16]
        return data / "models" / f"{name}.json"

    def check_tie(self, table_width: int, width: int) -> None:
        if self.tied_head and table_width != width and not self.projection:
            raise InputError(
                f"a tied head needs width {table_width}, the table's, and the model has {width}: "
                "change one of them, or set `projection: true`"
            )
