"""What a table that was read must satisfy: its own declarations and, if asked, its recipe."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from primezeta._util.chunks import row_chunks
from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.store.contents import Contents
from primezeta.store.layout import CENSUS, MANIFEST, ORDINATES, PARQUET, TENSORS
from primezeta.tables.assign.aliases import count_distinct_rows
from primezeta.tables.assign.roots import CELLS, ROOTS, Roots, Table, cells_of, table_from_roots
from primezeta.tables.data import Data
from primezeta.tables.inputs import Inputs
from primezeta.tables.recipe import DIGEST_FIELDS
from primezeta.tables.rows import PER_TOKEN_VALUES, Rows, channels_of, compute_rows, stage_digest

_CHUNK_BLOCKS = 2**15


def checked_rows(contents: Contents) -> Rows:
    """The table of a folder or archive, once it agrees with its manifest and its census."""
    rows, census, location = contents.rows(), contents.census_fields(), contents.location
    if rows.roots is not None:
        check_roots(rows.roots, rows.table, location / TENSORS)
    check_digest(rows, contents.manifest.table_sha256, location / MANIFEST)
    if census.get("table_sha256") != rows.digest:
        raise DamagedFileError(
            f"{location / CENSUS} is not the census of this table: its table_sha256 differs"
        )
    check_counts(rows, census, location / CENSUS)
    return rows


def check_roots(roots: Roots, table: Table, shown: object) -> None:
    """Raise unless every block of `table` is the root that `roots` says it is."""
    for some in row_chunks(len(roots), roots.shape[1], _CHUNK_BLOCKS):
        numbers, values = roots[some], table[some]
        wrong = table_from_roots(numbers & np.uint8(15)).view(np.uint64) != values.view(np.uint64)
        if numbers.max() < len(ROOTS) and not wrong.any():
            continue
        row, block = np.argwhere(wrong | (numbers >= len(ROOTS)))[0]
        vector = values[row, 8 * block : 8 * block + 8].tolist()
        problem = (
            f"is root {ROOTS.tolist().index(vector)}, but 'roots' says {numbers[row, block]}"
            if vector in ROOTS.tolist()
            else f"is {vector}, which is not one of the 16 roots"
        )
        raise DamagedFileError(f"{shown}: token {some.start + row}, block {block} {problem}")


def check_digest(rows: Rows, declared: str, shown: object) -> None:
    if rows.digest != declared:
        raise DamagedFileError(
            f"{shown} declares table_sha256 {declared}, but the table's digest is {rows.digest}"
        )


def check_counts(
    rows: Rows, declared: Mapping[str, object], shown: object, *, declares_cells: bool = True
) -> None:
    """Recount the `declared` figures, and hold the table to what its arm promises."""
    recipe, distinct, fullest = rows.recipe, count_distinct_rows(rows.compact), 0
    counted = {"distinct_vectors": distinct}
    if rows.roots is not None:
        cells = np.bincount(cells_of(rows.roots), minlength=CELLS)
        pairs, fullest = int((cells * (cells - 1) // 2).sum()), int(cells.max())
        if declares_cells:
            counted.update(cell_collision_pairs=pairs, min_cell=int(cells.min()), max_cell=fullest)
    for name, figure in counted.items():
        if declared.get(name) != figure:
            raise DamagedFileError(
                f"{shown} declares {name} {declared.get(name)!r:.40}, but the table has {figure}"
            )
    unlike = f"{shown} is not of a table of {recipe.arm}"
    if recipe.is_injective and distinct < recipe.vocabulary:
        raise DamagedFileError(
            f"{unlike}: only {distinct:,} of its {recipe.vocabulary:,} rows are distinct"
        )
    if recipe.keeps_quota and fullest > recipe.quota:
        raise DamagedFileError(
            f"{unlike}: a cell holds {fullest:,} tokens, over the quota of {recipe.quota:,}"
        )


def check_rebuild(rows: Rows, contents: Contents | None, data: Data, shown: object) -> None:
    """Raise `VerificationError` unless the recipe gives `rows`, and the files in `contents`."""
    from primezeta.store.parquet import differing_column

    recipe = rows.recipe
    rebuilt = compute_rows(recipe, _recipes_inputs(rows, contents, data, shown))
    if len(tokens := np.flatnonzero((rebuilt.compact != rows.compact).any(axis=1))):
        block = np.argmax(rebuilt.table[tokens[0]] != rows.table[tokens[0]]) // 8
        raise VerificationError(
            f"{shown} is not the table that its recipe gives ({recipe}): a rebuild differs in "
            f"{len(tokens):,} of {recipe.vocabulary:,} rows, first at token {tokens[0]}, "
            f"block {block}"
        )
    for number, ordinate in rows.ordinates.items():
        if ordinate != rebuilt.ordinates[number]:
            raise VerificationError(
                f"{shown}: {ORDINATES} has {ordinate} for zero {number}, "
                f"but a rebuild gives {rebuilt.ordinates[number]}"
            )
    if contents is None:
        return
    channels = channels_of(recipe, rows.ordinates, rebuilt.order) if recipe.has_phases else None
    del rebuilt  # It is as large as the table, and the checks below need memory of their own.
    file, primes = contents.location / PARQUET, channels.primes if channels else None
    if column := differing_column(contents.files[PARQUET], rows, primes, file):
        raise VerificationError(f"the column {column!r} of {file} is not what its recipe gives")
    contents.texts()
    for stage in PER_TOKEN_VALUES:
        declared = getattr(contents.manifest, f"{stage}_sha256")
        if channels and declared and declared != (digest := stage_digest(channels, stage)):
            raise VerificationError(
                f"{contents.location / MANIFEST} declares {stage}_sha256 {declared}, "
                f"but a rebuild gives {digest}"
            )


def _recipes_inputs(rows: Rows, contents: Contents | None, data: Data, shown: object) -> Inputs:
    """Read `data`, which must be just what the table was made from."""
    recipe, record = rows.recipe, contents.manifest.tokenizer if contents else None
    on_hub = (record.name, record.commit) if record and record.name and record.commit else None
    # Data that would be ignored must not look as if it had been checked.
    for kind in set(data.given) - set(recipe.made_from):
        hint = f": it needs its {' and '.join(recipe.made_from)}" if recipe.made_from else ""
        raise InputError(f"the table was not made from `{kind}`{hint}")
    inputs = data.read(recipe, tokenizer=on_hub)
    for kind, digest in recipe.made_from.items():
        wanted = f"the {kind} with {DIGEST_FIELDS[kind]} {digest}"
        if (given := inputs.digest(kind)) is None:
            raise InputError(f"to rebuild {shown}, give {wanted} (--{kind})")
        if given != digest:
            raise InputError(
                f"this is other data, so it says nothing about the table: {shown} was made from "
                f"{wanted}, not {given}"
            )
    return replace(inputs, ordinates=rows.ordinates)
