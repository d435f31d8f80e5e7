"""Phases, spinors and placement of one token range. The first two have a row a token and block."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from primezeta.assign.placement import pass_blocks, place
from primezeta.numerics.logarithm import correctly_rounded_ln
from primezeta.numerics.threads import split_evenly
from primezeta.recipe import Recipe
from primezeta.sources.zeta.phases import channel_frequencies, phases_q29
from primezeta.workflow.jobs.inputs import row_groups, stored_ordinates
from primezeta.workflow.stage_files import Columns, read_groups, read_stage, write_stage
from primezeta.workflow.stamps import stage_stamp

PHASE_COLUMNS = tuple(f"phase_{channel}" for channel in range(4))
SPINOR_COLUMNS = tuple(f"{side}_{i}" for side in ("left", "right") for i in range(4))


def phases(recipe: Recipe, part: str, primes: Path, ordinates: Path, out: Path) -> None:
    index, shards = map(int, part.split("-of-"))
    (prime,) = read_stage([primes], stage_stamp(recipe), "prime")
    frequencies = channel_frequencies(recipe, stored_ordinates(ordinates, recipe))

    def groups() -> Iterator[Columns]:
        for tokens in row_groups(recipe, split_evenly(recipe.vocabulary, shards)[index]):
            logs = correctly_rounded_ln(prime[tokens])
            values = phases_q29(logs, frequencies, threads=1)
            columns = _by_block(recipe, tokens, PHASE_COLUMNS, values)
            yield {**columns, "log_prime": logs.repeat(recipe.blocks)}

    write_stage(out, stage_stamp(recipe), groups())


def spinors(recipe: Recipe, phases: Path, primes: Path, ordinates: Path, out: Path) -> None:
    """Spinors need the unrounded angle, which follows from the phases' logarithms."""
    from primezeta.sources.zeta.channels import Channels
    from primezeta.sources.zeta.spinors import spinors_q30

    position, prime = read_stage([primes], stage_stamp(recipe), "position", "prime")
    used = stored_ordinates(ordinates, recipe)

    def groups() -> Iterator[Columns]:
        for group in read_groups([phases], stage_stamp(recipe), ["token_id", "log_prime"]):
            tokens = slice(int(group["token_id"][0]), int(group["token_id"][-1]) + 1)
            logs = group["log_prime"][:: recipe.blocks].copy()
            channels = Channels.of(recipe, used, position[tokens], prime[tokens], logs)
            yield _by_block(recipe, tokens, SPINOR_COLUMNS, spinors_q30(channels, threads=1))

    write_stage(out, stage_stamp(recipe), groups())


def placement(recipe: Recipe, spinors: Path, out: Path) -> None:
    """Also keeps the few spinors that the passes read, so that they need not gather the rest."""

    def groups() -> Iterator[Columns]:
        for group in read_groups([spinors], stage_stamp(recipe), ["token_id", *SPINOR_COLUMNS]):
            values = side_by_side(group, SPINOR_COLUMNS).reshape(-1, recipe.blocks, 8)
            yield {
                "token_id": group["token_id"][:: recipe.blocks],
                "roots": place(values, threads=1),
                "pass_spinors": values.take(pass_blocks(recipe), axis=1).reshape(len(values), -1),
            }

    write_stage(out, stage_stamp(recipe), groups())


def side_by_side(group: Columns, names: Sequence[str]) -> NDArray[np.int32]:
    return np.stack([group[name] for name in names], axis=1)


def _by_block(
    recipe: Recipe, tokens: slice, names: Sequence[str], values: NDArray[np.int32]
) -> Columns:
    ids = np.arange(tokens.start, tokens.stop, dtype=np.int32)
    return {
        "token_id": ids.repeat(recipe.blocks),
        "block": np.tile(np.arange(recipe.blocks, dtype=np.int32), len(ids)),
        **dict(zip(names, values.reshape(-1, len(names)).T, strict=True)),
    }
