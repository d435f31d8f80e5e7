"""The stages of a table. Phases and spinors have a row for each token and block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from primezeta._util.threads import row_chunks, split_evenly
from primezeta.errors import InputError
from primezeta.tables.assign.passes import Ints
from primezeta.tables.assign.placement import pass_blocks, place
from primezeta.tables.assign.roots import Roots
from primezeta.tables.assign.sequence import assign_rows
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import (
    PER_TOKEN_VALUES,
    Inputs,
    compute_rows,
    positions_in,
    recipe_ordinates,
    token_order,
)
from primezeta.tables.sources.token_vectors import TokenVectors
from primezeta.tables.sources.zeta.channels import Channels
from primezeta.tables.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates
from primezeta.text.stored_counts import read_counts
from primezeta.workflow import origins
from primezeta.workflow.stage_files import Columns, read_groups, write_stage

VALUE_COLUMNS = {
    "phases": [f"phase_{channel}" for channel in range(4)],
    "spinors": [f"{side}_{i}" for side in ("left", "right") for i in range(4)],
}
_GROUP_BLOCKS = 1 << 17


def inputs(
    recipe: Recipe, data: list[Path], primes: Path, ordinates: Path, own: Path | None = None
) -> None:
    given = stored_inputs(recipe, data, own)
    used = recipe_ordinates(recipe, given.ordinates)
    channels: Columns = {
        "channel": np.arange(len(used), dtype=np.int32),
        "zero_number": np.array(list(used), np.int64),
        "ordinate_e9": np.array([int(text.replace(".", "")) for text in used.values()], np.int64),
    }
    write_stage(ordinates, origins.of_stage(recipe), [channels])
    positions = positions_in(token_order(recipe, given, threads=1))
    prime = recipe.parsed_arm.variation.primes(recipe.vocabulary)[positions]
    _write_by_token(primes, recipe, position=positions, prime=prime)


def draw(
    recipe: Recipe, data: list[Path], out: Path, threads: int, own: Path | None = None
) -> None:
    rows = compute_rows(recipe, stored_inputs(recipe, data, own), threads)
    steps = vars(rows.assignment) if rows.assignment else {"roots": rows.roots}
    _write_by_token(out, recipe, **steps, **({} if rows.ways is None else {"way": rows.ways}))


def per_token(
    recipe: Recipe, stage: str, part: str, primes: Path, ordinates: Path, out: Path
) -> None:
    """The phases or the spinors of one token range."""
    index, shards = map(int, part.split("-of-"))
    mine, names = split_evenly(recipe.vocabulary, shards)[index], VALUE_COLUMNS[stage]
    ids, position, prime = (
        column[mine] for column in read(recipe, [primes], "token_id", "position", "prime")
    )
    used = stored_ordinates(recipe, ordinates).values()
    channels = Channels.of(recipe.parsed_arm.variation, used, position, prime)
    blocks = np.arange(recipe.blocks, dtype=np.int32)

    def groups() -> Iterator[Columns]:
        for rows in row_chunks(len(ids), recipe.blocks, _GROUP_BLOCKS):
            values = PER_TOKEN_VALUES[stage](channels.tokens(rows)).reshape(-1, len(names))
            yield {
                "token_id": ids[rows].repeat(recipe.blocks),
                "block": np.tile(blocks, len(ids[rows])),
                **dict(zip(names, values.T, strict=True)),
            }

    write_stage(out, origins.of_stage(recipe), groups())


def placement(recipe: Recipe, spinors: Path, out: Path) -> None:
    """Also keeps the few spinors that the passes read, so that they need not gather the rest."""
    names, origin = VALUE_COLUMNS["spinors"], origins.of_stage(recipe)
    scored = pass_blocks(recipe.vocabulary, recipe.blocks)

    def groups() -> Iterator[Columns]:
        for group in read_groups([spinors], origin, ["token_id", *names]):
            values = side_by_side(group, names).reshape(-1, recipe.blocks, 8)
            yield {
                "token_id": group["token_id"][:: recipe.blocks],
                "roots": place(values, threads=1),
                "pass_spinors": values.take(scored, axis=1).reshape(len(values), -1),
            }

    write_stage(out, origin, groups())


@dataclass(frozen=True)
class _StoredVectors:
    roots: Roots
    pass_spinors: Ints

    def placement(self, threads: int | None) -> Roots:
        return self.roots.copy()

    def spinors(self, tokens: Ints, blocks: list[int]) -> Ints:
        slots = [pass_blocks(*self.roots.shape).index(block) for block in blocks]
        return self.pass_spinors[tokens].reshape(len(tokens), -1, 8).take(slots, axis=1)


def passes(
    recipe: Recipe, primes: Path, placement: list[Path], quota: Path, uniqueness: Path, threads: int
) -> None:
    vectors = _StoredVectors(*read(recipe, placement, "roots", "pass_spinors"))
    assignment = assign_rows(vectors, stored_order(recipe, primes), threads)
    _write_by_token(quota, recipe, roots=assignment.after_quota)
    _write_by_token(uniqueness, recipe, roots=assignment.roots)


def read(recipe: Recipe, paths: Sequence[Path], *names: str) -> list[NDArray[Any]]:
    """These columns of a stage, whole."""
    groups = list(read_groups(paths, origins.of_stage(recipe), names))
    return [np.concatenate([group[name] for group in groups]) for name in names]


def side_by_side(group: Columns, names: Sequence[str]) -> Ints:
    return np.stack([group[name] for name in names], axis=1)


def stored_inputs(recipe: Recipe, data: Sequence[Path], own: Path | None = None) -> Inputs:
    """`data` has the files of counts and of vectors that the recipe needs."""
    ordinates = None if own is None or recipe.ordinates_sha256 is None else read_ordinates(own)
    if ordinates is not None and ordinates_fingerprint(ordinates) != recipe.ordinates_sha256:
        raise InputError(f"{own} changed while the build was running")
    counts = vectors = None
    for file in data:
        if file.stem == "vectors":
            groups = read_groups([file], origins.of_vectors(recipe), ["vector"])
            vectors = TokenVectors(np.concatenate([group["vector"] for group in groups]))
        elif (counts := read_counts(file).pairs).sha256 != recipe.counts_sha256:
            raise InputError(f"{file} changed while the build was running")
    return Inputs(ordinates, counts, vectors)


def stored_order(recipe: Recipe, primes: Path) -> Ints:
    return positions_in(read(recipe, [primes], "position")[0])


def stored_ordinates(recipe: Recipe, path: Path) -> dict[int, str]:
    numbers, scaled = read(recipe, [path], "zero_number", "ordinate_e9")
    texts = (f"{value // 10**9}.{value % 10**9:09d}" for value in scaled.tolist())
    return dict(zip(numbers.tolist(), texts, strict=True))


def _write_by_token(path: Path, recipe: Recipe, **columns: NDArray[Any]) -> None:
    columns = {"token_id": np.arange(recipe.vocabulary, dtype=np.int32), **columns}
    chunks = row_chunks(recipe.vocabulary, recipe.blocks, 8 * _GROUP_BLOCKS)
    groups = ({name: values[rows] for name, values in columns.items()} for rows in chunks)
    write_stage(path, origins.of_stage(recipe), groups)
