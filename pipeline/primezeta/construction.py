"""TEMPORARY: old names."""

from primezeta.api import construct as construct
from primezeta.store.codebook import Codebook
from primezeta.tables.rows import Inputs, compute_rows


def construct_recipe(recipe, ordinates=None, threads=None):  # type: ignore
    return Codebook.of(compute_rows(recipe, Inputs(ordinates), threads))
