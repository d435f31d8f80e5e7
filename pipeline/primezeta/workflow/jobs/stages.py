"""The stages of a table. Phases and spinors have a row for each token and block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.chunks import row_chunks, split_evenly
from primezeta.errors import InputError
from primezeta.tables.assign.passes import Ints
from primezeta.tables.assign.placement import pass_blocks, place
from primezeta.tables.assign.roots import Roots
from primezeta.tables.assign.sequence import assign_rows
from primezeta.tables.inputs import Inputs
from primezeta.tables.rows import (
    PER_TOKEN_VALUES,
    positions_in,
    recipe_ordinates,
    token_order,
    token_vectors,
)
from primezeta.tables.sources.given import vectors_sha256
from primezeta.tables.sources.token_vectors import TokenVectors
from primezeta.tables.sources.zeta.channels import Channels
from primezeta.tables.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates
from primezeta.text.pair_counts import read_counts
from primezeta.workflow.builds import Build
from primezeta.workflow.stage_files import Columns, read_columns, read_groups, write_stage

VALUE_COLUMNS = {
    "phases": [f"phase_{channel}" for channel in range(4)],
    "spinors": [f"{side}_{i}" for side in ("left", "right") for i in range(4)],
}
_GROUP_BLOCKS = 1 << 17


def vectors(build: Build, data: list[Path], out: Path, threads: int) -> None:
    values = token_vectors(build.recipe, stored_inputs(build, data), threads).values
    _write_by_token(out, vector=values)


def inputs(build: Build, data: list[Path], out: list[Path]) -> None:
    """Writes the primes and the ordinates."""
    recipe, given = build.recipe, stored_inputs(build, data)
    used = recipe_ordinates(recipe, given.ordinates)
    channels: Columns = {
        "channel": np.arange(len(used), dtype=np.int32),
        "zero_number": np.array(list(used), np.int64),
        "ordinate_e9": np.array([int(text.replace(".", "")) for text in used.values()], np.int64),
    }
    write_stage(out[1], [channels])
    positions = positions_in(token_order(recipe, given, threads=1))
    prime = recipe.parsed_arm.variation.primes(recipe.vocabulary)[positions]
    _write_by_token(out[0], position=positions, prime=prime)


def per_token(build: Build, part: str, channels: list[Path], out: Path) -> None:
    """The phases or the spinors of one token range, from the files of primes and ordinates."""
    recipe, stage, (primes, ordinates) = build.recipe, out.parent.name, channels
    index, shards = map(int, part.split("-of-"))
    mine, names = split_evenly(recipe.vocabulary, shards)[index], VALUE_COLUMNS[stage]
    ids, position, prime = (
        c[mine] for c in read_columns([primes], "token_id", "position", "prime")
    )
    used = stored_ordinates(ordinates).values()
    tokens = Channels.of(recipe.parsed_arm.variation, used, position, prime).tokens
    blocks = np.arange(recipe.blocks, dtype=np.int32)

    def groups() -> Iterator[Columns]:
        for rows in row_chunks(len(ids), recipe.blocks, _GROUP_BLOCKS):
            values = PER_TOKEN_VALUES[stage](tokens(rows)).reshape(-1, len(names))
            yield {
                "token_id": ids[rows].repeat(recipe.blocks),
                "block": np.tile(blocks, len(ids[rows])),
                **dict(zip(names, values.T, strict=True)),
            }

    _write_part(out, groups())


def placement(build: Build, spinors: Path, out: Path) -> None:
    """Also keeps the few spinors that the passes read, so that they need not gather the rest."""
    names, blocks = VALUE_COLUMNS["spinors"], build.recipe.blocks
    scored = pass_blocks(build.recipe.vocabulary, blocks)

    def groups() -> Iterator[Columns]:
        for group in read_groups([spinors], ["token_id", *names]):
            values = side_by_side(group, names).reshape(-1, blocks, 8)
            yield {
                "token_id": group["token_id"][::blocks],
                "roots": place(values, threads=1),
                "pass_spinors": values.take(scored, axis=1).reshape(len(values), -1),
            }

    _write_part(out, groups())


@dataclass(frozen=True)
class _StoredVectors:
    roots: Roots
    pass_spinors: Ints

    def placement(self, threads: int | None) -> Roots:
        return self.roots.copy()

    def spinors(self, tokens: Ints, blocks: list[int]) -> Ints:
        slots = [pass_blocks(*self.roots.shape).index(block) for block in blocks]
        return self.pass_spinors[tokens].reshape(len(tokens), -1, 8).take(slots, axis=1)


def passes(primes: Path, placement: list[Path], out: list[Path], threads: int) -> None:
    """Writes the roots after the quota pass, and after the uniqueness pass."""
    stored = _StoredVectors(*read_columns(placement, "roots", "pass_spinors"))
    assignment = assign_rows(stored, stored_order(primes), threads)
    _write_by_token(out[0], roots=assignment.after_quota)
    _write_by_token(out[1], roots=assignment.roots)


def side_by_side(group: Columns, names: Sequence[str]) -> Ints:
    return np.stack([group[name] for name in names], axis=1)


def stored_inputs(build: Build, data: Sequence[Path]) -> Inputs:
    """What the recipe names by digest. `data` has the files of counts and vectors, if any."""
    recipe, files = build.recipe, {file.stem: file for file in data}
    ordinates = counts = staged = matrix = None
    if build.ordinates and recipe.ordinates_sha256:
        ordinates = read_ordinates(build.ordinates)
        _refuse_change(build.ordinates, ordinates_fingerprint(ordinates), recipe.ordinates_sha256)
    if recipe.counts_sha256 and "counts" in files:
        counts = read_counts(files["counts"]).pairs
        _refuse_change("the corpus", counts.sha256, recipe.counts_sha256)
    if "vectors" in files:
        staged = TokenVectors(*read_columns([files["vectors"]], "vector"))
    elif recipe.vectors_sha256:
        from primezeta.tables.data import Data

        matrix = Data(**build.vectors_source).read(recipe).matrix
        found = vectors_sha256(matrix) if matrix else None
        _refuse_change(build.vectors, found, recipe.vectors_sha256)
    return Inputs(ordinates, counts, staged, matrix)


def _refuse_change(what: object, found: str | None, planned: str) -> None:
    if found != planned:
        raise InputError(f"{what} changed while the build was running")


def stored_order(primes: Path) -> Ints:
    return positions_in(*read_columns([primes], "position"))


def stored_ordinates(path: Path) -> dict[int, str]:
    numbers, scaled = read_columns([path], "zero_number", "ordinate_e9")
    texts = (f"{value // 10**9}.{value % 10**9:09d}" for value in scaled.tolist())
    return dict(zip(numbers.tolist(), texts, strict=True))


def _write_part(path: Path, groups: Iterator[Columns]) -> None:
    """Removes the parts of another split, so that the stage's folder reads as one table."""
    split = path.name[path.name.index("-of-") :]
    for other in path.parent.glob("*part-*-of-*"):
        if split not in other.name:
            other.unlink(missing_ok=True)
    write_stage(path, groups)


def _write_by_token(path: Path, **columns: NDArray[Any]) -> None:
    first = next(iter(columns.values()))
    columns = {"token_id": np.arange(len(first), dtype=np.int32), **columns}
    chunks = row_chunks(len(first), first[0].size, 8 * _GROUP_BLOCKS)
    write_stage(path, ({name: values[rows] for name, values in columns.items()} for rows in chunks))
