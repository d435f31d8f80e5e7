"""Stage files: Parquet written and read a row group at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from primezeta._util.arrow import to_arrow, to_numpy
from primezeta._util.atomic import atomic_path

Columns = Mapping[str, NDArray[Any]]
"""Arrays of equal length. One with two dimensions is stored as a list column."""

_COUNTING = ("token_id", "block")
_REPETITIVE = ("roots.list.element",)


def write_stage(path: Path, groups: Iterable[Columns]) -> None:
    """Write each item of `groups` as one row group."""
    with atomic_path(path) as partial, ExitStack() as stack:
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


def read_groups(paths: Sequence[Path], names: Sequence[str]) -> Iterator[Columns]:
    """These columns of each row group in turn."""
    for path in paths:
        with pq.ParquetFile(path) as file:
            for index in range(file.num_row_groups):
                group = file.read_row_group(index, columns=names, use_threads=False)
                yield {name: to_numpy(group[name].combine_chunks()) for name in group.column_names}


def read_columns(paths: Sequence[Path], *names: str) -> list[NDArray[Any]]:
    """These columns of a stage, whole."""
    groups = list(read_groups(paths, names))
    return [np.concatenate([group[name] for group in groups]) for name in names]
