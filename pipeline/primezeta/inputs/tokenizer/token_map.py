"""What a table needs to know about a tokenizer: its size, its tokens and their fingerprint."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from primezeta.errors import InputError
from primezeta.inputs.limits import checked_rows
from primezeta.inputs.tokenizer.model_files import TokenizerSource, find_model_files

if TYPE_CHECKING:
    from primezeta.inputs.tokenizer.vocabulary import Vocabulary

_NAMED_IN_A_WARNING = 8


@dataclass(frozen=True)
class TokenMap:
    """A tokenizer's tokens, laid out as the rows of a table.

    As read, it has the shape of its model's embedding. `for_build` and `resized` give it the rows
    of another table. The fingerprint is always that of the tokens that have a row.
    """

    texts: list[str | None] = field(repr=False)
    """One item a row of the table; None where an id has no token."""
    width: int | None
    """The width of the model's embedding, if it is known."""
    source: str
    """The path or Hugging Face name, as given; or what to call a live object."""
    commit: str | None = None
    """The commit that a Hugging Face name resolved to; None for local files."""
    left_out: dict[int, str] = field(default_factory=dict, repr=False)
    """The tokens beyond the last row, by id."""
    added_from: int | None = None
    """From this id on there are only added tokens; None if no token is an added one."""
    model_rows: int | None = None
    """The rows of the model's embedding, if they are known."""
    shape_is_unknown: bool = False
    """Whether there is a model's config that does not tell its rows."""
    release_1_sha256: str | None = None
    """The fingerprint that release 1 took of the same files, if it read other tokens."""
    doubt: str | None = None
    """Why the shape may not be the model's."""
    _vocabulary: "Vocabulary | None" = field(default=None, repr=False, compare=False)

    @property
    def as_read(self) -> "Vocabulary":
        """The tokenizer itself. `for_build` drops it, as a codebook is to be small and pickle."""
        assert self._vocabulary is not None
        return self._vocabulary

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.texts)

    @property
    def known_width(self) -> int:
        """The model's width, for a caller who was given no other."""
        if self.width is None:
            reason = self.doubt or "the tokenizer comes with no model width"
            raise InputError(f"give blocks or a width: {reason}")
        return self.width

    def for_build(self, vocabulary: int | None = None) -> "TokenMap":
        """The rows of a new table: the model's, unless the user asked for `vocabulary`."""
        if vocabulary is None:
            if self.shape_is_unknown:
                raise InputError(f"give the vocabulary size and the width: {self.doubt}")
            return replace(self, _vocabulary=None)
        if vocabulary < (least := self._least_rows):
            raise InputError(f"vocabulary {vocabulary:,} is below the tokenizer's {least:,} rows")
        return replace(self.resized(checked_rows(vocabulary, "the table")), _vocabulary=None)

    def fits(self, rows: int) -> bool:
        """Whether such a table leaves out only added tokens, or those that the model does."""
        return rows >= self._least_rows

    def resized(self, rows: int) -> "TokenMap":
        """The same tokens in a table of `rows` rows, which they must fit."""
        if not self.fits(rows):
            count = self.tokens + len(self.left_out)
            raise InputError(
                f"{self.source} is not this table's tokenizer: its {count:,} tokens do not fit in "
                f"the table's {rows:,} rows"
            )
        beyond = {n: text for n, text in enumerate(self.texts[rows:], rows) if text is not None}
        return replace(
            self,
            texts=self.texts[:rows] + [self.left_out.get(n) for n in range(self.size, rows)],
            left_out=beyond | {n: text for n, text in self.left_out.items() if n >= rows},
        )

    @property
    def _least_rows(self) -> int:
        own = self.size if self.added_from is None else self.added_from
        return min(own, self.model_rows or own)

    @property
    def left_out_warning(self) -> str | None:
        if not self.left_out:
            return None
        named = [f"{text[:60]!r} (id {n:,})" for n, text in self.left_out.items()]
        more = len(named) - _NAMED_IN_A_WARNING
        return (
            f"{self.source} has tokens beyond the table's {self.size:,} rows, which are left out: "
            f"{', '.join(named[:_NAMED_IN_A_WARNING])}{f' and {more:,} more' if more > 0 else ''}"
        )

    @property
    def warnings(self) -> list[str]:
        """What to tell whoever builds a table of these rows."""
        notes = [note for note in (self.doubt, self.left_out_warning) if note]
        if self.size < (rows := self.model_rows or 0):
            notes.append(f"the table has {self.size:,} rows, but {self.source}'s model {rows:,}")
        return notes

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
        if text in self.left_out.values():
            raise InputError(f"the token {text!r} is beyond the table's {self.size:,} rows")
        raise InputError(
            f"{self.source} has no token {text!r}: spell it as tokenizer.json does, where Ġ or ▁ "
            "may stand for a space before it, or give its id"
        )


def fingerprint(texts: Sequence[str | None]) -> str:
    """SHA-256 of the `[id, text]` pairs as compact ASCII JSON. Unused rows do not count."""
    pairs = [pair for pair in enumerate(texts) if pair[1] is not None]
    return hashlib.sha256(json.dumps(pairs, separators=(",", ":")).encode()).hexdigest()


def read_tokenizer(
    source: TokenizerSource, revision: str | None = None, *, sized: bool = True
) -> TokenMap:
    """Read a tokenizer's file, a model folder, a model on Hugging Face, or a live object.

    Unless it is to be `sized`, the model's shape is not looked for, which may take seconds.
    """
    from primezeta.inputs.tokenizer.model_shape import ModelShape, read_model_shape
    from primezeta.inputs.tokenizer.vocabulary import read_live, read_vocabulary

    if not isinstance(source, str | os.PathLike):
        read, name = read_live(source, revision), f"the given {type(source).__name__}"
        return TokenMap(read.texts, None, name, added_from=read.added_from, _vocabulary=read)
    files = find_model_files(os.fspath(source), revision)
    read, shape = read_vocabulary(files), ModelShape()
    if (config := files.others.get("config.json")) and sized:
        shape = read_model_shape(files.settings("config.json"), config)
    elif not config and "tokenizer_config.json" in files.others:
        shape = ModelShape(
            doubt=f"{source} has no config.json, so the table is not sized for a model, which may "
            "have more rows than tokens: put the model's config.json there"
        )
    tokens = TokenMap(
        read.texts,
        shape.width,
        str(source),
        files.commit,
        added_from=read.added_from,
        model_rows=shape.rows,
        shape_is_unknown=bool(config and shape.doubt and not shape.rows),
        release_1_sha256=fingerprint(read.release_1_texts) if read.release_1_texts else None,
        doubt=shape.doubt,
        _vocabulary=read,
    )
    return tokens.resized(checked_rows(shape.rows, config)) if shape.rows else tokens
