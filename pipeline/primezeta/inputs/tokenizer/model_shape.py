"""The shape of the input embedding that a model's config.json describes."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
from pydantic import BaseModel, PositiveInt, TypeAdapter

from primezeta._util.atomic import write_atomically
from primezeta._util.source_hash import source_hash
from primezeta._util.validation import validating
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.added_tokens import read_settings
from primezeta.inputs.tokenizer.meta_model import TEXT_SECTIONS, built_shape
from primezeta.inputs.tokenizer.transformers_calls import INSTALL
from primezeta.tables.limits import MAX_TOKENS

ARCHITECTURES = Path(__file__).with_name("architectures.json")
"""Every model type of transformers, with the two keys that state its shape, or null if none do."""

_ANSWER = TypeAdapter[tuple[int, int] | None](tuple[PositiveInt, PositiveInt] | None)


class ModelShape(NamedTuple):
    rows: int | None = None
    width: int | None = None
    vocab_size: int = 0
    """What the config calls its vocabulary, which need not be the number of rows."""
    unknown: str | None = None
    """Why the config cannot tell the rows."""
    warning: str | None = None


class _UsualKeys(BaseModel):
    vocab_size: PositiveInt | None = None
    padded_vocab_size: PositiveInt | None = None
    pad_vocab_size_multiple: PositiveInt | None = None
    # Architectures have their own names for the hidden width,
    hidden_size: PositiveInt | None = None
    n_embd: PositiveInt | None = None
    n_embed: PositiveInt | None = None
    d_model: PositiveInt | None = None
    dim: PositiveInt | None = None
    emb_dim: PositiveInt | None = None
    # and ALBERT, ELECTRA, OPT and RemBERT embed in fewer dimensions than that.
    embedding_size: PositiveInt | None = None
    word_embed_proj_dim: PositiveInt | None = None
    input_embedding_size: PositiveInt | None = None

    @property
    def hidden(self) -> int | None:
        names = (self.hidden_size, self.n_embd, self.n_embed, self.d_model, self.dim, self.emb_dim)
        return next(filter(None, names), None)

    @property
    def embedding_size_is_rows(self) -> bool:
        """OLMo's `embedding_size` is its padded vocabulary, not a width."""
        if not self.embedding_size or not self.vocab_size or self.embedding_size < self.vocab_size:
            return False
        return self.hidden_size is None or self.embedding_size > self.hidden_size

    @property
    def rows(self) -> int | None:
        if self.embedding_size_is_rows:
            return self.embedding_size
        multiple = self.pad_vocab_size_multiple or 1
        return self.padded_vocab_size or -(-(self.vocab_size or 0) // multiple) * multiple or None

    @property
    def width(self) -> int | None:
        own = None if self.embedding_size_is_rows else self.embedding_size
        narrow = own or self.word_embed_proj_dim or self.input_embedding_size
        return min(filter(None, (self.hidden, narrow)), default=None)


def read_model_shape(config: Path) -> ModelShape:
    """The same answer with transformers and without, or else a warning or the reason for none."""
    fields = read_settings(config)
    shape = _shape(fields, config)
    if (rows := shape.rows or 0) > MAX_TOKENS:
        raise InputError(
            f"{config} needs {rows:,} rows, over the limit of 2^22 = {MAX_TOKENS:,} tokens"
        )
    return shape


def _shape(fields: Mapping[str, Any], config: Path) -> ModelShape:
    sections = [fields[key] for key in TEXT_SECTIONS if isinstance(fields.get(key), dict)]
    section = sections[0] if sections else fields
    with validating(config):
        usual = _UsualKeys.model_validate(
            {"vocab_size": fields.get("vocab_size")}
            | {key: value for key, value in section.items() if value is not None}
        )
    stated = ModelShape(usual.rows, usual.width, usual.vocab_size or 0)
    kind = fields.get("model_type")
    if not kind or not isinstance(kind, str):
        return stated

    known = _architectures()
    values = [_value_at(fields, key) for key in known.get(kind) or ()]
    inner = str(section.get("model_type", kind))
    if values == [usual.rows, usual.width] and all(values) and known.get(inner):
        return stated

    # OLMo and Mamba wrote configs of their own under names that transformers later took.
    namesake = None in values and usual.rows != usual.vocab_size
    brings_code = isinstance(code := fields.get("auto_map"), dict) and "AutoConfig" in code
    if not (namesake or brings_code):
        installed = find_spec("transformers") is not None
        try:
            if installed and (built := _remembered_shape(fields)):
                return ModelShape(*built, stated.vocab_size)
            if kind in known:
                advice = "upgrade transformers" if installed else INSTALL
                raise InputError(f"only the code of {kind!r} can tell it: {advice}")
        except InputError as reason:
            unknown = f"the embedding's shape cannot be known from {config}, as {reason}"
            return ModelShape(vocab_size=stated.vocab_size, unknown=unknown)
    if stated.rows is None:
        unknown = f"{config} has no vocab_size, and the code of {kind!r} is not in transformers"
        return stated._replace(unknown=unknown)
    return stated._replace(
        warning=f"the model {kind!r} could not be built with the code here, so its shape is what "
        f"the usual keys of {config} say: check it against the model"
    )


@cache
def _architectures() -> dict[str, list[str] | None]:
    known: dict[str, list[str] | None] = json.loads(ARCHITECTURES.read_bytes())
    return known


def _value_at(fields: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        fields = fields.get(key) if isinstance(fields, dict) else None
    return fields


def _remembered_shape(fields: Mapping[str, Any]) -> tuple[int, int] | None:
    """`built_shape`, from the user's cache if it is there: importing transformers takes seconds."""
    question = json.dumps(
        [fields, version("transformers"), source_hash("primezeta.inputs.tokenizer.meta_model")]
    )
    folder = os.environ.get("PRIMEZETA_CACHE") or platformdirs.user_cache_dir("primezeta")
    path = Path(folder, "shapes", f"{hashlib.sha256(question.encode()).hexdigest()}.json")
    with suppress(OSError, ValueError):
        return _ANSWER.validate_json(path.read_bytes())
    shape = built_shape(fields)
    with suppress(OSError):
        write_atomically(path, json.dumps(shape))
    return shape
