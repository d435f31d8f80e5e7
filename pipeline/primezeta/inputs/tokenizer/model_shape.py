"""The shape of the input embedding that a model's config.json describes."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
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
_TASKS = ("FOR_SEQ_TO_SEQ_CAUSAL_LM_", "FOR_IMAGE_TEXT_TO_TEXT_", "FOR_CAUSAL_LM_", "")
_NO_EMBEDDING = "the model declares no embedding of tokens"
_MAX_MODULES = 50_000


class ModelShape(NamedTuple):
    rows: int | None = None
    width: int | None = None
    doubt: str | None = None
    """Why the shape may not be the model's."""


def read_model_shape(fields: dict[str, Any], config: Path) -> ModelShape:
    """That of the model as transformers builds it, or else what the usual keys say."""
    stated, kind = _stated_shape(fields, config), fields.get("model_type")
    if not kind or not isinstance(kind, str):
        return stated
    # OLMo and Mamba wrote configs of their own under names that transformers later took.
    is_namesake = kind in ("olmo", "mamba") and "d_model" in fields and "hidden_size" not in fields
    has_code = is_namesake or "AutoConfig" in (fields.get("auto_map") or ())
    built = "the model has code of its own" if has_code else _remembered_shape(fields)
    if not isinstance(built, str):
        return ModelShape(*built)
    if built == _NO_EMBEDDING:
        return ModelShape(doubt=f"{config} cannot tell the shape, as {built}")
    if stated.rows is None:
        return ModelShape(doubt=f"{config} has no vocab_size, and {built}")
    return stated._replace(doubt=f"the shape is what the usual keys of {config} say, as {built}")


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
    return ModelShape(rows or None, min(filter(None, widths), default=None))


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
    import torch
    from torch.nn.modules.module import register_module_module_registration_hook

    modules, failures = count(1), []

    def count_module(*_: object) -> None:
        if next(modules) > _MAX_MODULES:
            raise InputError(f"it has over {_MAX_MODULES:,} modules, which is the limit")

    with contained() as transformers, ExitStack() as stack:
        if fields["model_type"] not in transformers.CONFIG_MAPPING:
            return f"transformers lacks the model type {fields['model_type']!r}"
        # Importing or building some models loads kernels from Hugging Face's cache: remote code.
        # transformers is patched first, or it would import the stand-in and keep it.
        for name in _KERNEL_LOADERS if find_spec("kernels") else ():
            stack.enter_context(patch(name, side_effect=FileNotFoundError, create=True))
        stack.enter_context(register_module_module_registration_hook(count_module))
        # Some constructors draw numbers on the CPU, which would shift the caller's random stream.
        stack.enter_context(torch.random.fork_rng(devices=[]))
        try:
            kept = json.loads(json.dumps(fields), object_hook=_without_kernels)
            choices = list(_models_for(load_from("AutoConfig", {"config.json": kept})))
        except Exception as error:
            choices, failures = [], [error]
        for model_class, config in choices:
            try:
                with torch.device("meta"):
                    model = model_class._from_config(config, attn_implementation="eager")
            except Exception as error:
                failures.append(error)
                continue
            with suppress(NotImplementedError, AttributeError):
                # Models of images and sound answer with a convolution or a linear map.
                if hasattr(layer := model.get_input_embeddings(), "padding_idx"):
                    return layer.weight.shape[0], layer.weight.shape[1]
    if choices[len(failures) :] or not failures:
        return _NO_EMBEDDING
    return f"transformers cannot build the model ({' '.join(str(failures[0]).split())[:200]})"


def _without_kernels(section: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if "_implementation" not in key}


def _models_for(config: Any) -> Iterator[tuple[Any, Any]]:
    """The class that a config names, the usual ones, all others that take it; then its text part's.

    A dual encoder has no one input, and a vision tower may need a library that is missing.
    """
    import transformers
    from transformers.models.auto import modeling_auto as auto

    usual = [getattr(auto, f"MODEL_{task}MAPPING_NAMES").get(config.model_type) for task in _TASKS]
    names = [name for name in (*(config.architectures or ()), *usual) if isinstance(name, str)]
    classes = [getattr(transformers, name, None) for name in names]
    with suppress(ImportError):
        code = import_module(type(config).__module__.replace(".configuration_", ".modeling_"))
        others = (item for name, item in vars(code).items() if "PreTrained" not in name)
        classes += [item for item in others if getattr(item, "config_class", None) is type(config)]
    yield from ((item, config) for item in dict.fromkeys(classes) if hasattr(item, "_from_config"))
    for name in _TEXT_SECTIONS:
        if hasattr(part := getattr(config, name, None), "model_type"):
            yield from _models_for(part)
