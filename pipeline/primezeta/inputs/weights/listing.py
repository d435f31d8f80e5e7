"""The list of tensors and step counters that every format of checkpoint is read into."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from primezeta._util.file_checks import parse_json_object, read_limited
from primezeta.errors import DamagedFileError
from primezeta.inputs.weights.choose import Entry, Wanted, choose, choose_in_file
from primezeta.inputs.weights.compact import by_token, with_frozen_tables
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
    sharded: bool = False
    ties: Mapping[str, object] = field(default_factory=dict)
    """Metadata, in which a name that was left out as tied points to the name that was kept."""

    def embedding(
        self, where: str, wanted: Wanted | None, key: str | None, *, lone_matrix: bool
    ) -> list[Entry]:
        """The input embedding under each of its names. `lone_matrix`: take a sole matrix as it."""
        stored = {entry.name: entry for entry in self.entries}
        restored = [
            replace(stored[kept], name=name, role=role_of(name))
            for name, kept in self.ties.items()
            if isinstance(kept, str) and kept in stored and name not in stored
        ]
        entries = with_frozen_tables(self.entries + restored)
        found = [entry for entry in entries if len(entry.shape) == 2]
        if key is not None:
            found = choose(entries, where, wanted, key)
        elif not (lone_matrix and len(found) == 1 and all(all(e.shape) for e in entries)):
            tied = text_setting(json_beside(self.path, "config.json"), "tie_word_embeddings")
            found = choose_in_file(entries, where, wanted, head_is_tied=tied is True)
        return [by_token(entry, entries) for entry in found]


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


def read_json_object(path: Path) -> dict[str, Any]:
    return parse_json_object(read_limited(path), path)


def json_beside(path: Path, name: str) -> dict[str, Any]:
    return read_json_object(path.with_name(name)) if path.with_name(name).is_file() else {}


def text_setting(config: dict[str, Any], name: str) -> object:
    """Multimodal models keep their text settings one level down."""
    text, outer = config.get("text_config"), config.get(name)
    return text.get(name) if outer is None and isinstance(text, dict) else outer


def shard_path(listing: Path, name: object) -> Path:
    """The shard that an index or a `.metadata` file names. It must lie in the same folder."""
    if not isinstance(name, str) or Path(name).is_absolute() or ".." in Path(name).parts:
        raise DamagedFileError(f"{listing} names a shard outside its folder: {name!r}")
    path = listing.parent / name
    if not path.is_file():
        raise DamagedFileError(f"{listing} names the shard {name!r}, which is missing")
    return path
