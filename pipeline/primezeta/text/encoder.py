"""Text to token ids. Everything that encodes text goes through `open_encoder`."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from primezeta.terminal import say
from primezeta.text.model_files import find_model_files
from primezeta.text.tokenizer import fingerprint

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(frozen=True)
class Encoder:
    encode: Callable[[Sequence[str]], list[list[int]]]
    """The ids of each text, with no special token added, no dropout, truncation or padding."""
    sha256: str
    """Changes with anything that could change the ids."""


def encoder_of(tokenizer: "Tokenizer") -> Encoder:
    # Many a tokenizer.json is saved with these on; they would cut, pad or jumble every document.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if hasattr(tokenizer.model, "dropout"):
        tokenizer.model.dropout = None

    def encode(texts: Sequence[str]) -> list[list[int]]:
        return [item.ids for item in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    # The library does not save this one setting with the others.
    identity = tokenizer.to_str() + " split special tokens" * tokenizer.encode_special_tokens
    return Encoder(encode, hashlib.sha256(identity.encode()).hexdigest())


def open_encoder(source: str | Path, revision: str | None = None) -> Encoder:
    """The encoder of a tokenizer's file, a model folder or a Hugging Face name."""
    from primezeta.text.vocabulary import OtherLibrary, read_vocabulary

    texts, _, tokenizer, _ = read_vocabulary(find_model_files(str(source), revision))
    if not isinstance(tokenizer, OtherLibrary):
        return encoder_of(tokenizer)
    if tokenizer.caveat:
        say(f"warning: {tokenizer.caveat}")
    identity = fingerprint(texts).encode() + tokenizer.identity
    return Encoder(tokenizer.encode, hashlib.sha256(identity).hexdigest())
