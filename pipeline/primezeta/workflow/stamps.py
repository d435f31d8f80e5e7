"""What each kind of output depends on besides its input files, as the text in its seal.

An output whose seal has another stamp is stale. Snakemake would not notice changed code, and what
it does track is kept for each working folder, where another command cannot see it.
"""

from collections.abc import Iterable

from primezeta.files.source_hash import source_hash
from primezeta.recipe import Recipe

_STAGE_CODE = ("*.py", "numerics/*.py", "assign/*.py", "sources/**/*.py", "workflow/jobs/*.py")
_TABLE_CODE = (*_STAGE_CODE, "store/*.py", "census/*.py")
_RECEIPT_CODE = ("torch/**/*.py", "store/receipt.py")
_REPORT_CODE = ("census/*.py", "report/*.py", "report/templates/*")


def stage_stamp(recipe: Recipe) -> str:
    return f"{recipe.key} code={source_hash(*_STAGE_CODE)}"


def table_stamp(recipe: Recipe) -> str:
    return f"{recipe.key} code={source_hash(*_TABLE_CODE)}"


def receipt_stamp(recipe: Recipe, pinned: bool) -> str:
    return f"{recipe.key} pinned={pinned} code={source_hash(*_RECEIPT_CODE)}"


def report_stamp(arms: Iterable[tuple[Recipe, bool]], with_receipts: bool) -> str:
    """`arms` pairs each recipe with whether it is pinned."""
    listed = " ".join(f"{recipe.key} pinned={pinned}" for recipe, pinned in arms)
    return f"{listed} receipts={with_receipts} code={source_hash(*_REPORT_CODE)}"
