"""The list of tensors and step counters that every format of checkpoint is read into."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from torch import Tensor

from primezeta.errors import DamagedFileError
from primezeta.inputs.weights.choose import Entry
from primezeta.inputs.weights.compact import with_frozen_tables
from primezeta.inputs.weights.names import role_of

_STEP_NAME = re.compile(
    r"((global|current|completed)_)?steps?|(train|training|optimizer)_step|step_(count|num)"
    r"|iter|iter_num|iteration|num_updates"
)
# Under these, `steps` is how long the run is meant to be.
_SETTINGS = {"args", "cfg", "config", "hparams", "hyper_parameters"}
_PER_PARAMETER = re.compile(r"(^|\.)state\..+(?=\.step$)")
_MOST_COUNTERS = 16


@dataclass(frozen=True)
class Weights:
    """One complete set of weights: a file, an index with its shards, or a distributed save."""

    path: Path
    entries: list[Entry]
    step_counters: dict[str, int]
    tensor_bytes: int | None = None
    """The size of all its tensors, where the format states it."""
    ties: Mapping[str, object] = field(default_factory=dict)
    """Metadata, in which a name that was left out as tied points to the name that was kept."""

    @cached_property
    def layers(self) -> list[Entry]:
        """The tensors as a model would have them, with the tied names that the file left out."""
        stored = {entry.name: entry for entry in self.entries}
        restored = [
            replace(stored[kept], name=name, role=role_of(name))
            for name, kept in self.ties.items()
            if isinstance(kept, str) and kept in stored and name not in stored
        ]
        return with_frozen_tables(self.entries + restored)


def is_step_name(name: str) -> bool:
    *parents, last = name.lower().split(".")
    return _STEP_NAME.fullmatch(last) is not None and _SETTINGS.isdisjoint(parents)


def step_counters(values: Iterable[tuple[str, object]]) -> dict[str, int]:
    """The counters among named values. An optimizer's, one a parameter, count as their largest."""
    counters: dict[str, int] = {}
    for name, value in values:
        if is_step_name(name) and (count := _count(value)) is not None:
            merged = _PER_PARAMETER.sub(r"\1state.*", name)
            counters[merged] = max(count, counters.get(merged, 0))
    outermost_first = sorted(counters, key=lambda name: (name.count("."), name))
    return {name: counters[name] for name in outermost_first[:_MOST_COUNTERS]}


def _count(value: object) -> int | None:
    if type(value) is Tensor and value.numel() == 1 and not (value.is_meta or value.is_sparse):
        value = value.item()
    is_plain = isinstance(value, str | int | float)
    digits = re.fullmatch(r"([0-9]{1,18})(\.0)?", f"{value}" if is_plain else "")
    return int(digits[1]) if digits else None


def shard_path(listing: Path, name: object) -> Path:
    """The shard that an index or a `.metadata` file names. It must lie in the same folder."""
    if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
        raise DamagedFileError(f"{listing} names a shard outside its folder: {name!r}")
    path = listing.parent / name
    if not path.is_file():
        raise DamagedFileError(f"{listing} names the shard {name!r}, which is missing")
    return path
