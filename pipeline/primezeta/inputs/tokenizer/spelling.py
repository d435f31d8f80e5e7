"""The bytes that a tokenizer's tokens stand for, and the tokens into which it cuts any bytes."""

import re
from functools import cache
from itertools import pairwise
from typing import Any

from tokenizers import Tokenizer, models

from primezeta.errors import InputError
from primezeta.inputs.tokenizer.vocabulary import BYTE_LETTERS, Vocabulary

_BYTE_OF_LETTER = {letter: byte for byte, letter in enumerate(BYTE_LETTERS)}
_BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")
_STRAY_BYTE = re.compile("([\udc80-\udcff])")
# Appended to a SentencePiece model, these protobuf fields turn off its normaliser's
# `add_dummy_prefix` and `remove_extra_whitespaces`.
_SPACES_AS_THEY_ARE = b"\x1a\x04\x18\x00\x20\x00"


class Spelling:
    """`space` is how tokens spell one: Ġ if each letter is a byte, often ▁, and "" in WordPiece."""

    def __init__(self, vocabulary: Vocabulary, source: str) -> None:
        self.ids = {text: n for n, text in enumerate(vocabulary.texts) if text is not None}
        self._engine = engine = vocabulary.engine
        self._model: Any = getattr(engine, "model", None)
        self._inside: str = getattr(self._model, "continuing_subword_prefix", None) or ""
        self._joins = cache(lambda letter: self._words(self._normalised(letter), "q")[0] != "q")
        if engine is None or getattr(self._model, "end_of_word_suffix", None):
            raise InputError(
                f"vectors cannot be carried to or from {source}, which is no byte-level BPE, "
                "SentencePiece or WordPiece tokenizer: use vectors and a table of one tokenizer"
            )
        if isinstance(engine, Tokenizer):
            self.space = "".join(self._words(self._normalised("a b"))).partition("a")[2][:-1]
        elif isinstance(engine, dict):
            self.space = "Ġ"
        else:
            self.space, self._engine = "▁", type(engine)()
            proto = engine.serialized_model_proto()
            self._engine.LoadFromSerializedProto(proto + _SPACES_AS_THEY_ARE)
        if isinstance(self._model, models.WordPiece):
            # A word that starts with this stand-in for a token goes on with `##` pieces.
            self._model = models.WordPiece(
                engine.get_vocab(with_added_tokens=False) | {"\0": 0},
                unk_token=self._model.unk_token,
                continuing_subword_prefix=self._inside,
            )

    def bytes_of(self, token: str) -> bytes:
        """What an ordinary token stands for."""
        text = token.removeprefix(self._inside) or token
        if self.space == "Ġ":
            return text.translate(_BYTE_OF_LETTER).encode("latin-1", "backslashreplace")
        if byte := _BYTE_TOKEN.fullmatch(text):
            return bytes.fromhex(byte[1])
        if self.space:
            return text.replace(self.space, " ").encode()
        # Punctuation is split off whether or not a space comes before it.
        return (f" {text}" if text == token and self._joins(text[:1]) else text).encode()

    def cut(self, data: bytes) -> list[str]:
        """The pieces of `data` in the middle of a text. An unknown one may be no token at all."""
        # Text alternates with the bytes that are no UTF-8, which normalisers cannot take.
        runs = _STRAY_BYTE.split(data.decode(errors="surrogateescape"))
        runs[::2] = map(self._normalised, runs[::2])
        if self.space == "Ġ":
            data = "".join(runs).encode(errors="surrogateescape")
            return self._cut_word(data.decode("latin-1").translate(BYTE_LETTERS))
        pieces: list[str] = []
        for at, run in enumerate(runs):
            if at % 2:
                pieces.append(f"<0x{ord(run) & 0xFF:02X}>")
            elif self.space:
                pieces += self._cut_word(run.replace(" ", self.space))
            else:
                first, *others = self._words(run, "q")
                rest = first[1:] and "\0" * bool(self._inside) + first[1:]
                pieces += (piece for word in (rest, *others) for piece in self._cut_word(word))
        return pieces

    def _normalised(self, text: str) -> str:
        """Between two letters, the text neither gains a prefix nor loses its outer spaces."""
        if (normaliser := getattr(self._engine, "normalizer", None)) is None:
            return text
        # No accent combines with a q.
        return str(normaliser.normalize_str(f"q{text}q")).partition("q")[2].rpartition("q")[0]

    def _words(self, text: str, before: str = "") -> list[str]:
        if (splitter := self._engine.pre_tokenizer) is None:
            return [before + text]
        return [word for word, _ in splitter.pre_tokenize_str(before + text)]

    def _cut_word(self, word: str) -> list[str]:
        if not word:
            return []
        if isinstance(self._engine, dict):
            return _merged(word, self._engine)
        if self._model is None:
            return [*self._engine.id_to_piece(self._engine.encode(word.replace("▁", " ")))]
        try:
            tokens = self._model.tokenize(word)
        except Exception:  # A model without an unknown token raises nothing narrower.
            return []
        unknown = getattr(self._model, "unk_token", None)
        return [token.value for token in tokens if token.value != unknown]


def _merged(word: str, ranks: dict[str, int]) -> list[str]:
    """tiktoken's rule: join the neighbours that make the token of lowest rank, while any do."""
    parts = list(word)
    while found := [
        (ranks[a + b], n) for n, (a, b) in enumerate(pairwise(parts)) if a + b in ranks
    ]:
        _, at = min(found)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts
