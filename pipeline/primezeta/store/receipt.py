"""What a verification reports: a receipt for a pass, a failure for anything else."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field

from primezeta._util.validation import Sha256, StoredModel
from primezeta.census.movement import Movement
from primezeta.errors import VerificationError
from primezeta.store.codebook import Authority, Codebook
from primezeta.tables.stored_recipe import FormatVersion, StoredRecipe, format_of


class VerifiedTensor(StoredModel):
    """The tensor that was compared with the table."""

    name: str
    sha256: Sha256
    """SHA-256 of its stored values, row by row, extra rows included."""
    dtype: str
    """The type of the embedding's values, as torch names it."""
    shape: tuple[int, int]
    """The embedding's rows and width."""
    form: Literal["dense", "roots", "integers"]
    """Whether it stores the scaled values, a root number a block, or the table's own integers."""
    scale: float = Field(gt=0)
    """The scale given, or else the shortest decimal that fits."""
    padding_row: int | None
    """The row that was declared, and found, to be zero."""
    extra_rows: int = Field(ge=0)
    """Rows after the table's last. They are finite, and otherwise unchecked."""
    tied_names: tuple[str, ...]
    """Other names of the input embedding, found to hold the same values."""
    files: tuple[str, ...]
    """The files that it was read from, without their folder; empty for a live model."""


class Receipt(StoredModel):
    """Evidence that a codebook is intact and, if `tensor` is set, that the tensor holds it."""

    format_version: FormatVersion
    """That of the codebook's manifest, since it decides which keys `recipe` has."""
    verdict: Literal["matches", "matches up to scale", "intact"]
    """`matches up to scale` if no scale was given; `intact` if no tensor was checked."""
    recipe: StoredRecipe
    table_sha256: Sha256
    checked_against: tuple[Authority | Literal["codebook"], ...] = Field(min_length=1)
    """What vouches for the digest. `codebook` means nothing but the codebook itself."""
    tokenizer_checked: bool
    """Whether a tokenizer was compared with the recipe's fingerprint."""
    tensor: VerifiedTensor | None
    step_counters: dict[str, int]
    """The step counters found beside the weights, by name. They do not affect the verdict."""

    @classmethod
    def of(
        cls,
        book: Codebook,
        tensor: VerifiedTensor | None = None,
        *,
        scale_given: bool = False,
        step_counters: Mapping[str, int] | None = None,
    ) -> Self:
        """The receipt for checks that `book`, and `tensor` if there is one, have passed."""
        return cls(
            format_version=format_of(book.recipe),
            verdict=("matches" if scale_given else "matches up to scale") if tensor else "intact",
            recipe=book.recipe,
            table_sha256=book.digest,
            checked_against=book.checked_against or ("codebook",),
            tokenizer_checked=False,
            tensor=tensor,
            step_counters=dict(step_counters or {}),
        )


class Drift(StoredModel):
    """How far a tensor is from the scaled table."""

    scale: float
    """The scale given, or else the one estimated from the tensor."""
    rows: int
    rows_changed: int
    rows_snapping: int | None
    """Rows in which every block is still nearest to its own root; null without roots."""
    largest_change: float
    first_token: int
    """The lowest token that differs."""
    first_block: int
    """That token's lowest block that differs."""
    movement: Movement | None = None
    """The shift that all rows share and the change of scale, apart from what is left."""


class Failure(StoredModel):
    """What `primezeta verify --json` prints in place of a receipt."""

    format_version: Literal[1] = 1
    verdict: Literal["differs", "unusable"]
    """`differs` goes with exit status 1, `unusable` with 2."""
    message: str
    drift: Drift | None = None


class MismatchError(VerificationError):
    """A tensor has the table's shape and other values.

    `drift` says how far they are. `other_table_sha256` is set if they form another table.
    """

    def __init__(
        self, message: str, drift: Drift | None = None, other_table_sha256: str | None = None
    ) -> None:
        super().__init__(message)
        self.drift = drift
        self.other_table_sha256 = other_table_sha256
