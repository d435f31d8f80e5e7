"""Stage files: Parquet written and read a row group at a time, with a checksum beside each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from primezeta._util.arrow import to_arrow, to_numpy
from primezeta.workflow.checksum_files import check_output, recorded_path

Columns = Mapping[str, NDArray[Any]]
"""Arrays of equal length. One with two dimensions is stored as a list column."""

_COUNTING = ("token_id", "block")
_REPETITIVE = ("roots.list.element",)


def write_stage(path: Path, origin: str, groups: Iterable[Columns]) -> None:
    """Write each item of `groups` as one row group."""
    with recorded_path(path, origin) as partial, ExitStack() as stack:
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


def read_groups(
    paths: Sequence[Path], origin: str, names: Sequence[str] | None = None
) -> Iterator[Columns]:
    """These columns, or all, of each row group in turn, from files that pass their checksums."""
    for path in paths:
        check_output(path, origin)
        with pq.ParquetFile(path) as file:
            for index in range(file.num_row_groups):
                group = file.read_row_group(index, columns=names, use_threads=False)
                yield {name: to_numpy(group[name].combine_chunks()) for name in group.column_names}
