"""Text to token ids. Everything that encodes text goes through `open_encoder`."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from primezeta.text.model_files import find_model_files

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(frozen=True)
class Encoder:
    encode: Callable[[Sequence[str]], list[list[int]]]
    """The ids of each text, with no special token added, no truncation and no padding."""
    sha256: str
    """Changes with anything that could change the ids."""


def encoder_of(tokenizer: "Tokenizer") -> Encoder:
    # Many a tokenizer.json is saved with these on; they would cut or pad every document.
    tokenizer.no_truncation()
    tokenizer.no_padding()

    def encode(texts: Sequence[str]) -> list[list[int]]:
        return [item.ids for item in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    return Encoder(encode, hashlib.sha256(tokenizer.to_str().encode()).hexdigest())


def open_encoder(source: str | Path, revision: str | None = None) -> Encoder:
    """The encoder of a tokenizer's file, a model folder or a Hugging Face name."""
    from tokenizers import Tokenizer

    file = find_model_files(str(source), revision).tokenizer
    return encoder_of(Tokenizer.from_str(file.read_text(encoding="utf-8-sig")))
