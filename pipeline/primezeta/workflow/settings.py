"""The configuration: what `config.yaml` may say, and what to answer when it says something else."""

import difflib
import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    WrapValidator,
    model_validator,
)

from primezeta._util.validation import AS_TYPED, StoredModel, Whole
from primezeta.errors import InputError

MAX_SHARDS = 4096
# A recipe travels to each job on its command line, which Linux limits to 128 KiB.
MAX_RESERVED = 8192


def _listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _arm_as_typed(value: Any) -> Any:
    """YAML reads `- normal_null: 3`, with its space, as a mapping."""
    if isinstance(value, dict) and len(value) == 1:
        return ":".join(map(str, *value.items()))
    return value


def _stride(value: Any, _: Any) -> Any:
    """As a plain union it would report two faults for one."""
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    return TypeAdapter(Whole).validate_python(value)


def _absolute(name: str) -> str:
    """Snakemake may work in another folder. What is no file here, as a Hub name is, stays."""
    name = os.path.expanduser(name)  # noqa: PTH111
    return str(Path(name).absolute()) if os.path.lexists(name) else name


def _absolute_glob(entry: str) -> str:
    return entry.strip() and str(Path(glob.escape(str(Path.cwd())), _absolute(entry)))


Stride = Annotated[int | Literal["auto"], WrapValidator(_stride)]
Location = Annotated[str, AfterValidator(_absolute)]
Arms = Annotated[list[Annotated[str, BeforeValidator(_arm_as_typed)]], BeforeValidator(_listed)]
Globs = Annotated[list[Annotated[str, AfterValidator(_absolute_glob)]], BeforeValidator(_listed)]
Texts = Annotated[list[str], BeforeValidator(_listed)]


class _Strict(BaseModel):
    model_config = StoredModel.model_config


class CodebookSettings(_Strict):
    """One shape and choice of zeros, built for one or more arms."""

    name: str | None = None
    """The folder's name. By default v<V>_b<B>, plus a suffix for the other settings."""
    vocabulary: Whole | None = None
    """The number of rows. With a tokenizer it may add rows, or leave out added tokens."""
    tokenizer: Location | None = None
    """A tokenizer's file, a model folder or a Hugging Face name."""
    revision: str | None = None
    """The branch, tag or commit of a Hugging Face tokenizer."""
    blocks: Whole | None = None
    """The number of 8-value blocks in a row."""
    width: Whole | None = None
    """8 times blocks. By default the width in the tokenizer's model configuration."""
    arms: Arms = []
    """Arms as typed, such as random_injective:3. By default spectral with data, or prime_zeta."""
    corpus: Globs = []
    """Files, folders or globs of text or token ids, for the arms and the order that need one."""
    text_field: str | None = None
    """The field of JSON Lines or Parquet that holds a document, if not text or input_ids."""
    vectors: Location | None = None
    """A matrix with a row for each token: a file, a checkpoint or a Hugging Face name."""
    vectors_key: str | None = None
    """Which tensor holds the vectors, if several could."""
    order: str = "id"
    """id, context or vectors: the order in which tokens take the rows of an arm without data."""
    fallback: Annotated[str | None, BeforeValidator(_arm_as_typed)] = None
    """The arm that an address arm falls back on. By default prime_zeta."""
    first_zero: Whole = 1
    """The number of the zeta zero in channel 0."""
    zero_stride: Stride = 1
    """The step between the zero numbers of neighbouring channels, or auto."""
    ordinates: Location | None = None
    """A file of ordinates to use in place of certified zeta zeros."""
    reserve: Texts = []
    """Texts of tokens that get the smallest primes."""
    reserve_ids: Annotated[list[Whole], BeforeValidator(_listed)] = []
    """Ids of tokens that get the smallest primes, after those in reserve."""
    shards: Annotated[int, Field(ge=1, le=MAX_SHARDS), AS_TYPED] | None = None
    """How many jobs the per-token stages, and the counting, are split into. It changes no table."""
    stages: bool | None = None
    """Overrides the configuration's `stages` for this codebook."""

    @model_validator(mode="after")
    def _limit_reserved(self) -> Self:
        if len(self.reserve) + len(self.reserve_ids) > MAX_RESERVED:
            raise ValueError(f"more tokens are reserved than the limit of {MAX_RESERVED:,}")
        return self


class Settings(_Strict):
    """The configuration of the primezeta workflow."""

    codebooks: Annotated[list[CodebookSettings], BeforeValidator(_listed)] = []
    out: Annotated[str, AfterValidator(os.path.expanduser)] = "artifacts"
    """The folder that everything is written under."""
    pins: Location | None = None
    """Expected digests. By default pins.json in the output folder, if it exists."""
    checkpoint0: bool = True
    """Whether the report waits for, and shows, the checkpoint-0 receipts."""
    stages: bool = True
    """Whether each stage's result is kept. The codebook's files are the same either way."""
    studies: Texts = []
    """Names of packaged studies, or paths of study files."""


def parse_settings(config: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(config)
    except ValidationError as error:
        problems = [_describe(problem) for problem in error.errors()[:5]]
        raise InputError(f"in the configuration, {'; '.join(problems)}") from None


def _describe(problem: Mapping[str, Any]) -> str:
    *parents, last = problem["loc"] or ("its top level",)
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in (*parents, last))[1:]
    if problem["type"] == "model_type":
        return f"{place} should be a set of `key: value` lines"
    if problem["type"] == "string_type":
        return f"{place} should be text: put it in quotes"
    if problem["type"] != "extra_forbidden":
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}"
    if not parents and last in CodebookSettings.model_fields:
        return f"{last!r} belongs in an entry under `codebooks`"
    keys = list((CodebookSettings if parents else Settings).model_fields)
    close = difflib.get_close_matches(str(last).lower(), keys, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(keys)}"
    return f"unknown key {place!r} ({hint})"
