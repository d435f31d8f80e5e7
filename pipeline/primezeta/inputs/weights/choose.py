"""Pick the input embedding by name and shape. Nothing here reads a value.

The embedding is the tensor with a usual name, and the user gives a key whenever another could be
the one: any with a usual name too, or of about the table's size whose name gives it no other job.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from math import prod

from torch import Tensor

from primezeta._util.terminal import printable
from primezeta.errors import InputError
from primezeta.inputs.weights import names
from primezeta.inputs.weights.names import Role

KEY_OPTION = "--key (key= in Python)"
_MOST_LISTED = 6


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
        if len(self.shape) == 2 and all(self.shape):
            return None
        return (
            f"{self} is not a matrix with values. If it is flat, as under FSDP, or empty, as under "
            "DeepSpeed's ZeRO-3, gather the weights from all ranks first (zero_to_fp32.py does)"
        )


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
            how = "is transposed:" if width == self.rows else "has another width than"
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

    Tensors in `loose` are never chosen, but as candidates they leave the choice open.
    """
    if key is None:
        found = _candidates([*entries, *loose], wanted) or _candidates(entries, None)
    else:
        found = [entry for entry in entries if entry.name == key]
        found = found or [entry for entry in entries if names.answers_to(entry.name, key)]
    if set(found) <= set(loose):
        raise _not_found(entries, where, key)
    first, *others = found = sorted(found, key=lambda e: (e.role.value, len(e.name), e.name))
    # ZeRO-3 empties every weight, and reading the first says so.
    if first.shape != (0,) and not all(_are_one(first, other) for other in others):
        raise InputError(
            f"{where} has several candidates for the input embedding: {_listed(found)}. "
            f"Name one with {KEY_OPTION}"
        )
    return [entry for entry in found if entry not in loose]


def choose_in_file(
    entries: Sequence[Entry], where: str, wanted: Wanted | None, *, is_tied: bool, is_alone: bool
) -> list[Entry]:
    """A file does not show which tensors are lookup layers, so the one needs a usual name too.

    A head has one if it `is_tied` and no embedding was saved. The only matrix of a file that
    `is_alone` needs none.
    """
    matrices = [e for e in entries if len(e.shape) > 1 and not names.is_optimizer_state(e.name)]
    if is_tied and all(entry.role is not Role.TOKENS for entry in entries):
        heads = [entry for entry in matrices if entry.role is Role.HEAD]
        heads = list(filter((wanted or _like_longest(heads)).resembles, heads))
        # The matrices alone, since a bias beside the head would rule it out.
        entries = [replace(e, role=Role.TOKENS) if e in heads else e for e in matrices]
    first, *_ = found = choose(entries, where, wanted, None)
    others = {entry.name for entry in matrices} - {entry.name for entry in found}
    is_usual = first.role is Role.TOKENS and not names.lies_apart(first.name, others)
    if not (is_usual or (is_alone and not others) or first.why_no_matrix()):
        raise _not_found(entries, where)
    return found


def _candidates(entries: Sequence[Entry], wanted: Wanted | None) -> list[Entry]:
    inner = names.inner_layers([entry.name for entry in entries])
    outer = [entry for entry in entries if entry.shape and entry.name not in inner]
    usual = [entry for entry in outer if entry.role is Role.TOKENS]
    unknown = [entry for entry in outer if entry.role is Role.UNKNOWN]
    return usual + list(filter((wanted or _like_longest(usual or unknown)).resembles, unknown))


def _like_longest(entries: Sequence[Entry]) -> Wanted:
    """What to look for when there is no table to go by."""
    rows, width = max((e.shape for e in entries if len(e.shape) == 2), default=(0, 0))
    return Wanted(rows, width)


def _are_one(first: Entry, other: Entry) -> bool:
    if first.memory is not None and first.memory == other.memory:
        return True
    # Most formats forget what was tied. These copies are compared once they are read.
    name = names.unwrapped(first.name)
    return names.unwrapped(other.name) != name == names.shared_name(other.name)


def _not_found(entries: Sequence[Entry], where: str, key: str | None = None) -> InputError:
    what = "input embedding under a known name" if key is None else f"tensor {key!r}"
    matrices = sorted((e for e in entries if len(e.shape) == 2), key=lambda e: -e.shape[0])
    advice = f". If it is one of these, name it with {KEY_OPTION}: {_listed(matrices)}"
    return InputError(f"{where} has no {what}{advice if matrices else ''}")


def _listed(entries: Sequence[Entry]) -> str:
    more = len(entries) - _MOST_LISTED
    return ", ".join(map(str, entries[:_MOST_LISTED])) + (f" and {more} more" if more > 0 else "")
