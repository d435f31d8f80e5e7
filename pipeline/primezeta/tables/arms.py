"""The registry of arms. An entry says all that the rest of the code asks about a kind of table."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from primezeta.errors import InputError
from primezeta.tables.assign.roots import Roots, blocks_for_rows
from primezeta.tables.sources import quota_only, random_rows, xorshift
from primezeta.tables.sources.zeta import variations

MAX_SEED = 2**32 - 1

Data: TypeAlias = Literal["corpus", "vectors"]


@dataclass(frozen=True)
class Phases:
    """Vectors from primes and ordinates, varied by the seed, which are then assigned rows."""

    variation: Callable[[int], variations.Variation]


@dataclass(frozen=True)
class Drawn:
    """Finished rows, from the vocabulary, the blocks and the seed."""

    draw: Callable[[int, int, int], Roots]


@dataclass(frozen=True)
class Spread:
    """Vectors from the arm's data, spread over the blocks, which are then assigned rows."""

    shuffled: bool


@dataclass(frozen=True)
class Addressed:
    """Cells from the counts of a corpus, and from a fallback arm where those say nothing."""

    shuffled: bool


@dataclass(frozen=True, kw_only=True)
class Definition:
    source: Phases | Drawn | Spread | Addressed
    needs: Data | None
    seeded: bool
    keeps_quota: bool
    distinct_rows: bool
    """Loading a table checks `keeps_quota` and `distinct_rows`."""
    least_blocks: Callable[[int], int]
    """For a vocabulary of this size."""
    summary: str
    """A sentence for the report and the release's card."""
    label_suffix: str = ""
    """Added to the folder's name, such as `_v1`. New rules need a new entry and label."""


# A report leads with whichever of its arms comes first here.
ARMS = {
    "context": Definition(
        source=Spread(shuffled=False),
        needs="corpus",
        seeded=False,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(3, blocks_for_rows(tokens)),
        summary="Tokens that keep the same company in a corpus have like rows.",
        label_suffix="_v1",
    ),
    "vectors": Definition(
        source=Spread(shuffled=False),
        needs="vectors",
        seeded=False,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(3, blocks_for_rows(tokens)),
        summary="Each token's row follows its vector in a given matrix.",
        label_suffix="_v1",
    ),
    "address_structured": Definition(
        source=Addressed(shuffled=False),
        needs="corpus",
        seeded=False,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(3, blocks_for_rows(tokens)),
        summary="Each token's cell is near those of the tokens that precede it in a corpus.",
        label_suffix="_v1",
    ),
    "prime_zeta": Definition(
        source=Phases(variations.plain),
        needs=None,
        seeded=False,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(2, blocks_for_rows(tokens)),
        summary="Each token has a prime, which zeta zeros turn into phases that choose its roots.",
    ),
    "tangent_null": Definition(
        source=Phases(variations.tangent),
        needs=None,
        seeded=False,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(2, blocks_for_rows(tokens)),
        summary="A control: prime_zeta with every ordinate moved off its zero by 1.",
        label_suffix="_delta_1.0",
    ),
    "normal_null": Definition(
        source=Phases(variations.normal),
        needs=None,
        seeded=True,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(2, blocks_for_rows(tokens)),
        summary="A control: prime_zeta with shuffled primes, off the critical line.",
    ),
    "quota_only_injective": Definition(
        source=Drawn(quota_only.draw),
        needs=None,
        seeded=True,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(3, blocks_for_rows(tokens)),
        summary="A control: distinct random rows, spread evenly over the cells.",
    ),
    "random_injective": Definition(
        source=Drawn(random_rows.draw),
        needs=None,
        seeded=True,
        keeps_quota=False,
        distinct_rows=True,
        least_blocks=lambda tokens: max(3, blocks_for_rows(2 * tokens)),
        summary="A control: distinct random rows.",
    ),
    "xorshift_baseline": Definition(
        source=Drawn(xorshift.draw),
        needs=None,
        seeded=True,
        keeps_quota=False,
        distinct_rows=False,
        least_blocks=lambda tokens: 2,
        summary="A control whose tokens share rows on purpose.",
    ),
    "context_shuffled": Definition(
        source=Spread(shuffled=True),
        needs="corpus",
        seeded=True,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(3, blocks_for_rows(tokens)),
        summary="A control: the rows of context, dealt to other tokens.",
        label_suffix="_v1",
    ),
    "vectors_shuffled": Definition(
        source=Spread(shuffled=True),
        needs="vectors",
        seeded=True,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(3, blocks_for_rows(tokens)),
        summary="A control: the rows of vectors, dealt to other tokens.",
        label_suffix="_v1",
    ),
    "address_shuffled": Definition(
        source=Addressed(shuffled=True),
        needs="corpus",
        seeded=True,
        keeps_quota=True,
        distinct_rows=True,
        least_blocks=lambda tokens: max(3, blocks_for_rows(tokens)),
        summary="A control: address_structured, with the predecessors' cells mixed up.",
        label_suffix="_v1",
    ),
}


@dataclass(frozen=True)
class Arm:
    """A kind of table with its seed; `str(arm)` is how it is typed, and `label` its folder."""

    kind: str
    seed: int = 0

    @classmethod
    def parse(cls, text: str) -> "Arm":
        """Read `kind`, `kind:seed` or a label. A seeded arm without a seed gets seed 0."""
        if "," in text:
            raise InputError(f"{text!r} is not one arm: give each its own --arm or list item")
        typed = text.strip().lower().replace("_seed_", ":")
        name, colon, seed = (part.strip() for part in typed.partition(":"))
        labels = {kind + definition.label_suffix: kind for kind, definition in ARMS.items()}
        kind = labels.get(name, name.replace("-", "_"))
        if kind not in ARMS:
            close = difflib.get_close_matches(kind, ARMS, n=1)
            hint = f"did you mean {close[0]}? The" if close else "the"
            raise InputError(f"unknown arm {text!r}: {hint} arms are {', '.join(ARMS)}")
        if not colon:
            return cls(kind)
        if not ARMS[kind].seeded:
            raise InputError(f"arm {text!r}: {kind} has no seed")
        if not (seed.isdecimal() and len(seed) <= 20 and int(seed) <= MAX_SEED):
            raise InputError(f"arm {text!r}: the seed must be a whole number from 0 to {MAX_SEED}")
        return cls(kind, int(seed))

    @property
    def definition(self) -> Definition:
        return ARMS[self.kind]

    @property
    def has_phases(self) -> bool:
        return isinstance(self.definition.source, Phases)

    @property
    def variation(self) -> variations.Variation:
        if not isinstance(source := self.definition.source, Phases):
            raise InputError(f"{self} has no phases")
        return source.variation(self.seed)

    @property
    def label(self) -> str:
        seed = f"_seed_{self.seed}" if self.definition.seeded else ""
        return f"{self.kind}{self.definition.label_suffix}{seed}"

    @property
    def label_pattern(self) -> str:
        """Matches the label with any seed."""
        return re.escape(Arm(self.kind).label).replace("_seed_0", r"_seed_\d+")

    def __str__(self) -> str:
        return f"{self.kind}:{self.seed}" if self.definition.seeded else self.kind
