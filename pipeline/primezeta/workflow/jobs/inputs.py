"""The first stage of each arm: its primes and ordinates, or a control's draw."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from primezeta.assign.roots import Roots
from primezeta.errors import InputError
from primezeta.recipe import Recipe
from primezeta.sources.controls import draw_control
from primezeta.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates, recipe_ordinates
from primezeta.sources.zeta.primes import token_positions, token_primes
from primezeta.workflow.stage_files import Columns, read_stage, write_stage
from primezeta.workflow.stamps import stage_stamp

_GROUP_BLOCKS = 1 << 18


def primes_and_ordinates(
    recipe: Recipe, primes: Path, ordinates: Path, own: Path | None = None
) -> None:
    given = None if own is None or recipe.ordinates_sha256 is None else read_ordinates(own)
    if given is not None and ordinates_fingerprint(given) != recipe.ordinates_sha256:
        raise InputError(f"{own} changed while the build was running")
    used = recipe_ordinates(recipe, given)
    channels: Columns = {
        "channel": np.arange(len(used), dtype=np.int32),
        "zero_number": np.array(list(used), np.int64),
        "ordinate_e9": np.array([int(text.replace(".", "")) for text in used.values()], np.int64),
    }
    write_stage(ordinates, stage_stamp(recipe), [channels])
    tokens = {
        "token_id": np.arange(recipe.vocabulary, dtype=np.int32),
        "position": token_positions(recipe),
        "prime": token_primes(recipe),
    }
    write_stage(primes, stage_stamp(recipe), [tokens])


def draw(recipe: Recipe, out: Path) -> None:
    write_roots(out, recipe, draw_control(recipe))


def stored_ordinates(path: Path, recipe: Recipe) -> dict[int, str]:
    numbers, scaled = read_stage([path], stage_stamp(recipe), "zero_number", "ordinate_e9")
    texts = (f"{value // 10**9}.{value % 10**9:09d}" for value in scaled.tolist())
    return dict(zip(numbers.tolist(), texts, strict=True))


def row_groups(recipe: Recipe, tokens: slice) -> Iterator[slice]:
    """`tokens` in pieces of a size that bounds a job's memory."""
    size = max(1, _GROUP_BLOCKS // recipe.blocks)
    for start in range(tokens.start, tokens.stop, size):
        yield slice(start, min(start + size, tokens.stop))


def write_roots(path: Path, recipe: Recipe, roots: Roots) -> None:
    ids = np.arange(len(roots), dtype=np.int32)
    groups = row_groups(recipe, slice(0, len(roots)))
    write_stage(
        path, stage_stamp(recipe), ({"token_id": ids[g], "roots": roots[g]} for g in groups)
    )
