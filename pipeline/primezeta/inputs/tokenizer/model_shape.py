"""The shape of the input embedding that a model's config.json describes."""

import hashlib
import json
import os
from contextlib import ExitStack, suppress
from importlib.metadata import version
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import platformdirs
from pydantic import PositiveInt, TypeAdapter

from primezeta._util.atomic import write_atomically
from primezeta._util.validation import validating
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.transformers_calls import contained, load_from

_TEXT_SECTIONS = ("text_config", "llm_config", "language_config", "thinker_config")
_ROWS = ("vocab_size", "padded_vocab_size", "pad_vocab_size_multiple")
_HIDDEN = ("hidden_size", "n_embd", "n_embed", "d_model", "dim", "emb_dim")
# ALBERT, ELECTRA, OPT and RemBERT embed in fewer dimensions than their hidden size.
_NARROW = ("embedding_size", "word_embed_proj_dim", "input_embedding_size")
_SIZES = TypeAdapter(dict[str, PositiveInt])
_ANSWER = TypeAdapter[tuple[int, int] | str](tuple[PositiveInt, PositiveInt] | str)
_KERNEL_LOADERS = ("transformers.integrations.hub_kernels.get_kernel_hub", "kernels.get_kernel")
_MAX_MODULES = 50_000


class ModelShape(NamedTuple):
    rows: int | None = None
    width: int | None = None
    vocab_size: int = 0
    """What the config calls its vocabulary, which need not be the number of rows."""
    doubt: str | None = None
    """Why the shape is only what the config's usual keys say."""


def read_model_shape(fields: dict[str, Any], config: Path) -> ModelShape:
    """That of the model as transformers builds it, or else what the usual keys say."""
    stated, kind = _stated_shape(fields, config), fields.get("model_type")
    if not kind or not isinstance(kind, str):
        return stated
    # OLMo and Mamba wrote configs of their own under names that transformers later took.
    is_namesake = kind in ("olmo", "mamba") and "d_model" in fields and "hidden_size" not in fields
    if is_namesake or "AutoConfig" in (fields.get("auto_map") or ()):
        return stated._replace(doubt="the model has code of its own")
    if isinstance(built := _remembered_shape(fields), str):
        return stated._replace(doubt=built)
    return ModelShape(*built, stated.vocab_size)


def _stated_shape(fields: dict[str, Any], config: Path) -> ModelShape:
    section = next((fields[k] for k in _TEXT_SECTIONS if isinstance(fields.get(k), dict)), fields)
    given = [("vocab_size", fields.get("vocab_size")), *section.items()]
    with validating(config):
        sizes = _SIZES.validate_python(
            {
                key: size
                for key, size in given
                if size is not None and key in _ROWS + _HIDDEN + _NARROW
            }
        )
    tokens, multiple = sizes.get("vocab_size", 0), sizes.get("pad_vocab_size_multiple", 1)
    rows = sizes.get("padded_vocab_size", -(-tokens // multiple) * multiple)
    if 0 < tokens <= sizes.get("embedding_size", 0) > sizes.get("hidden_size", 0):
        rows = sizes.pop("embedding_size")  # OLMo's is its padded vocabulary, not a width.
    widths = (next(filter(None, map(sizes.get, keys)), None) for keys in (_HIDDEN, _NARROW))
    return ModelShape(rows or None, min(filter(None, widths), default=None), tokens)


def _remembered_shape(fields: dict[str, Any]) -> tuple[int, int] | str:
    """`_built_shape`, from the user's cache if it is there: building a model takes seconds."""
    question = json.dumps([fields, version("transformers")])
    folder = os.environ.get("PRIMEZETA_CACHE") or platformdirs.user_cache_dir("primezeta")
    path = Path(folder, "shapes", f"{hashlib.sha256(question.encode()).hexdigest()}.json")
    with suppress(OSError, ValueError):
        return _ANSWER.validate_json(path.read_bytes())
    shape = _built_shape(fields)
    with suppress(OSError):
        write_atomically(path, json.dumps(shape))
    return shape


def _built_shape(fields: dict[str, Any]) -> tuple[int, int] | str:
    """The shape in a model that is built without any weights, or why there is none."""
    with contained() as transformers, ExitStack() as patches:
        if fields["model_type"] not in transformers.CONFIG_MAPPING:
            return f"transformers lacks the model type {fields['model_type']!r}"
        # Importing or building some models loads kernels from Hugging Face's cache: remote code.
        # transformers is patched first, or it would import the stand-in and keep it.
        for name in _KERNEL_LOADERS if find_spec("kernels") else ():
            patches.enter_context(patch(name, side_effect=FileNotFoundError, create=True))
        kept = json.loads(json.dumps(fields), object_hook=_without_kernels)
        try:
            config = load_from("AutoConfig", {"config.json": kept})
            # A dual encoder has no one input, and a vision tower may need a missing library.
            if (text := config.get_text_config()) is not config:
                with suppress(Exception):
                    return _embedding_shape(transformers, config)
            return _embedding_shape(transformers, text)
        except Exception as error:
            return f"transformers cannot build the model ({' '.join(str(error).split())[:200]})"


def _without_kernels(section: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if "_implementation" not in key}


def _embedding_shape(transformers: Any, config: Any) -> tuple[int, int]:
    import torch
    from transformers.models.auto import modeling_auto as auto

    tasks = ("SEQ_TO_SEQ_CAUSAL_LM", "IMAGE_TEXT_TO_TEXT", "CAUSAL_LM", "SPEECH_SEQ_2_SEQ")
    usual = [
        *(getattr(auto, f"MODEL_FOR_{t}_MAPPING_NAMES") for t in tasks),
        auto.MODEL_MAPPING_NAMES,
    ]
    names = [*(config.architectures or ()), *(names.get(config.model_type) for names in usual)]
    classes = (getattr(transformers, name, None) for name in names if isinstance(name, str))
    if (model_class := next((c for c in classes if hasattr(c, "_from_config")), None)) is None:
        raise InputError("it has no class for it")
    modules = count(1)

    def count_module(*_: object) -> None:
        if next(modules) > _MAX_MODULES:
            raise InputError(f"it has over {_MAX_MODULES:,} modules, which is the limit")

    with (
        torch.nn.modules.module.register_module_module_registration_hook(count_module),
        # Some constructors draw numbers on the CPU, which would shift the caller's random stream.
        torch.random.fork_rng(devices=[]),
        torch.device("meta"),
    ):
        layer = model_class._from_config(config, attn_implementation="eager").get_input_embeddings()
    # Models of images and sound answer with a convolution or a linear map.
    if not hasattr(layer, "padding_idx"):
        raise InputError(f"{model_class.__name__} declares no embedding of tokens")
    rows, width = layer.weight.shape
    return rows, width
