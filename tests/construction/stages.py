"""Every stage of an arm with phases in full, with placement from the spinors themselves."""

from types import SimpleNamespace

from primezeta.tables.assign.placement import place
from primezeta.tables.assign.sequence import assign_rows
from primezeta.tables.rows import channels_of, recipe_ordinates, token_order
from primezeta.tables.sources.zeta.phases import phases_q29
from primezeta.tables.sources.zeta.spinors import spinors_q30


def run_stages(recipe, ordinates=None, threads=None):
    channels = channels_of(recipe, recipe_ordinates(recipe, ordinates))
    spinors = spinors_q30(channels, threads)
    vectors = SimpleNamespace(
        placement=lambda threads: place(spinors, threads),
        spinors=lambda tokens, blocks: spinors[tokens].take(blocks, axis=1),
    )
    assignment = assign_rows(vectors, token_order(recipe), threads)
    return SimpleNamespace(
        primes=channels.primes,
        phases=phases_q29(channels.logs, channels.frequencies, threads),
        spinors=spinors.reshape(recipe.vocabulary, -1, 4),
        placement=assignment.placement,
        after_quota=assignment.after_quota,
        roots=assignment.roots,
    )
