"""How often each token directly follows each other: all that a table needs from a corpus."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

MAX_PAIRS = 1 << 28
"""The most distinct pairs that a corpus may have."""
PAIR_BYTES = 16


@dataclass(frozen=True, eq=False)
class PairCounts:
    """One item for each pair that occurs, sorted by `first` and then by `second`."""

    first: NDArray[np.int32]
    second: NDArray[np.int32]
    count: NDArray[np.int64]

    @cached_property
    def sha256(self) -> str:
        """SHA-256 of the three columns in turn, little-endian. A recipe names its data by this."""
        digest = hashlib.sha256()
        for column, kind in ((self.first, "<i4"), (self.second, "<i4"), (self.count, "<i8")):
            digest.update(np.ascontiguousarray(column, kind).data)
        return digest.hexdigest()

    def frequencies(self, vocabulary: int) -> NDArray[np.int64]:
        """How often each token follows another."""
        totals = np.zeros(vocabulary, np.int64)
        np.add.at(totals, self.second, self.count)
        return totals

    def frequency_order(self, vocabulary: int) -> NDArray[np.int32]:
        """The ids from the commonest to the rarest, the lower id first on a tie."""
        return np.argsort(-self.frequencies(vocabulary), kind="stable").astype(np.int32)


@dataclass(frozen=True, eq=False)
class Counted:
    """A corpus's pairs, and how much was read to count them."""

    pairs: PairCounts
    documents: int
    tokens: int
    skipped: int
    """Rows and files that were null or had no token. They are not among `documents`."""
    encoded: int = 0
    """How many of the tokens the tokenizer made from text. The rest were given as ids."""
