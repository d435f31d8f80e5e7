"""Pick the input embedding by name and shape. Nothing here reads a value.

A tensor is a candidate if it has a usual name, or if it is large enough and its name gives it no
other job. There must be exactly one, tied names aside; otherwise the user must give a key.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self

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
    def of(cls, book: Any, allow_extra_rows: bool) -> Self:
        if not hasattr(book, "recipe"):
            raise InputError(
                "book must be a Codebook from primezeta.load or primezeta.construct, "
                f"not a {type(book).__name__}"
            )
        return cls(book.recipe.vocabulary, book.recipe.width, allow_extra_rows)

    def fits(self, shape: tuple[int, ...]) -> bool:
        padded = self.allow_extra_rows and len(shape) == 2 and shape[0] > self.rows
        return shape == (shape[0] if padded else self.rows, self.width)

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
    loose: Sequence[Entry] = (),
) -> list[Entry]:
    """The input embedding, under each name that it has. Its shape may still be wrong.

    Tensors in `loose` cannot be chosen, but may be candidates that leave the choice open.
    """
    if key is None:
        found = candidates([*entries, *loose], wanted)
    else:
        found = [entry for entry in entries if entry.name == key]
        found = found or [entry for entry in entries if answers_to(entry.name, key)]
    if set(found) <= set(loose):
        what = f"tensor {key!r}" if key is not None else "input embedding under a known name"
        raise NoEmbeddingError(f"{where} has no {what}{_suggestions(entries, wanted)}")
    return [entry for entry in _only_one(found, where) if entry not in loose]


def choose_in_file(
    entries: Sequence[Entry], where: str, wanted: Wanted | None, *, head_is_tied: bool
) -> list[Entry]:
    """Like `choose`. A file does not show which tensors are lookup layers, so names count more."""
    found = candidates(entries, wanted)
    if head_is_tied and not any(entry.role is Role.TOKENS for entry in found):
        heads = [entry for entry in entries if entry.role is Role.HEAD and len(entry.shape) == 2]
        if heads := [entry for entry in heads if _is_large(entry, wanted or _largest(heads))]:
            return _only_one(heads + [e for e in found if _is_large(e, _largest(heads))], where)
    if found:
        first, *_ = found = _only_one(found, where)
        others = [
            entry.name
            for entry in entries
            if len(entry.shape) > 1 and entry not in found and not is_optimizer_state(entry.name)
        ]
        if first.why_no_matrix() or not others:
            return found
        if first.role is Role.TOKENS and not lies_apart(first.name, others):
            return found
    raise NoEmbeddingError(
        f"{where} has no input embedding under a known name{_suggestions(entries, wanted)}"
    )


def candidates(entries: Sequence[Entry], wanted: Wanted | None) -> list[Entry]:
    """Every tensor in which a model could look its tokens up."""
    inner = inner_layers([entry.name for entry in entries])
    unknown = [e for e in entries if e.role is Role.UNKNOWN and e.name not in inner]
    usual = [e for e in entries if e.role is Role.TOKENS and e.name not in inner and e.shape]
    matrices = [entry for entry in usual or unknown if len(entry.shape) == 2]
    table = wanted or _largest(matrices)
    return usual + [entry for entry in unknown if _is_large(entry, table)] or matrices


def _is_large(entry: Entry, table: Wanted) -> bool:
    """Whether it could be the table transposed, flattened, or resized to half its rows or more."""
    is_emptied = entry.shape == (0,) and entry.name.endswith("weight") and "norm" not in entry.name
    if is_emptied or "flat_param" in entry.name:
        return True
    if sum(size > 1 for size in entry.shape) < 2:
        return prod(entry.shape) >= table.rows * table.width
    return 2 * max(entry.shape) >= table.rows


def _largest(matrices: Sequence[Entry]) -> Wanted:
    rows, width = max((entry.shape for entry in matrices), default=(sys.maxsize, 1))
    return Wanted(rows, width)


def _only_one(found: list[Entry], where: str) -> list[Entry]:
    first, *others = sorted(found, key=lambda e: (e.role.value, len(e.name), e.name))
    if all(_is_tied(first, other) for other in others):
        return [first, *others]
    if first.shape == (0,):
        raise InputError(f"in {where}, {first.why_no_matrix()}")
    raise InputError(
        f"{where} has several candidates for the input embedding: {_listed(found)}. "
        f"Name one with {_KEY_OPTION}"
    )


def _is_tied(first: Entry, other: Entry) -> bool:
    if first.memory is not None and first.memory == other.memory:
        return True
    # Most formats forget what was tied. These copies are compared once they are read.
    return unwrapped(other.name) != unwrapped(first.name) == shared_name(other.name)


def _suggestions(entries: Sequence[Entry], wanted: Wanted | None) -> str:
    matrices = sorted((e for e in entries if len(e.shape) == 2), key=lambda e: -e.shape[0])
    likely = [entry for entry in matrices if wanted and wanted.fits(entry.shape)] or matrices
    if not likely:
        return ""
    return f". If it is one of these, name it with {_KEY_OPTION}: {_listed(likely)}"


def _listed(entries: Sequence[Entry]) -> str:
    more = len(entries) - _MOST_LISTED
    return ", ".join(map(str, entries[:_MOST_LISTED])) + (f" and {more} more" if more > 0 else "")
