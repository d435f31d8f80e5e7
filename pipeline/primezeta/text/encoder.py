"""Text to token ids. Everything that encodes text goes through `open_encoder`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from primezeta.inputs.tokenizer.model_files import find_model_files

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass(frozen=True)
class Encoder:
    encode: Callable[[Sequence[str]], list[list[int]]]
    """The ids of each text, with no special token added, no dropout, truncation or padding."""


def encoder_of(tokenizer: "Tokenizer") -> Encoder:
    from primezeta.inputs.tokenizer.vocabulary import encoding_with

    return Encoder(encoding_with(tokenizer))


def open_encoder(source: str | Path, revision: str | None = None) -> Encoder:
    """The encoder of a tokenizer's file, a model folder or a Hugging Face name."""
    from primezeta.inputs.tokenizer.vocabulary import read_vocabulary

    return Encoder(read_vocabulary(find_model_files(str(source), revision)).encode)
