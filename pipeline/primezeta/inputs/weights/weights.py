"""What every format is read into, and the checks that they share."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from primezeta._util.checksums import parse_json_object, read_limited
from primezeta.errors import DamagedFileError
from primezeta.inputs.weights.choose import Entry
from primezeta.inputs.weights.names import Role, role_of
from primezeta.inputs.weights.values import ZERO_ROOT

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
    sharded: bool = False
    ties: Mapping[str, object] = field(default_factory=dict)
    """Metadata, in which a name that was left out as tied points to the name that was kept."""

    def tensors(self) -> list[Entry]:
        """The entries as the model has them: tied names restored, and roots expanded."""
        stored = {entry.name: entry for entry in self.entries}
        restored = [
            replace(stored[kept], name=name, role=role_of(name))
            for name, kept in self.ties.items()
            if isinstance(kept, str) and kept in stored and name not in stored
        ]
        return _with_roots_expanded(self.entries + restored)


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
    if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value):
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if 0 <= value < 2**63 and value == int(value) else None


def _with_roots_expanded(entries: list[Entry]) -> list[Entry]:
    """Present each `roots` that has its `root_vectors` as the embedding that the two stand for."""
    vectors = {
        entry.name.removesuffix("root_vectors") + "roots": entry
        for entry in entries
        if entry.name.rpartition(".")[2] == "root_vectors" and entry.shape == (ZERO_ROOT + 1, 8)
    }
    names = {entry.name for entry in entries}
    return [
        replace(
            entry,
            shape=(entry.shape[0], 8 * entry.shape[1]),
            role=Role.TOKENS if entry.role is Role.UNKNOWN else entry.role,
            memory=entry.memory and (entry.memory, vectors[entry.name].memory),
            read_root_vectors=vectors[entry.name].read,
            is_projected=entry.name.removesuffix("roots") + "projection.weight" in names,
        )
        if entry.name in vectors and len(entry.shape) == 2
        else entry
        for entry in entries
        # A codebook's own file has `roots` beside its `table`.
        if entry not in vectors.values() and (entry.name != "roots" or entry.name in vectors)
    ]


def read_json_object(path: Path) -> dict[str, Any]:
    return parse_json_object(read_limited(path), path)


def shard_path(listing: Path, name: object) -> Path:
    """The shard that an index or a `.metadata` file names. It must lie in the same folder."""
    if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
        raise DamagedFileError(f"{listing} names a shard outside its folder: {name!r}")
    path = listing.parent / name
    if not path.is_file():
        raise DamagedFileError(f"{listing} names the shard {name!r}, which is missing")
    return path
