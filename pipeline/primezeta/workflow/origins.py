"""An output's origin: the settings and code that made it, as its checksum file gives them.

An output with another origin is made again. Snakemake would not notice a change in imported code,
and what it does track is kept in the working folder, where another command cannot see it.
"""

from collections.abc import Iterable

from primezeta._util.source_hash import source_hash
from primezeta.tables.recipe import Recipe


def _code(job: str) -> str:
    return f"code={source_hash(f'{__package__}.jobs.{job}')}"


def of_counts(files: str) -> str:
    return f"files={files} {_code('counts')}"


def of_vectors(recipe: Recipe) -> str:
    return f"{recipe.vocabulary}x{recipe.blocks} {recipe.data_sha256} {_code('vectors')}"


def of_stage(recipe: Recipe) -> str:
    return f"{recipe.key} {_code('stages')}"


def of_table(recipe: Recipe) -> str:
    return f"{recipe.key} {_code('table')}"


def of_receipt(recipe: Recipe, pinned: bool) -> str:
    return f"{recipe.key} pinned={pinned} {_code('checkpoint0')}"


def of_report(arms: Iterable[tuple[Recipe, bool]], with_receipts: bool) -> str:
    """`arms` pairs each recipe with whether it is pinned."""
    listed = " ".join(f"{recipe.key} pinned={pinned}" for recipe, pinned in arms)
    return f"{listed} receipts={with_receipts} {_code('report')}"
