"""Shards listed by an index, as `save_pretrained` writes them."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from primezeta.errors import DamagedFileError
from primezeta.inputs.weights.single import open_file
from primezeta.inputs.weights.weights import Weights, read_json_object, shard_path

# Nothing in the files says which side of a disagreement is the wrong one.
_EITHER_IS_WRONG = (
    "the index may be stale, or there is a shard from another checkpoint. To leave the index "
    "out, give the path of the shard that holds the embedding"
)


def read_index(path: Path) -> tuple[dict[str, str], dict[str, Any]]:
    """Each tensor's shard, and the index's metadata."""
    index = read_json_object(path)
    weight_map, metadata = index.get("weight_map"), index.get("metadata")
    if not isinstance(weight_map, dict) or not weight_map:
        raise DamagedFileError(f"{path} has no weight_map, so it is not an index of shards")
    shard_of = {name: str(file) for name, file in weight_map.items()}
    return shard_of, metadata if isinstance(metadata, dict) else {}


def open_index(path: Path) -> Weights:
    """List every shard's tensors, and make sure that the shards belong to this index."""
    shard_of, metadata = read_index(path)
    listed: defaultdict[str, set[str]] = defaultdict(set)
    for name, file in shard_of.items():
        listed[file].add(name)

    shards = [open_file(shard_path(path, file)) for file in sorted(listed)]
    for shard, file in zip(shards, sorted(listed), strict=True):
        _check_names(shard, listed[file], path)
    _check_total_size(shards, metadata.get("total_size"), path)
    entries = [entry for shard in shards for entry in shard.entries]
    ties = {name: kept for shard in shards for name, kept in shard.ties.items()} | metadata
    return Weights(path, entries, _common_counters(shards), sharded=True, ties=ties)


def _check_names(shard: Weights, listed: set[str], index: Path) -> None:
    held = {entry.name for entry in shard.entries}
    if held != listed:
        name = min(listed - held or held - listed)
        problem = "lacks {!r}, which {} puts" if name in listed else "has {!r}, which {} omits"
        raise DamagedFileError(
            f"{shard.path} {problem.format(name, index.name)} there: {_EITHER_IS_WRONG}"
        )


def _check_total_size(shards: list[Weights], declared: object, index: Path) -> None:
    sizes = [shard.tensor_bytes for shard in shards if shard.tensor_bytes is not None]
    if not isinstance(declared, int) or len(sizes) < len(shards):
        return
    # Some writers count the files' headers too.
    if declared not in (sum(sizes), sum(shard.path.stat().st_size for shard in shards)):
        raise DamagedFileError(
            f"{index} declares {declared:,} bytes of tensors and its shards hold {sum(sizes):,}: "
            f"{_EITHER_IS_WRONG}"
        )


def _common_counters(shards: list[Weights]) -> dict[str, int]:
    counters: dict[str, int] = {}
    for shard in shards:
        for name, count in shard.step_counters.items():
            if counters.setdefault(name, count) != count:
                raise DamagedFileError(
                    f"{shard.path} has {name!r} = {count} and an earlier shard has "
                    f"{counters[name]}: one is a shard from another checkpoint"
                )
    return counters
