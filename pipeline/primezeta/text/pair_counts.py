"""How often each token directly follows each other: all that a table needs from a corpus."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from primezeta.errors import DamagedFileError

MAX_PAIRS = 1 << 28
"""The most distinct pairs that a corpus may have."""
_COLUMNS = {"first": "<i4", "second": "<i4", "count": "<i8"}
_DIGEST = "counts_sha256"
_TOTALS = ("documents", "tokens", "skipped", "encoded")
_GROUP_ROWS = 1 << 20


@dataclass(frozen=True, eq=False)
class PairCounts:
    """One item for each pair that occurs, sorted by `first` and then by `second`."""

    first: NDArray[np.int32]
    second: NDArray[np.int32]
    count: NDArray[np.int64]

    @classmethod
    def empty(cls, size: int) -> Self:
        """Room for so many pairs."""
        return cls(*(np.empty(size, kind) for kind in _COLUMNS.values()))

    @property
    def columns(self) -> list[NDArray[Any]]:
        return [np.ascontiguousarray(getattr(self, name), kind) for name, kind in _COLUMNS.items()]

    @cached_property
    def sha256(self) -> str:
        """SHA-256 of the three columns in turn, little-endian. A recipe names its data by this."""
        digest = hashlib.sha256()
        for column in self.columns:
            digest.update(column.data)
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


def write_counts(path: Path, counted: Counted) -> None:
    """As Parquet: the three columns, with their digest and the totals in the footer."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from primezeta._util.arrow import to_arrow

    footer = {_DIGEST: counted.pairs.sha256} | {key: str(getattr(counted, key)) for key in _TOTALS}
    columns = list(map(to_arrow, counted.pairs.columns))
    pq.write_table(
        pa.Table.from_arrays(columns, list(_COLUMNS), metadata=footer),
        path,
        row_group_size=_GROUP_ROWS,
        compression="zstd",
        use_dictionary=False,
        column_encoding="DELTA_BINARY_PACKED",
        write_page_checksum=True,
    )


def read_counts_digest(path: Path) -> str:
    """The digest that the footer claims. The counts are not read."""
    with _opened(path) as (_, footer):
        return footer[_DIGEST]


def read_counts(path: Path) -> Counted:
    """The counts, checked against their digest."""
    from primezeta._util.arrow import to_numpy

    with _opened(path) as (file, footer):
        if (rows := file.metadata.num_rows) > MAX_PAIRS:
            raise ValueError(f"{rows:,} pairs are over the limit of {MAX_PAIRS:,}")
        pairs, done = PairCounts.empty(rows), 0
        for batch in file.iter_batches(_GROUP_ROWS):
            for name in _COLUMNS:
                getattr(pairs, name)[done : done + len(batch)] = to_numpy(batch[name])
            done += len(batch)
        counted = Counted(pairs, *(int(footer[key]) for key in _TOTALS))
        if pairs.sha256 != footer[_DIGEST]:
            raise ValueError("the counts do not have the digest that it records")
        if pairs.count.sum() != counted.tokens - counted.documents:
            raise ValueError("the counts do not add up to the totals that it records")
    return counted


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, str]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
            # Files of release 2 do not say how many tokens were encoded.
            stored = {b"encoded": b"0"} | (file.schema_arrow.metadata or {})
            yield file, {key: stored[key.encode()].decode() for key in (_DIGEST, *_TOTALS)}
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DamagedFileError(f"{path} is not a sound file of pair counts: {cause}") from None
