"""Pick the input embedding by name and shape. Nothing here reads a value."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Self

from torch import Tensor

from primezeta._util.terminal import printable
from primezeta.errors import InputError
from primezeta.inputs.weights.names import (
    Role,
    answers_to,
    inner_layers,
    is_optimizer_state,
    lies_apart,
    shared_name,
    unwrapped,
)
from primezeta.store.codebook import Codebook

_MOST_LISTED = 6
_KEY_OPTION = "--key (key= in Python)"


class NoEmbeddingError(InputError):
    """Nothing is named like an input embedding."""


@dataclass(frozen=True, eq=False)
class Entry:
    """A tensor of a model or a checkpoint, not yet read."""

    name: str
    shape: tuple[int, ...]
    role: Role
    read: Callable[[], Tensor]
    files: tuple[str, ...] = ()
    memory: Hashable | None = None
    """Equal for names that are known to share their values, as tied weights do."""
    read_root_vectors: Callable[[], Tensor] | None = None
    """Set for the roots-only form: `read` gives root numbers, and `shape` is the expanded one."""
    is_projected: bool = False
    """Whether the file has a learned map that follows these roots."""

    def __str__(self) -> str:
        return f"{printable(self.name)} {list(self.shape)}"

    def why_no_matrix(self) -> str | None:
        if self.shape == (0,):
            return (
                f"{self} is empty, as DeepSpeed's ZeRO-3 leaves a weight that is spread over the "
                "ranks: gather the weights first, for a checkpoint with its zero_to_fp32.py"
            )
        if len(self.shape) == 1:
            return f"{self} is not a matrix: it is flat, as one rank's part under FSDP is"
        if len(self.shape) != 2 or 0 in self.shape:
            return f"{self} is not a matrix with values"
        return None


@dataclass(frozen=True)
class Wanted:
    """The shape of the table that is being looked for."""

    rows: int
    width: int
    allow_extra_rows: bool = False

    @classmethod
    def of(cls, book: Codebook, allow_extra_rows: bool) -> Self:
        if not isinstance(book, Codebook):
            raise InputError(
                "book must be a Codebook from primezeta.load or primezeta.construct, "
                f"not a {type(book).__name__}"
            )
        return cls(book.recipe.vocabulary, book.recipe.width, allow_extra_rows)

    def fits(self, shape: tuple[int, ...]) -> bool:
        return self.could_be_resized_to(shape) and (self.allow_extra_rows or shape[0] == self.rows)

    def could_be_resized_to(self, shape: tuple[int, ...]) -> bool:
        """Whether `shape` is the table's, with or without added rows."""
        return len(shape) == 2 and shape[1] == self.width and shape[0] >= self.rows

    def misfit(self, entry: Entry) -> str | None:
        """Why `entry` cannot hold the table, or None if it can."""
        if self.fits(entry.shape):
            return None
        if problem := entry.why_no_matrix():
            return problem
        name = printable(entry.name)
        if entry.shape == (self.width, self.rows):
            return f"{entry} is transposed: the table is [{self.rows}, {self.width}]"
        if entry.shape[1] != self.width:
            return f"{entry} has another width than the table [{self.rows}, {self.width}]"
        counts = f"{name} has {entry.shape[0]} rows and the table has {self.rows}"
        if entry.shape[0] < self.rows:
            return f"{counts}: it was resized, or is for another vocabulary"
        return (
            f"{counts}: it was resized, or is for another vocabulary. If the last rows are "
            "padding, pass --allow-extra-rows (allow_extra_rows=True in Python)"
        )


def choose(
    entries: Sequence[Entry],
    where: str,
    wanted: Wanted | None,
    key: str | None,
    *,
    head_is_tied: Callable[[], bool] = lambda: False,
    loose: Sequence[Entry] = (),
) -> list[Entry]:
    """The input embedding, under each name that it has. Its shape may still be wrong.

    Tensors in `loose` cannot be chosen, but may be rivals of the one that is.
    """
    if key is not None:
        return _only_one(_by_key(entries, where, wanted, key), where)
    everything = [*entries, *loose]
    inner = inner_layers({entry.name: entry.role for entry in everything})
    outer = [entry for entry in everything if entry.name not in inner]
    matrices = [entry for entry in outer if len(entry.shape) == 2 and entry not in loose]

    def unrivalled(candidates: list[Entry]) -> list[Entry]:
        rivals = [
            entry
            for entry in outer
            if entry not in candidates and any(_rivals(entry, c, wanted) for c in candidates)
        ]
        # What is kept beside a model holds the table whatever the model does, so no name or
        # shape is trusted to rule out the model's own tensors.
        rivals += [
            entry
            for entry in everything
            if entry not in candidates
            and all(_could_replace(entry, c) and lies_apart(c.name, entry.name) for c in candidates)
        ]
        chosen = _only_one(list(dict.fromkeys(candidates + rivals)), where)
        return [entry for entry in chosen if entry not in loose]

    tokens = [entry for entry in _having(outer, Role.TOKENS) if len(entry.shape) in (1, 2)]
    if tokens:
        # One with the wrong rows stays in: a stale copy must not win by its shape.
        return unrivalled(_fitting(tokens, wanted) or tokens)
    candidates = _having(matrices, Role.EMBEDDING, Role.COPY)
    if fitting := _fitting(candidates, wanted):
        return unrivalled(fitting)

    unnamed = _fitting(_having(matrices, Role.UNKNOWN), wanted)
    if candidates and not unnamed:
        return _only_one(candidates, where)
    heads = _having(matrices, Role.HEAD)
    # A resized `lm_head` stays in, so that its row count is what gets reported.
    heads = _fitting(heads, wanted) or [h for h in heads if answers_to(h.name, "lm_head")]
    if wanted is None:
        heads = [head for head in heads if answers_to(head.name, "lm_head")] or heads
    if wanted is None and heads:
        unnamed = [entry for entry in unnamed if any(entry.shape == h.shape for h in heads)]
    if not candidates and (heads or (wanted and unnamed)):
        # In a tied model, the one matrix of this shape is the embedding under either name.
        if head_is_tied():
            return unrivalled(heads + unnamed)
        if not unnamed:
            raise InputError(
                f"{where} has no input embedding, only the output head {_listed(heads)}, and no "
                "config.json sets tie_word_embeddings: if they are tied, name it with "
                f"{_KEY_OPTION}"
            )
    if emptied := [entry for entry in outer if _is_emptied(entry)]:
        raise InputError(f"in {where}, {emptied[0].why_no_matrix()}")
    likely = [entry for entry in matrices if entry.role not in (Role.UNRELATED, Role.DOUBTFUL)]
    offered = _suggestions(likely if _fitting(likely, wanted) else entries, wanted)
    raise NoEmbeddingError(f"{where} has no input embedding under a known name{offered}")


def _by_key(entries: Sequence[Entry], where: str, wanted: Wanted | None, key: str) -> list[Entry]:
    named = [entry for entry in entries if entry.name == key]
    named = named or [entry for entry in entries if answers_to(entry.name, key)]
    if not named:
        raise NoEmbeddingError(f"{where} has no tensor {key!r}{_suggestions(entries, wanted)}")
    return named


def _rivals(other: Entry, candidate: Entry, wanted: Wanted | None) -> bool:
    """Whether the model could look its tokens up in `other` rather than in `candidate`."""
    if other.role in (Role.UNRELATED, Role.HEAD) or len(candidate.shape) != 2:
        return False
    rows, width = (wanted.rows, wanted.width) if wanted else candidate.shape
    full_shape = tuple(size for size in other.shape if size != 1) in (
        candidate.shape,
        (rows, width),
    )
    if full_shape or other.role is Role.DOUBTFUL:
        return full_shape
    if other.role is Role.TOKENS and (len(other.shape) == 1 or other.shape == (width, rows)):
        return True
    if len(other.shape) != 2:
        return _hides_its_shape(other)
    enough_rows, same_width = other.shape[0] >= rows, other.shape[1] == width
    if other.role is Role.TOKENS:
        # Within one model, a table of quite another shape serves images, sound or the like.
        elsewhere = other.name.partition(".")[0] != candidate.name.partition(".")[0]
        return same_width or other.shape[0] == rows or (enough_rows and elsewhere)
    return enough_rows and same_width


def _could_replace(other: Entry, spare: Entry) -> bool:
    """Whether `other` is a model's matrix, or could have one within it."""
    # A codebook's own file has `roots` beside its `table`.
    if is_optimizer_state(other.name) or other.name == "roots":
        return False
    return len(other.shape) > 1 or prod(other.shape) >= prod(spare.shape) or _hides_its_shape(other)


def _hides_its_shape(entry: Entry) -> bool:
    return _is_emptied(entry) or "flat_param" in entry.name


def _is_emptied(entry: Entry) -> bool:
    return entry.shape == (0,) and entry.name.endswith("weight") and "norm" not in entry.name


def _only_one(candidates: list[Entry], where: str) -> list[Entry]:
    first = min(candidates, key=lambda entry: (entry.role.value, len(entry.name), entry.name))
    others = [entry for entry in candidates if entry is not first]
    if not all(_is_tied(first, other) for other in others):
        raise InputError(
            f"{where} has several candidates for the input embedding: {_listed(candidates)}. "
            f"Name one with {_KEY_OPTION}"
        )
    return [first, *others]


def _is_tied(first: Entry, other: Entry) -> bool:
    if first.memory is not None and first.memory == other.memory:
        return True
    # Most formats forget what was tied. These copies are compared once they are read.
    return unwrapped(other.name) != unwrapped(first.name) == shared_name(other.name)


def _having(entries: Sequence[Entry], *roles: Role) -> list[Entry]:
    return [entry for entry in entries if entry.role in roles]


def _fitting(entries: Sequence[Entry], wanted: Wanted | None) -> list[Entry]:
    return [entry for entry in entries if wanted is None or wanted.fits(entry.shape)]


def _suggestions(entries: Sequence[Entry], wanted: Wanted | None) -> str:
    matrices = [entry for entry in entries if len(entry.shape) == 2]
    if not matrices:
        return ""
    largest_first = sorted(matrices, key=lambda entry: -entry.shape[0])
    likely = _fitting(largest_first, wanted) or largest_first
    return f". If it is one of these, name it with {_KEY_OPTION}: {_listed(likely)}"


def _listed(entries: Sequence[Entry]) -> str:
    more = len(entries) - _MOST_LISTED
    return ", ".join(map(str, entries[:_MOST_LISTED])) + (f" and {more} more" if more > 0 else "")
