"""The registry of arms. An entry says all that the rest of the code asks about a kind of table."""

import difflib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, TypeAlias

from primezeta.errors import InputError
from primezeta.tables.assign.roots import Roots, Table, blocks_for_rows
from primezeta.tables.coverage import Coverage
from primezeta.tables.inputs import Inputs
from primezeta.tables.sources import drawn
from primezeta.tables.sources.spectral import spectral_table
from primezeta.tables.sources.zeta import variations

MAX_SEED = 2**32 - 1

DataKind: TypeAlias = Literal["corpus", "vectors"]


@dataclass(frozen=True)
class Phases:
    """Vectors from primes and ordinates, varied by the seed, which are then assigned roots."""

    variation: Callable[[int], variations.Variation]


@dataclass(frozen=True)
class Drawn:
    """Root numbers, from the vocabulary, the blocks and the seed."""

    draw: Callable[[int, int, int], Roots]


class Spread:
    """Vectors from the arm's data, spread over the blocks and assigned roots. A seed shuffles."""


class Addressed:
    """Cells from a corpus's counts, or where those say nothing from a fallback. A seed shuffles."""


@dataclass(frozen=True)
class Finished:
    """A whole int8 table, which has no roots, cells or quota."""

    make: Callable[[int, int, int, Inputs, int | None], tuple[Table, Coverage | None]]
    """Takes the vocabulary, the blocks, the seed, the arm's data and the number of threads."""


def _three_or_enough(tokens: int) -> int:
    return max(3, blocks_for_rows(tokens))


@dataclass(frozen=True)
class Definition:
    source: Phases | Drawn | Spread | Addressed | Finished
    summary: str
    """A sentence for the report and the release's card."""
    _: KW_ONLY
    takes: tuple[DataKind, ...] = ()
    """The data that it is made from. Of several kinds, it uses those that are given."""
    seeded: bool = False
    keeps_quota: bool = True
    distinct_rows: bool = True
    """Loading a table checks `distinct_rows` and, if it has roots, `keeps_quota`."""
    least_blocks: Callable[[int], int] = _three_or_enough
    """For a vocabulary of this size."""
    label_suffix: str = "_v1"
    """Added to the folder's name. New rules need a new entry and label."""

    def control(self, summary: str) -> "Definition":
        """The same source and data, with a seed."""
        return replace(self, summary=f"A control: {summary}", seeded=True)


_TABLES = {
    "spectral": Definition(
        Finished(spectral_table),
        "Rows follow the leading directions of a corpus, a pretrained embedding or both.",
        takes=("corpus", "vectors"),
        least_blocks=lambda tokens: 2,
    ),
    "context": Definition(
        Spread(), "Tokens that keep the same company in a corpus have like rows.", takes=("corpus",)
    ),
    "vectors": Definition(
        Spread(), "Each token's row follows its vector in a given matrix.", takes=("vectors",)
    ),
    "address_structured": Definition(
        Addressed(),
        "Each token's cell is near those of the tokens that precede it in a corpus.",
        takes=("corpus",),
    ),
    "prime_zeta": Definition(
        Phases(variations.plain),
        "Each token has a prime, which zeta zeros turn into phases that choose its roots.",
        label_suffix="",
    ),
}
_CONTROLS = {
    "tangent_null": Definition(
        Phases(variations.tangent),
        "A control: prime_zeta with every ordinate moved off its zero by 1.",
        label_suffix="_delta_1.0",
    ),
    "normal_null": Definition(
        Phases(variations.normal),
        "A control: prime_zeta with shuffled primes, off the critical line.",
        seeded=True,
        label_suffix="",
    ),
    "quota_only_injective": Definition(
        Drawn(drawn.even_rows),
        "A control: distinct random rows, spread evenly over the cells.",
        seeded=True,
        label_suffix="",
    ),
    "random_injective": Definition(
        Drawn(drawn.distinct_rows),
        "A control: distinct random rows.",
        seeded=True,
        keeps_quota=False,
        least_blocks=lambda tokens: _three_or_enough(2 * tokens),
        label_suffix="",
    ),
    "xorshift_baseline": Definition(
        Drawn(drawn.xorshift_rows),
        "A control whose tokens share rows on purpose.",
        seeded=True,
        keeps_quota=False,
        distinct_rows=False,
        least_blocks=lambda tokens: 2,
        label_suffix="",
    ),
    "spectral_shuffled": _TABLES["spectral"].control("spectral's rows, dealt to other tokens."),
    "context_shuffled": _TABLES["context"].control("the rows of context, dealt to other tokens."),
    "vectors_shuffled": _TABLES["vectors"].control("the rows of vectors, dealt to other tokens."),
    "address_shuffled": _TABLES["address_structured"].control(
        "address_structured, with the predecessors' cells mixed up."
    ),
}
# A report leads with whichever of its arms comes first here.
ARMS = _TABLES | _CONTROLS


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
        labelled = (kind for kind in ARMS if kind + ARMS[kind].label_suffix == name)
        kind = name if name in ARMS else next(labelled, name.replace("-", "_"))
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
    def is_control(self) -> bool:
        """Whether it exists to be compared with, and not to be trained from."""
        return self.kind in _CONTROLS

    @property
    def has_roots(self) -> bool:
        return not isinstance(self.definition.source, Finished)

    @property
    def variation(self) -> variations.Variation:
        if not isinstance(source := self.definition.source, Phases):
            raise InputError(f"{self} has no phases")
        return source.variation(self.seed)

    @property
    def label(self) -> str:
        seed = f"_seed_{self.seed}" if self.definition.seeded else ""
        return f"{self.kind}{self.definition.label_suffix}{seed}"

    def __str__(self) -> str:
        return f"{self.kind}:{self.seed}" if self.definition.seeded else self.kind
