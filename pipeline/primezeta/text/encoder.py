"""Text to token ids."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from primezeta.inputs.tokenizer.model_files import TokenizerSource, find_model_files


@dataclass(frozen=True)
class Encoder:
    encode: Callable[[Sequence[str]], list[list[int]]]
    """The ids of each text, with no special token added, no dropout, truncation or padding."""


def open_encoder(source: TokenizerSource, revision: str | None = None) -> Encoder:
    """The encoder of a tokenizer's file, a model folder, a Hugging Face name or a live object."""
    from primezeta.inputs.tokenizer.vocabulary import read_live, read_vocabulary

    if not isinstance(source, str | os.PathLike):
        return Encoder(read_live(source, revision).encode)
    return Encoder(read_vocabulary(find_model_files(os.fspath(source), revision)).encode)
