"""What a table that was read must satisfy: its own declarations and, if asked, its recipe."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from primezeta._util.chunks import row_chunks
from primezeta.census.model import cell_figures
from primezeta.errors import DamagedFileError, InputError, VerificationError
from primezeta.store.contents import Contents
from primezeta.store.layout import CENSUS, MANIFEST, ORDINATES, PARQUET, TENSORS
from primezeta.tables.assign.aliases import count_distinct_rows
from primezeta.tables.assign.roots import ROOTS, Roots, Table, table_from_roots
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
    check_declared({"table_sha256": rows.digest}, dict(contents.manifest), location / MANIFEST)
    check_declared(checked_counts(rows, location / TENSORS), census, location / CENSUS)
    return rows


def check_roots(roots: Roots, table: Table, shown: object) -> None:
    """Raise unless every block of `table` is the root that `roots` says it is."""
    for some in row_chunks(len(roots), roots.shape[1], _CHUNK_BLOCKS):
        numbers, values = roots[some], table[some]
        wrong = table_from_roots(numbers & np.uint8(15)).view(np.uint64) != values.view(np.uint64)
        if numbers.max() >= len(ROOTS) or wrong.any():
            row, block = np.argwhere(wrong | (numbers >= len(ROOTS)))[0]
            raise DamagedFileError(
                f"{shown}: token {some.start + row}, block {block} is not one of the 16 roots, or "
                "not the one that its number names"
            )


def checked_counts(rows: Rows, shown: object) -> dict[str, object]:
    """The figures that are counted at every load. Raises if they break a promise of the arm."""
    recipe, distinct = rows.recipe, count_distinct_rows(rows.compact)
    cells = {} if rows.roots is None else cell_figures(rows.roots)
    unlike = f"{shown} is not a table of {recipe.arm}"
    if recipe.is_injective and distinct < recipe.vocabulary:
        raise DamagedFileError(
            f"{unlike}: only {distinct:,} of its {recipe.vocabulary:,} rows are distinct"
        )
    if recipe.keeps_quota and cells["max_cell"] > recipe.quota:
        raise DamagedFileError(f"{unlike}: a cell is over the quota of {recipe.quota:,} tokens")
    return {"table_sha256": rows.digest, "distinct_vectors": distinct, **cells}


def check_declared(found: Mapping[str, object], stated: Mapping[str, object], shown: Path) -> None:
    for name, figure in found.items():
        if stated.get(name) != figure:
            raise DamagedFileError(
                f"{shown} declares {name} {stated.get(name)!s:.64}, not the table's {figure!s:.64}"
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
