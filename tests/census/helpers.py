from functools import cache

from tokenizers import Tokenizer, models, pre_tokenizers

from primezeta import Recipe
from primezeta.census.counts import take_census
from primezeta.census.report.tables import ArmView
from primezeta.store.writer import write_codebook
from primezeta.tables.rows import compute_rows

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
    book = compute_rows(Recipe(vocabulary, blocks, arm, **settings))
    return ArmView(book, take_census(book, texts), True, True)


def write_arm(folder, arm="prime_zeta", vocabulary=4096, blocks=4, tokens=None):
    """An arm's folder, as the workflow writes it."""
    recipe = Recipe(vocabulary, blocks, arm, tokenizer_sha256=tokens and tokens.sha256)
    write_codebook(folder, compute_rows(recipe), tokenizer=tokens)
    return folder


def word_tokenizer(words):
    """Id 0 is the unknown word, and `words` follow."""
    ids = {word: token for token, word in enumerate(["[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer
