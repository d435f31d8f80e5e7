"""Arms without roots, whose tables hold odd values and both ends of int8.

    from rootless import rootless_arms, rootless_book  # noqa: F401

    def test_something(rootless_arms):
        book = rootless_book(300, 4)

While the fixture lasts, `rootless:S` needs no data, and `rootless_data` takes a corpus, vectors or
both. Another process gets them with `rootless.register()`.
"""

import numpy as np
import pytest

import primezeta
from primezeta.tables.arms import ARMS, Definition, Finished


def _make(vocabulary, blocks, seed, inputs, threads):
    data = [int((inputs.digest(kind) or "0")[:8], 16) for kind in ("corpus", "vectors")]
    values = np.random.RandomState([seed, *data]).normal(0, 5, (vocabulary, 8 * blocks))
    table = np.rint(values).astype(np.int8)
    table[1, :8] = [1, -1, 3, -3, 127, -128, 0, 17]
    return table, None


DEFINITIONS = {
    "rootless": Definition(Finished(_make), "Random whole numbers.", seeded=True),
    "rootless_data": Definition(
        Finished(_make), "Whole numbers seeded by the data.", takes=("corpus", "vectors")
    ),
}


def register():
    ARMS.update(DEFINITIONS)


@pytest.fixture
def rootless_arms(monkeypatch):
    for kind, definition in DEFINITIONS.items():
        monkeypatch.setitem(ARMS, kind, definition)


def rootless_book(vocabulary=300, blocks=4, seed=0):
    """A `Codebook` whose `roots` is None. The arms must be registered for as long as it is used."""
    return primezeta.construct(vocabulary, blocks, f"rootless:{seed}")
