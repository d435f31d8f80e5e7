"""Calling transformers on someone else's files, with no code of theirs run."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


@contextmanager
def contained() -> Iterator[Any]:
    """transformers, kept quiet and off the network: some configs name other models to fetch."""
    import transformers
    from huggingface_hub import constants

    offline, verbosity = constants.HF_HUB_OFFLINE, transformers.logging.get_verbosity()
    constants.HF_HUB_OFFLINE = True
    transformers.logging.set_verbosity(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield transformers
    finally:
        constants.HF_HUB_OFFLINE = offline
        transformers.logging.set_verbosity(verbosity)


def load_from(kind: str, files: Mapping[str, Path | dict[str, Any]]) -> Any:
    """What a class of transformers loads from these files, or JSON objects, and no others."""
    with TemporaryDirectory() as folder, contained() as transformers:
        for name, file in files.items():
            content = json.dumps(file).encode() if isinstance(file, dict) else _tidy(file)
            Path(folder, name).write_bytes(content)
        return getattr(transformers, kind).from_pretrained(folder, trust_remote_code=False)


def _tidy(path: Path) -> bytes:
    """A text file without its BOM, carriage returns and empty lines; any other as it is."""
    if path.suffix not in (".json", ".txt"):
        return path.read_bytes()
    # In BERT's list, a line's number is its token's id.
    lines = path.read_text(encoding="utf-8-sig").rstrip("\n").split("\n")
    if path.name != "vocab.txt":
        lines = [line.strip(" ") for line in lines if line.strip(" ")]
    return "".join(f"{line}\n" for line in lines).encode()
