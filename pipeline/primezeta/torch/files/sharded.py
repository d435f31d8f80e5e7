"""Shards listed by an index, as `save_pretrained` writes them."""

from collections import defaultdict
from pathlib import Path

from primezeta.errors import DamagedFileError
from primezeta.torch.files.single import open_file
from primezeta.torch.files.weights import Weights, read_json_object, shard_path


def open_index(path: Path) -> Weights:
    """List every shard's tensors, and make sure that the shards belong to this index."""
    index = read_json_object(path)
    weight_map = index.get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise DamagedFileError(f"{path} has no weight_map, so it is not an index of shards")
    listed: defaultdict[str, set[str]] = defaultdict(set)
    for name, file in weight_map.items():
        listed[str(file)].add(name)

    shards = [open_file(shard_path(path, file)) for file in sorted(listed)]
    for shard, file in zip(shards, sorted(listed), strict=True):
        _check_names(shard, listed[file], path)
    _check_total_size(shards, index.get("metadata"), path)
    entries = [entry for shard in shards for entry in shard.entries]
    return Weights(path, entries, _common_counters(shards), sharded=True)


def _check_names(shard: Weights, listed: set[str], index: Path) -> None:
    held = {entry.name for entry in shard.entries}
    if held != listed:
        name = min(listed - held or held - listed)
        problem = "lacks {!r}, which {} puts" if name in listed else "has {!r}, which {} omits"
        raise DamagedFileError(
            f"{shard.path} is a shard from another checkpoint: it "
            f"{problem.format(name, index.name)} there"
        )


def _check_total_size(shards: list[Weights], metadata: object, index: Path) -> None:
    declared = metadata.get("total_size") if isinstance(metadata, dict) else None
    sizes = [shard.tensor_bytes for shard in shards if shard.tensor_bytes is not None]
    if not isinstance(declared, int) or len(sizes) < len(shards):
        return
    # Some writers count the files' headers too.
    if declared not in (sum(sizes), sum(shard.path.stat().st_size for shard in shards)):
        raise DamagedFileError(
            f"{index} declares {declared:,} bytes of tensors and its shards hold {sum(sizes):,}: "
            "one is a shard from another checkpoint"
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
