"""Let transformers read a tokenizer whose ids depend on one of its classes."""

import json
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from primezeta.errors import InputError
from primezeta.inputs.tokenizer.added_tokens import read_settings
from primezeta.inputs.tokenizer.model_files import TOKENIZER, ModelFiles
from primezeta.inputs.tokenizer.transformers_calls import INSTALL, contained


def names_a_class(files: ModelFiles) -> bool:
    """Whether the settings name a tokenizer class or an architecture, and bring no code for it."""
    tokenizer, model = read_settings(files.tokenizer_config), read_settings(files.config)
    named = tokenizer.get("tokenizer_class") or model.get("tokenizer_class")
    return bool(named or model.get("model_type")) and "auto_map" not in tokenizer


def convert(files: ModelFiles) -> Any | None:
    """The tokenizer as transformers loads it; None if it has no class for the model."""
    if find_spec("transformers") is None:
        raise InputError(
            f"{files.tokenizer} comes without a {TOKENIZER}, and the model's tokenizer class may "
            f"renumber or add tokens: {INSTALL}, or give that file alone to keep its own ids"
        )
    model, settings = read_settings(files.config), read_settings(files.tokenizer_config)
    # A copy, so that transformers sees the files that were found and no others.
    with TemporaryDirectory() as folder, contained() as transformers:
        from transformers.models.auto import tokenization_auto as auto

        named = settings.get("tokenizer_class") or model.get("tokenizer_class")
        name = named or auto.TOKENIZER_MAPPING_NAMES.get(model["model_type"])
        if name is None or auto.tokenizer_class_from_name(name.removesuffix("Fast")) is None:
            return None
        for path in files.paths:
            Path(folder, path.name).write_bytes(_tidy(path))
        # The rest of the model's config has no say in its tokens, and need not be valid here.
        kept = {key: model[key] for key in ("model_type", "tokenizer_class") if model.get(key)}
        Path(folder, "config.json").write_text(json.dumps(kept))
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def _tidy(path: Path) -> bytes:
    """A text file without its BOM, carriage returns and empty lines; any other as it is."""
    if path.suffix not in (".json", ".txt"):
        return path.read_bytes()
    lines = (line.strip(" ") for line in path.read_text(encoding="utf-8-sig").split("\n"))
    return "".join(f"{line}\n" for line in lines if line).encode()
