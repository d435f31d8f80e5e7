"""What a table needs to know about a tokenizer: its size, its tokens and their fingerprint."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from primezeta.errors import InputError


@dataclass(frozen=True)
class TokenMap:
    """A tokenizer's tokens by id, and the shape of its model's embedding."""

    texts: list[str | None] = field(repr=False)
    """One item a row of the table; None where an id has no token."""
    width: int | None
    """The embedding width in the model's config, if there is one."""
    source: str
    """The path or Hugging Face name, as given."""
    commit: str | None = None
    """The commit that a Hugging Face name resolved to; None for local files."""

    @property
    def size(self) -> int:
        """The number of rows that the table needs."""
        return len(self.texts)

    @property
    def tokens(self) -> int:
        """The number of rows that have a token."""
        return self.size - self.texts.count(None)

    @cached_property
    def sha256(self) -> str:
        return fingerprint(self.texts)

    def id_of(self, text: str) -> int:
        """The id of the token that is spelt exactly so."""
        if text in self.texts:
            return self.texts.index(text)
        bare = _bare(text)
        close = [known for known in self.texts if bare and known and _bare(known) == bare]
        hint = f"did you mean {' or '.join(map(repr, close[:3]))}? If not, " if close else ""
        raise InputError(
            f"{self.source} has no token {text!r}: {hint}spell it as tokenizer.json does, "
            "or give its id"
        )


def _bare(text: str) -> str:
    """A token without its case, brackets and word-start marks, which people leave out."""
    return text.strip(" <>[]|Ġ▁#").casefold()


def fingerprint(texts: Sequence[str | None]) -> str:
    """SHA-256 of the `[id, text]` pairs as compact ASCII JSON. Unused rows do not count."""
    pairs = [pair for pair in enumerate(texts) if pair[1] is not None]
    return hashlib.sha256(json.dumps(pairs, separators=(",", ":")).encode()).hexdigest()


def read_tokenizer(source: str | Path, revision: str | None = None) -> TokenMap:
    """Read a tokenizer.json, a model folder, or the model with this name on Hugging Face."""
    from primezeta.text.model_files import find_model_files
    from primezeta.text.vocabulary import read_embedding_shape, read_texts

    files = find_model_files(str(source), revision)
    texts = read_texts(files)
    rows, width = read_embedding_shape(files.config) if files.config else (0, None)
    return TokenMap(texts + [None] * (rows - len(texts)), width, str(source), files.commit)
