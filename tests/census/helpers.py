from functools import cache

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

from primezeta import Codebook, Recipe
from primezeta.assign.roots import digest_of, table_from_roots
from primezeta.census.counts import take_census
from primezeta.construction import construct_recipe, run_stages
from primezeta.report.tables import ArmView
from primezeta.store.writer import write_codebook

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


def write_arm(folder, arm="prime_zeta", vocabulary=4096, blocks=4, tokens=None):
    """An arm's folder, as the workflow writes it."""
    texts, sha256 = (tuple(tokens.texts), tokens.sha256) if tokens else (None, None)
    shown = view(arm, vocabulary, blocks, texts, tokenizer_sha256=sha256)
    book = construct_recipe(shown.recipe)
    write_codebook(folder, book, shown.census.to_json(), tokenizer=tokens, **_stages(shown.recipe))
    return folder


def _stages(recipe):
    if not recipe.has_phases:
        return {}
    stages = run_stages(recipe)
    return {
        "primes": stages.primes,
        "phases_sha256": digest_of(stages.phases),
        "spinors_sha256": digest_of(stages.spinors),
    }


def word_tokenizer(words):
    """Id 0 is the unknown word, and `words` follow."""
    ids = {word: token for token, word in enumerate(["[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer
