"""Pick the input embedding by name and shape. Nothing here reads a value.

A tensor is a candidate if it has a usual name, or if it is of about the table's size and its name
gives it no other job. There must be exactly one, tied names aside; otherwise the user gives a key.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import prod

from torch import Tensor

from primezeta._util.terminal import printable
from primezeta.errors import InputError
from primezeta.inputs.weights import names
from primezeta.inputs.weights.names import Role

KEY_OPTION = "--key (key= in Python)"
_MOST_LISTED = 6


class NoEmbeddingError(InputError):
    """No tensor is the input embedding by its name."""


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
    """For a frozen table, what its codes stand for. `read` gives the codes, `shape` the values'."""
    projection: "Entry | None" = None
    """The learned map that follows a frozen table in its file."""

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

    def misfit(self, entry: Entry) -> str | None:
        """Why `entry` cannot hold the table, or None if it can."""
        if problem := entry.why_no_matrix():
            return problem
        rows, width = entry.shape
        if width != self.width:
            how = (
                "is transposed:"
                if (width, rows) == (self.rows, self.width)
                else "has another width than"
            )
            return f"{entry} {how} the table [{self.rows}, {self.width}]"
        if rows == self.rows or (rows > self.rows and self.allow_extra_rows):
            return None
        advice = ". If the last are padding, pass --allow-extra-rows (allow_extra_rows= in Python)"
        return (
            f"{printable(entry.name)} has {rows} rows and the table has {self.rows}: it was "
            f"resized, or is for another vocabulary{advice if rows > self.rows else ''}"
        )

    def resembles(self, entry: Entry) -> bool:
        """Whether `entry` could be this table resized or transposed, or hides its shape."""
        name, sides = entry.name, [size for size in entry.shape if size != 1]
        if len(sides) < 2:
            emptied = sides == [0] and name.endswith("weight") and "norm" not in name
            return emptied or "flat_param" in name or prod(sides) == self.rows * self.width
        rows = sides[-1] if sides[0] == self.width != sides[-1] else sides[0]
        return 4 * abs(rows - self.rows) <= self.rows or (rows > self.rows and self.width in sides)


def choose(
    entries: Sequence[Entry],
    where: str,
    wanted: Wanted | None,
    key: str | None,
    *,
    loose: Sequence[Entry] = (),
) -> list[Entry]:
    """The input embedding, under each name that it has. Its shape may still be wrong.

    Without a key, `entries` must be lookup layers, of which any may be chosen. Other tensors go
    in `loose`: they are never chosen, but as candidates they leave the choice open.
    """
    if key is None:
        found = _candidates([*entries, *loose], wanted) or _candidates(entries, None)
    else:
        found = [entry for entry in entries if entry.name == key]
        found = found or [entry for entry in entries if names.answers_to(entry.name, key)]
    if set(found) <= set(loose):
        raise not_found(entries, where, wanted, key)
    return [entry for entry in _only_one(found, where) if entry not in loose]


def choose_in_file(
    entries: Sequence[Entry], where: str, wanted: Wanted | None, *, head_is_tied: bool
) -> list[Entry]:
    """A file does not show which tensors are lookup layers, so the one needs a usual name too."""
    found = _candidates(entries, wanted)
    matrices = [e for e in entries if len(e.shape) > 1 and not names.is_optimizer_state(e.name)]
    if head_is_tied and all(entry.role is not Role.TOKENS for entry in found):
        heads = [entry for entry in matrices if entry.role is Role.HEAD]
        if heads := _resembling(heads, wanted, heads):
            return _only_one(heads + _resembling(found, wanted, heads), where)
    if not found:
        raise not_found(entries, where, wanted)
    first, *_ = found = _only_one(found, where)
    others = [entry.name for entry in matrices if entry not in found]
    is_usual = first.role is Role.TOKENS and not names.lies_apart(first.name, others)
    if not is_usual and others and not first.why_no_matrix():
        raise not_found(entries, where, wanted)
    return found


def _candidates(entries: Sequence[Entry], wanted: Wanted | None) -> list[Entry]:
    inner = names.inner_layers([entry.name for entry in entries])
    outer = [entry for entry in entries if entry.shape and entry.name not in inner]
    usual = [entry for entry in outer if entry.role is Role.TOKENS]
    unknown = [entry for entry in outer if entry.role is Role.UNKNOWN]
    return usual + _resembling(unknown, wanted, usual or unknown)


def _resembling(entries: list[Entry], wanted: Wanted | None, guides: list[Entry]) -> list[Entry]:
    """Those that resemble the table or, without one, the longest matrix among `guides`."""
    rows, width = max((e.shape for e in guides if len(e.shape) == 2), default=(0, 0))
    return list(filter((wanted or Wanted(rows, width)).resembles, entries))


def _only_one(found: list[Entry], where: str) -> list[Entry]:
    first, *others = sorted(found, key=lambda e: (e.role.value, len(e.name), e.name))
    # ZeRO-3 empties every weight, and reading the first says so.
    if first.shape != (0,) and not all(_is_tied(first, other) for other in others):
        raise InputError(
            f"{where} has several candidates for the input embedding: {_listed(found)}. "
            f"Name one with {KEY_OPTION}"
        )
    return [first, *others]


def _is_tied(first: Entry, other: Entry) -> bool:
    if first.memory is not None and first.memory == other.memory:
        return True
    # Most formats forget what was tied. These copies are compared once they are read.
    name = names.unwrapped(first.name)
    return names.unwrapped(other.name) != name == names.shared_name(other.name)


def not_found(
    entries: Sequence[Entry], where: str, wanted: Wanted | None, key: str | None = None
) -> NoEmbeddingError:
    what = "input embedding under a known name" if key is None else f"tensor {key!r}"
    matrices = sorted((e for e in entries if len(e.shape) == 2), key=lambda e: -e.shape[0])
    likely = _resembling(matrices, wanted, matrices) or matrices
    advice = f". If it is one of these, name it with {KEY_OPTION}: {_listed(likely)}"
    return NoEmbeddingError(f"{where} has no {what}{advice if likely else ''}")


def _listed(entries: Sequence[Entry]) -> str:
    more = len(entries) - _MOST_LISTED
    return ", ".join(map(str, entries[:_MOST_LISTED])) + (f" and {more} more" if more > 0 else "")
