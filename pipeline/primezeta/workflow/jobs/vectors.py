"""Each token's vector, from counts or from a matrix. All arms that use it share the one file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from primezeta._util.threads import row_chunks
from primezeta.errors import InputError
from primezeta.tables.data import Data
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Inputs
from primezeta.text.counting import read_counts
from primezeta.workflow import origins
from primezeta.workflow.stage_files import Columns, write_stage

_GROUP_VALUES = 1 << 22


def write(
    recipe: Recipe,
    counts: list[Path],
    out: Path,
    threads: int,
    vectors: str | None = None,
    vectors_key: str | None = None,
) -> None:
    matrix = Data(vectors=vectors, vectors_key=vectors_key).matrix if not counts else None
    inputs = Inputs(data=matrix or read_counts(*counts).pairs)
    if inputs.data_sha256 != recipe.data_sha256:
        raise InputError(f"the {recipe.needs} changed while the build was running")
    values = inputs.token_vectors(recipe, threads).values
    ids = np.arange(recipe.vocabulary, dtype=np.int32)
    chunks = row_chunks(len(ids), values.shape[1], _GROUP_VALUES)
    groups: Iterator[Columns] = ({"token_id": ids[rows], "vector": values[rows]} for rows in chunks)
    write_stage(out, origins.of_vectors(recipe), groups)
