"""What must hold for the arrays of any codebook, wherever they were read from."""

from collections.abc import Mapping

import numpy as np

from primezeta.errors import DamagedFileError
from primezeta.store.codebook import Codebook
from primezeta.tables.assign.aliases import count_distinct_rows
from primezeta.tables.assign.roots import CELLS, ROOTS, Roots, Table, cells_of, table_from_roots

_CHUNK_BLOCKS = 2**15


def check_roots(roots: Roots, table: Table, shown: object) -> None:
    """Raise unless every block of `table` is the root that `roots` says it is."""
    rows = _CHUNK_BLOCKS // roots.shape[1]
    for start in range(0, len(roots), rows):
        numbers, values = roots[start : start + rows], table[start : start + rows]
        wrong = table_from_roots(numbers & 15).view(np.uint64) != values.view(np.uint64)
        if numbers.max() < len(ROOTS) and not wrong.any():
            continue
        row, block = np.argwhere(wrong | (numbers >= len(ROOTS)))[0]
        vector = values[row, 8 * block : 8 * block + 8].tolist()
        problem = (
            f"is root {ROOTS.tolist().index(vector)}, but 'roots' says {numbers[row, block]}"
            if vector in ROOTS.tolist()
            else f"is {vector}, which is not one of the 16 roots"
        )
        raise DamagedFileError(f"{shown}: token {start + row}, block {block} {problem}")


def check_digest(book: Codebook, declared: str, shown: object) -> None:
    if book.digest != declared:
        raise DamagedFileError(
            f"{shown} declares table_sha256 {declared}, but the table's digest is {book.digest}"
        )


def check_counts(book: Codebook, declared: Mapping[str, object], shown: object) -> None:
    """Recount the `declared` figures, and hold the table to what its arm promises."""
    recipe = book.recipe
    cells = np.bincount(cells_of(book.roots), minlength=CELLS)
    counted = {
        "distinct_vectors": count_distinct_rows(book.roots),
        "cell_collision_pairs": int((cells * (cells - 1) // 2).sum()),
        "min_cell": int(cells.min()),
        "max_cell": int(cells.max()),
    }
    for name, figure in declared.items():
        if figure != counted[name]:
            raise DamagedFileError(
                f"{shown} declares {name} {figure}, but the table has {counted[name]}"
            )
    if recipe.is_injective and counted["distinct_vectors"] < recipe.vocabulary:
        raise DamagedFileError(
            f"{book.source} is not a table of {recipe.arm}: only {counted['distinct_vectors']:,} "
            f"of its {recipe.vocabulary:,} rows are distinct"
        )
    if recipe.keeps_quota and counted["max_cell"] > recipe.quota:
        raise DamagedFileError(
            f"{book.source} is not a table of {recipe.arm}: a cell holds {counted['max_cell']:,} "
            f"tokens, over the quota of {recipe.quota:,}"
        )
