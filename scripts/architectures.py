"""Size a table for every architecture in transformers, and compare it with the model's embedding.

    python scripts/architectures.py            # exits 1 if any shape is wrong
    python scripts/architectures.py --write    # first renew text/architectures.json

Each model is built on the meta device from its default config, and again with another vocabulary
and width. Its folder is then read twice: as it is here, and as if transformers were not installed.
"""

import argparse
import copy
import gc
import json
import os
import re
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest import mock

import torch
from transformers.models.auto import modeling_auto

from primezeta._util.terminal import progress
from primezeta.errors import InputError
from primezeta.inputs.tokenizer import model_shape
from primezeta.inputs.tokenizer.meta_model import built_shape, no_hub_kernels
from primezeta.inputs.tokenizer.transformers_calls import contained

WIDTH_KEYS = ("word_embed_proj_dim", "input_embedding_size", "embedding_size", "hidden_size")
WIDTH_KEYS += ("n_embd", "n_embed", "d_model", "dim", "emb_dim")
SIZING_KEY = re.compile(r"(?<!type_)vocab_size|embed\w*_(size|dim)")
AUTO_CLASSES = [names for key, names in vars(modeling_auto).items() if key.endswith("_NAMES")]


def default_fields(transformers, kind):
    with suppress(Exception):
        return json.loads(transformers.CONFIG_MAPPING[kind]().to_json_string())
    return None


def resized(fields, width_key):
    """The config with three more tokens, and twice the width under this key."""
    fields = copy.deepcopy(fields)
    section = fields.get("text_config") or fields
    if isinstance(section.get("vocab_size"), int):
        section["vocab_size"] += 3
    if width_key:
        section[width_key] *= 2
    return fields


def width_keys(fields):
    section = fields.get("text_config") or fields
    return [key for key in WIDTH_KEYS if isinstance(section.get(key), int)]


def stating_keys(fields):
    """The two keys that the embedding's shape follows, if there are such."""
    section = fields.get("text_config") or fields
    # A key that is unset by default could change the shape without showing it here.
    if any(not value and SIZING_KEY.search(key) for key, value in (fields | section).items()):
        return None
    for key in width_keys(fields):
        with suppress(InputError):
            rows, width = section.get("vocab_size"), section[key]
            if built_shape(fields) != (rows, width):
                continue
            if built_shape(resized(fields, key)) == (rows + 3, 2 * width):
                prefix = "" if section is fields else "text_config."
                return [f"{prefix}vocab_size", f"{prefix}{key}"]
    return None


def write_architectures(transformers):
    lines = []
    for kind in progress(sorted(transformers.CONFIG_MAPPING.keys()), "Finding keys"):
        fields = default_fields(transformers, kind)
        lines.append(f"{json.dumps(kind)}: {json.dumps(fields and stating_keys(fields))}")
    model_shape.ARCHITECTURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def real_shape(transformers, folder):
    """The input embedding of the first model that an Auto class can make of this folder."""
    kind = json.loads((folder / "config.json").read_text())["model_type"]
    for name in dict.fromkeys(names[kind] for names in AUTO_CLASSES if kind in names):
        with suppress(Exception), torch.device("meta"):
            model_class = getattr(transformers, name if isinstance(name, str) else name[0])
            model = model_class(transformers.AutoConfig.from_pretrained(folder))
            layer = model.get_input_embeddings()
            if layer.weight.ndim == 2 and not isinstance(layer, torch.nn.Linear):
                return tuple(layer.weight.shape)
    return None


def outcome(folder, real):
    shape = model_shape.read_model_shape(folder / "config.json")
    return "refused" if shape.unknown else "right" if shape[:2] == real else "WRONG"


def compare(transformers, folder):
    counts = Counter()
    for kind in progress(sorted(transformers.CONFIG_MAPPING.keys()), "Comparing"):
        if (fields := default_fields(transformers, kind)) is None:
            continue
        other = resized(fields, next(iter(width_keys(fields)), None))
        for label, config in (("default", fields), ("resized", other)):
            (folder / "config.json").write_text(json.dumps(config))
            if (real := real_shape(transformers, folder)) is None:
                break
            here = outcome(folder, real)
            with mock.patch.object(model_shape, "find_spec", return_value=None):
                without = outcome(folder, real)
            counts.update([(label, "with", here), (label, "without", without)])
            if here != "right" or without == "WRONG":
                print(f"{kind}, {label} {real}: {here} with transformers, {without} without")
    for (label, installed, result), count in sorted(counts.items()):
        print(f"{label} config, {installed} transformers: {count} {result}")
    return any("WRONG" in key for key in counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true", help="renew text/architectures.json")
    write = parser.parse_args().write
    gc.set_threshold(200_000)  # Collecting among so many imported classes takes most of the time.
    with contained() as transformers, no_hub_kernels(), tempfile.TemporaryDirectory() as folder:
        os.environ["PRIMEZETA_CACHE"] = folder
        print(f"transformers {transformers.__version__}")
        if write:
            write_architectures(transformers)
        sys.exit(compare(transformers, Path(folder)))


if __name__ == "__main__":
    main()
