"""Counts as Parquet: the three columns, with their digest and totals in the footer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from primezeta.errors import DamagedFileError
from primezeta.text.pair_counts import MAX_PAIRS, Counted, PairCounts

_COLUMNS = {"first": np.int32, "second": np.int32, "count": np.int64}
_DIGEST = "counts_sha256"
_TOTALS = ("documents", "tokens", "skipped", "encoded")
_GROUP_ROWS = 1 << 20


def write_counts(path: Path, counted: Counted) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from primezeta._util.arrow import to_arrow

    footer = {_DIGEST: counted.pairs.sha256} | {key: str(getattr(counted, key)) for key in _TOTALS}
    columns = [np.asarray(getattr(counted.pairs, name), kind) for name, kind in _COLUMNS.items()]
    pq.write_table(
        pa.Table.from_arrays(list(map(to_arrow, columns)), list(_COLUMNS), metadata=footer),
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
        columns: dict[str, Any] = {name: np.empty(rows, kind) for name, kind in _COLUMNS.items()}
        done = 0
        for batch in file.iter_batches(_GROUP_ROWS):
            for name, column in columns.items():
                column[done : done + len(batch)] = to_numpy(batch[name])
            done += len(batch)
        counted = Counted(PairCounts(**columns), *(int(footer[key]) for key in _TOTALS))
        if counted.pairs.sha256 != footer[_DIGEST]:
            raise ValueError("the counts do not have the digest that it records")
        if counted.pairs.count.sum() != counted.tokens - counted.documents:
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
