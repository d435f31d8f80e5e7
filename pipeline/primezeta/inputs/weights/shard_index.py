"""Shards listed by an index, as `save_pretrained` writes them."""

from pathlib import Path
from typing import Any

from primezeta.errors import DamagedFileError
from primezeta.inputs.weights.listing import Weights, read_json_object, shard_path
from primezeta.inputs.weights.weight_file import open_file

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
    shards = {file: open_file(shard_path(path, file)) for file in sorted(set(shard_of.values()))}
    held = {(entry.name, file) for file, shard in shards.items() for entry in shard.entries}
    if held != (listed := set(shard_of.items())):
        name, file = min(listed - held or held - listed)
        problem = "lacks {!r}, which {} puts" if listed - held else "has {!r}, which {} omits"
        raise DamagedFileError(
            f"{shards[file].path} {problem.format(name, path.name)} there: {_EITHER_IS_WRONG}"
        )
    counters: dict[str, int] = {}
    for shard in shards.values():
        metadata = {**shard.ties, **metadata}
        for name, count in shard.step_counters.items():
            if counters.setdefault(name, count) != count:
                raise DamagedFileError(
                    f"{shard.path} has {name!r} = {count} and an earlier shard has "
                    f"{counters[name]}: one is a shard from another checkpoint"
                )
    _check_total_size(list(shards.values()), metadata.get("total_size"), path)
    entries = [entry for shard in shards.values() for entry in shard.entries]
    return Weights(path, entries, counters, sharded=True, ties=metadata)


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
