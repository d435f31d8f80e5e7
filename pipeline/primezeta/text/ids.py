"""A corpus as token ids."""

from primezeta.inputs.corpus.encoding import encode_parts
from primezeta.inputs.corpus.reader import read_corpus

__all__ = ["encode_parts", "read_corpus"]
