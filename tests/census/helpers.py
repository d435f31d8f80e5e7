from functools import cache

import numpy as np

from primezeta import Codebook, Recipe
from primezeta.census.counts import take_census
from primezeta.census.report import ArmView
from primezeta.construction.in_memory import construct_recipe, run_stages
from primezeta.construction.roots import table_from_roots

DEFAULT_ARMS = (
    "prime_zeta",
    "tangent_null",
    "normal_null:0",
    "quota_only_injective:0",
    "random_injective:0",
    "xorshift_baseline:0",
)


@cache
def view(arm="prime_zeta", vocabulary=4096, blocks=4, texts=None, **settings):
    """An arm as the workflow hands it to the report."""
    recipe = Recipe(vocabulary, blocks, arm, **settings)
    if not recipe.has_phases:
        book = construct_recipe(recipe)
        return ArmView(recipe, book.digest, book.roots, take_census(book, texts=texts), True, True)
    stages = run_stages(recipe)
    book = Codebook(recipe, stages.roots, table_from_roots(stages.roots))
    census = take_census(
        book, placement=stages.placement, after_quota=stages.after_quota, texts=texts
    )
    tokens = np.arange(0, vocabulary, -(-vocabulary // 4096))
    return ArmView(
        recipe, book.digest, book.roots, census, True, True, tokens, stages.phases[tokens]
    )
