"""Text to token ids. Everything that encodes text goes through `open_encoder`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from primezeta._util.terminal import say
from primezeta.inputs.tokenizer.model_files import find_model_files

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(frozen=True)
class Encoder:
    encode: Callable[[Sequence[str]], list[list[int]]]
    """The ids of each text, with no special token added, no dropout, truncation or padding."""


def encoder_of(tokenizer: "Tokenizer") -> Encoder:
    # Many a tokenizer.json is saved with these on; they would cut, pad or jumble every document.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if hasattr(tokenizer.model, "dropout"):
        tokenizer.model.dropout = None

    def encode(texts: Sequence[str]) -> list[list[int]]:
        return [item.ids for item in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    return Encoder(encode)


def open_encoder(source: str | Path, revision: str | None = None) -> Encoder:
    """The encoder of a tokenizer's file, a model folder or a Hugging Face name."""
    from primezeta.inputs.tokenizer.vocabulary import OtherLibrary, read_vocabulary

    tokenizer = read_vocabulary(find_model_files(str(source), revision)).tokenizer
    if not isinstance(tokenizer, OtherLibrary):
        return encoder_of(tokenizer)
    if tokenizer.caveat:
        say(f"warning: {tokenizer.caveat}")
    return Encoder(tokenizer.encode)
