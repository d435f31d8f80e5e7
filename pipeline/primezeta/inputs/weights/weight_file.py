"""A safetensors or `torch.save` file, told apart by its first bytes, or an index of such shards."""

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from primezeta._util.file_checks import parse_json_object, read_limited, refuse_placeholder
from primezeta._util.terminal import printable
from primezeta.errors import DamagedFileError, InputError
from primezeta.inputs.weights.choose import Entry
from primezeta.inputs.weights.file_names import OTHER_FORMATS, unreadable
from primezeta.inputs.weights.listing import Weights, is_step_name, shard_path, step_counters
from primezeta.inputs.weights.names import role_of
from primezeta.inputs.weights.pickles import Inert, float_array_shape, load_safely

_DEEPEST_NESTING = 16


def open_file(path: Path) -> Weights:
    with path.open("rb") as file:
        start = file.read(512)
    if start[4:9] == b"\0\0\0\0{":  # The header's length, far below 2^32, and its first byte.
        return _open_safetensors(path, header_bytes=8 + int.from_bytes(start[:8], "little"))
    refuse_placeholder(path, start)
    # The format of torch 1.5 and earlier is no zip archive, and has to be read whole.
    try:
        if start.startswith((b"PK", pickle.PROTO)):
            return _list_tensors(path, load_safely(path, path, mmap=start.startswith(b"PK")))
    except DamagedFileError:
        if path.suffix.lower() not in OTHER_FORMATS or path.name.endswith(".pth.tar"):
            raise
    raise InputError(f"{path} is {unreadable(path)}")


def read_index(path: Path) -> tuple[dict[str, str], dict[str, Any]]:
    """Each tensor's shard, and the index's metadata."""
    index = parse_json_object(read_limited(path), path)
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
    sizes = [shard.tensor_bytes for shard in shards.values() if shard.tensor_bytes is not None]
    # Some writers count the files' headers too.
    totals = None, sum(sizes), sum(shard.path.stat().st_size for shard in shards.values())
    if disputed := held ^ set(shard_of.items()):
        problem = "and its shards disagree on whether {!r} is in {!r}".format(*min(disputed))
    elif len(sizes) == len(shards) and (total := metadata.get("total_size")) not in totals:
        problem = f"declares {total!r:.30} bytes of tensors and its shards hold {sum(sizes)}"
    else:
        entries = [entry for shard in shards.values() for entry in shard.entries]
        counters = step_counters(c for s in shards.values() for c in s.step_counters.items())
        ties = {name: kept for shard in shards.values() for name, kept in shard.ties.items()}
        return Weights(path, entries, counters, ties=ties | metadata)
    raise DamagedFileError(
        f"{path} {problem}: the index may be stale, or there is a shard from another checkpoint. "
        "To leave the index out, give the path of the shard that holds the embedding"
    )


def _open_safetensors(path: Path, header_bytes: int) -> Weights:
    try:
        file = safe_open(path, framework="pt")
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise DamagedFileError(f"{path} is truncated or damaged: {printable(error)}") from None

    def read(name: str) -> Tensor:
        try:
            tensor: Tensor = file.get_tensor(name)
        except (SafetensorError, RuntimeError) as error:
            raise InputError(f"cannot read {name!r} from {path}: {printable(error)}") from None
        return tensor

    entries = [
        Entry(name, shape, role_of(name), partial(read, name), (path.name,), (file, name))
        for name, shape in shapes.items()
    ]
    scalars = [
        (n, read(n)) for n, shape in shapes.items() if shape in ((), (1,)) and is_step_name(n)
    ]
    metadata = file.metadata() or {}
    counters = step_counters([*metadata.items(), *scalars])
    size = path.stat().st_size - header_bytes
    return Weights(path, entries, counters, tensor_bytes=size, ties=metadata)


def _list_tensors(path: Path, content: object) -> Weights:
    # A tensor that was saved alone gets the name that it has in an `nn.Embedding`.
    content = {"weight": content} if isinstance(content, Tensor) else content
    leaves = list(_leaves(content, (), set(), path))
    entries = [
        Entry(name, tuple(t.shape), role_of(name), partial(_stored, name, t), (path.name,), _at(t))
        for name, t in leaves
        if isinstance(t, Tensor) and not t.is_nested
    ]
    # An array of floats may be the live weight. `book.table` and token ids are not.
    entries += [
        Entry(name, shape, role_of(name), partial(_refuse_array, name), (path.name,))
        for name, value in leaves
        if (shape := float_array_shape(value))
    ]
    return Weights(path, entries, step_counters(leaves))


def _refuse_array(name: str) -> NoReturn:
    raise InputError(f"{printable(name)} is a pickled NumPy array: save it as a tensor")


def _leaves(
    value: object, keys: tuple[str, ...], seen: set[int], path: Path
) -> Iterator[tuple[str, object]]:
    """Every value inside nested containers, under its dotted path."""
    if not isinstance(value, dict | list | tuple | Inert) or float_array_shape(value):
        yield ".".join(keys), value
        return
    if id(value) in seen or len(keys) >= _DEEPEST_NESTING:
        return
    seen.add(id(value))
    if isinstance(value, Inert):
        if isinstance(value.state, dict) and "_parameters" in value.state:
            raise InputError(
                f"{path} holds a whole {printable(type(value).__name__)}, whose code decides "
                "what its weights mean: save its state_dict instead"
            )
        # Weights that an object keeps may be the live ones. Its numbers are only settings.
        for part in (value.state, value.arguments):
            inside = _leaves(part, keys, seen, path)
            yield from ((n, t) for n, t in inside if isinstance(t, Tensor | Inert))
        return
    # `dict.items`, since a pickle can give an OrderedDict an attribute called `items`.
    items = dict.items(value) if isinstance(value, dict) else enumerate(value)
    for position, (key, item) in enumerate(items):
        name = str(key if isinstance(key, str | int) else position)
        yield from _leaves(item, (*keys, name), seen, path)


def _at(tensor: Tensor) -> tuple[object, ...] | None:
    """Where a tensor's values lie. `torch.save` keeps tied weights in one place."""
    if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return None
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _stored(name: str, tensor: Tensor) -> Tensor:
    # With a stride of zero, a few bytes can claim any number of rows.
    if _at(tensor) and tensor.nbytes > tensor.untyped_storage().nbytes():
        raise InputError(f"{printable(name)} repeats the same few values, so it is not a table")
    return tensor
