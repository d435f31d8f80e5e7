"""Ask an architecture for the shape of its embedding, by building it without any weights."""

import importlib
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from primezeta.errors import InputError
from primezeta.inputs.tokenizer.transformers_calls import contained

TEXT_SECTIONS = ("text_config", "llm_config", "language_config", "thinker_config")
"""Where a multimodal model's config describes its language model."""

_MAX_MODULES = 50_000


def built_shape(fields: Mapping[str, Any]) -> tuple[int, int] | None:
    """The rows and width for a config.json's fields; None if transformers lacks its model type.

    Raises `InputError`, with the end of a sentence, if the model gives no answer.
    """
    with contained() as transformers, no_hub_kernels():
        if fields["model_type"] not in transformers.CONFIG_MAPPING:
            return None
        try:
            config = _load_config(transformers, fields)
        except Exception as error:
            raise InputError(f"transformers refuses it ({_brief(error)})") from None
        reasons = []
        for part in _with_text_parts(config):
            for model_class in _model_classes(transformers, part):
                try:
                    model = _build(model_class, part)
                except InputError:
                    raise
                except Exception as error:
                    reasons.append(f"transformers cannot build the model ({_brief(error)})")
                    continue
                if shape := _embedding_shape(model):
                    return shape
                reasons.append(f"{model_class.__name__} declares no embedding of tokens")
                break
        raise InputError(reasons[0] if reasons else "transformers has no model class for it")


@contextmanager
def no_hub_kernels() -> Iterator[None]:
    """Importing or building some models loads kernels from Hugging Face's cache: remote code."""
    with ExitStack() as patches:
        if find_spec("kernels"):
            # transformers first, or it would import the stand-in and keep it.
            for name in (
                "transformers.integrations.hub_kernels.get_kernel_hub",
                "kernels.get_kernel",
            ):
                patches.enter_context(patch(name, side_effect=FileNotFoundError, create=True))
        yield


def _load_config(transformers: Any, fields: Mapping[str, Any]) -> Any:
    """Through a file, as only then does transformers decode its own spelling of infinity."""

    def without_kernels(section: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in section.items() if "_implementation" not in key}

    with TemporaryDirectory() as folder:
        kept = json.loads(json.dumps(fields), object_hook=without_kernels)
        Path(folder, "config.json").write_text(json.dumps(kept))
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def _with_text_parts(config: Any) -> Iterator[Any]:
    """A dual encoder has no one input, and a vision tower may need a library that is not here."""
    yield config
    for name in TEXT_SECTIONS:
        if hasattr(part := getattr(config, name, None), "model_type"):
            yield from _with_text_parts(part)


def _model_classes(transformers: Any, config: Any) -> list[Any]:
    """The class that the config names, then the usual ones, then all that take such a config."""
    from transformers.models.auto import modeling_auto as auto

    usual = (
        auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
        auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
        auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
        auto.MODEL_MAPPING_NAMES,
    )
    names = [*(config.architectures or ()), *(names.get(config.model_type) for names in usual)]
    try:
        code = importlib.import_module(
            type(config).__module__.replace(".configuration_", ".modeling_")
        )
    except ImportError:
        code = None
    classes = [getattr(transformers, name, None) for name in names if isinstance(name, str)]
    classes += [
        item
        for name, item in (vars(code) if code else {}).items()
        if getattr(item, "config_class", None) is type(config) and "PreTrained" not in name
    ]
    return [
        item
        for item in dict.fromkeys(classes)
        if isinstance(item, type) and issubclass(item, transformers.PreTrainedModel)
    ]


def _build(model_class: Any, config: Any) -> Any:
    import torch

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
        return model_class._from_config(config, attn_implementation="eager")


def _embedding_shape(model: Any) -> tuple[int, int] | None:
    try:
        layer = model.get_input_embeddings()
    except (NotImplementedError, AttributeError):
        return None
    # Models of images and sound answer with a convolution or a linear map.
    if not hasattr(layer, "padding_idx"):
        return None
    rows, width = layer.weight.shape
    return rows, width


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
