"""A model from a transformers config, with random weights, around the study's own table."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from primezeta._util.atomic import write_atomically
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.model_files import read_model_config
from primezeta.inputs.tokenizer.transformers_calls import contained
from primezeta.study.tasks.language.settings import MAX_PARAMETERS, LanguageSettings, located

_POWER_OF_TEN = re.compile(r"\d+(\.\d*)?[eE][-+]?\d+")


def prepare_model(
    settings: LanguageSettings, base: Path, data: Path, table_width: int
) -> dict[str, str]:
    """Keep a copy of the config, and refuse now a model that the runs could not train."""
    fields = _read_fields(settings, base)
    with torch.device("meta"):
        count = sum(p.numel() for p in build_model(fields, settings).base_model.parameters())
    if count > MAX_PARAMETERS:
        raise InputError(f"the model has {count:,} parameters, over a study's limit of 2^30")
    whole = build_model(fields, settings)
    table = whole.get_input_embeddings()
    settings.check_tie(table_width, table.embedding_dim)
    _check_parts(whole, settings)
    text = json.dumps(fields, sort_keys=True)
    write_atomically(settings.config_file(data), text)
    count -= table.weight.numel()
    sizes = count, table.embedding_dim, getattr(whole.config, "num_hidden_layers", 1)
    write_atomically(settings.config_file(data).with_suffix(".sizes"), json.dumps(sizes))
    digest = hashlib.sha256(text.encode()).hexdigest()
    name = settings.model if isinstance(settings.model, str) else digest[:10]
    return {
        f"Model {name}": f"{type(whole).__name__} with {count:,} parameters beside its table and "
        f"head, from a config with SHA-256 {digest}"
    }


def _read_fields(settings: LanguageSettings, base: Path) -> dict[str, Any]:
    if not isinstance(settings.model, dict):
        return read_model_config(located(str(settings.model), base))
    # YAML leaves 1e-5 as text.
    fields: dict[str, Any] = {
        key: float(str(value)) if _POWER_OF_TEN.fullmatch(str(value)) else value
        for key, value in settings.model.items()
    }
    # transformers keeps a misspelt key without a word.
    with _asking(fields) as transformers:
        default = transformers.AutoConfig.for_model(fields["model_type"])
        for key in fields.keys() & vars(transformers.AutoConfig.for_model(**fields)):
            if not hasattr(default, key):
                raise InputError(f"a {fields['model_type']} config has no key {key!r}")
    return fields


def build_model(fields: dict[str, Any], settings: LanguageSettings) -> Any:
    """Never tied here, so that a seed gives tied and untied conditions the same body."""
    ours = {"vocab_size": settings.vocabulary, "tie_word_embeddings": False, "pad_token_id": None}
    with _asking(fields) as transformers:
        config = transformers.AutoConfig.for_model(**fields | ours)
        models = transformers.AutoModelForCausalLM
        whole = models.from_config(config, dtype=torch.float32, trust_remote_code=False)
        table, head = whole.get_input_embeddings(), whole.get_output_embeddings()
        if not isinstance(table, nn.Embedding) or table.weight.shape != head.weight.shape:
            raise InputError(f"the table and the head of {type(whole).__name__} differ in shape")
        if table.num_embeddings != settings.vocabulary:
            raise InputError(f"{type(whole).__name__} does not take its rows from `vocab_size`")
        return whole


@torch.no_grad()
def _check_parts(whole: Any, settings: LanguageSettings) -> None:
    """A run calls the table, body and head one by one, which has to give the model's own logits."""
    name, head = type(whole).__name__, whole.eval().get_output_embeddings()
    head.weight.normal_(std=30 / head.in_features**0.5)  # So that a cap on the logits shows.
    tokens = torch.arange(settings.context).repeat(2, 1) % settings.vocabulary
    tokens[1, -1] = (tokens[1, -1] + 1) % settings.vocabulary
    try:
        rows = whole.get_input_embeddings()(tokens)
        features = whole.base_model(inputs_embeds=rows, use_cache=False)[0]
        logits = whole(tokens[:1], use_cache=False).logits[0]
    except Exception as error:
        raise InputError(
            f"{name} fails on {settings.context} tokens, perhaps for a size that `model` leaves at "
            f"its default, such as num_key_value_heads: {error!s:.300}"
        ) from None
    if not torch.allclose(features[0, :-1], features[1, :-1], atol=1e-4):
        raise InputError(f"{name} is not causal: it would see the tokens that it predicts")
    if not torch.allclose(head(features[0]), logits, atol=0.05):
        raise InputError(f"{name} scales, caps or transforms its logits: turn that off in `model`")


@contextmanager
def _asking(fields: dict[str, Any]) -> Iterator[Any]:
    with contained() as transformers:
        kind = fields.get("model_type")
        if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
            raise InputError(f"`model` needs a model_type that transformers has, not {kind!r}")
        try:
            yield transformers
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"transformers cannot build the model: {error!s:.300}") from None
