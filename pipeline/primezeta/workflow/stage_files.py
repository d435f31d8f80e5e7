"""Stage files: Parquet written and read a row group at a time, with a checksum beside each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from primezeta.files.arrow import to_arrow, to_numpy
from primezeta.workflow.seals import check_seal, sealed_path

Columns = Mapping[str, NDArray[Any]]
"""Arrays of equal length. One with two dimensions is stored as a list column."""

_COUNTING = ("token_id", "block")
_REPETITIVE = ("log_prime", "roots.list.element")


def write_stage(path: Path, stamp: str, groups: Iterable[Columns]) -> None:
    """Write each item of `groups` as one row group."""
    with sealed_path(path, stamp) as partial, ExitStack() as stack:
        writer = None
        for columns in groups:
            arrays = {name: to_arrow(values) for name, values in columns.items()}
            fields = [pa.field(name, array.type, nullable=False) for name, array in arrays.items()]
            schema = pa.schema(fields)
            writer = writer or stack.enter_context(
                # Phases and spinors are noise to a compressor.
                pq.ParquetWriter(
                    partial,
                    schema,
                    compression="none",
                    use_dictionary=list(_REPETITIVE),
                    column_encoding={n: "DELTA_BINARY_PACKED" for n in _COUNTING if n in arrays},
                    write_statistics=["token_id"],
                )
            )
            table = pa.Table.from_arrays(list(arrays.values()), schema=schema)
            writer.write_table(table, row_group_size=len(table))


def read_groups(paths: Sequence[Path], stamp: str, names: Sequence[str]) -> Iterator[Columns]:
    """These columns of each row group in turn, from files that pass their checksums."""
    for path in paths:
        check_seal(path, stamp)
        with pq.ParquetFile(path) as file:
            for index in range(file.num_row_groups):
                group = file.read_row_group(index, columns=list(names), use_threads=False)
                yield {name: to_numpy(group[name].combine_chunks()) for name in names}


def read_stage(paths: Sequence[Path], stamp: str, *names: str) -> list[NDArray[Any]]:
    """These columns whole, gathered over the files, as writable arrays."""
    groups = list(read_groups(paths, stamp, names))
    return [np.concatenate([group[name] for group in groups]) for name in names]
