"""A `torch.distributed.checkpoint` folder.

torch's own reader unpickles `.metadata` without restriction, so it is not used. Its classes are
read as inert records; each chunk is a `torch.save` archive at an offset in a `.distcp` file.
"""

import math
import pickle
import pickletools
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from operator import index
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from primezeta.errors import DamagedFileError, InputError, PrimezetaError
from primezeta.inputs.weights.choose import Entry
from primezeta.inputs.weights.listing import Weights, is_step_name, shard_path, step_counters
from primezeta.inputs.weights.names import role_of
from primezeta.inputs.weights.pickles import load_safely, stand_in

METADATA_NAME = ".metadata"
_LARGEST_COUNTER_BYTES = 1 << 14


@dataclass(frozen=True)
class _Chunk:
    """A box of a tensor, or a whole value of another kind, and where it is stored."""

    corner: tuple[int, ...]
    sizes: tuple[int, ...]
    path: Path
    start: int
    length: int

    def load(self) -> Any:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return load_safely(BytesIO(file.read(self.length)), self.path)


class _MetadataUnpickler(pickle.Unpickler):
    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        # The unpickler allocates whatever a length or a memo index asks for. This dry run
        # holds both to the size of the file.
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and index(argument or 0) > len(content):
                raise ValueError("memo index out of range")
        super().__init__(BytesIO(content))
        self._path = path

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch", "Size"):
            return tuple
        return stand_in(f"{module}.{name}", self._path)


def open_distributed(path: Path) -> Weights:
    """List the tensors of the checkpoint whose `.metadata` file is `path`."""
    try:
        shapes, chunks = _parse(path, _MetadataUnpickler(path).load().state)
    except (PrimezetaError, OSError):
        raise
    except Exception:  # A damaged pickle can fail in any way, or hold anything.
        raise DamagedFileError(f"{path} is truncated or damaged") from None
    _check_file_sizes([chunk for parts in chunks.values() for chunk in parts])
    entries = []
    for name, shape in shapes.items():
        files = tuple(sorted({chunk.path.name for chunk in chunks[name]}))
        read = partial(_assemble, name, shape, chunks[name], path)
        entries.append(Entry(name, shape, role_of(name), read, files))
    counters = step_counters(
        (name, parts[0].load())
        for name, parts in chunks.items()
        if is_step_name(name) and len(parts) == 1 and parts[0].length <= _LARGEST_COUNTER_BYTES
    )
    return Weights(path, entries, counters)


def _parse(
    path: Path, metadata: dict[str, Any]
) -> tuple[dict[str, tuple[int, ...]], dict[str, list[_Chunk]]]:
    stored = {
        (key.state["fqn"], _whole_numbers(key.state.get("offset") or ())): place.state
        for key, place in metadata["storage_data"].items()
    }
    if any(place.get("transform_descriptors") for place in stored.values()):
        raise InputError(f"{path.parent} is compressed or encrypted: save it without extensions")
    files = {name: shard_path(path, name) for name in {p["relative_path"] for p in stored.values()}}

    def chunk(name: str, corner: Any, sizes: Any) -> _Chunk:
        corner, sizes = _whole_numbers(corner), _whole_numbers(sizes)
        place = stored[name, corner]
        start, length = _whole_numbers((place["offset"], place["length"]))
        return _Chunk(corner, sizes, files[place["relative_path"]], start, length)

    shapes, chunks = {}, {}
    for name, record in metadata["state_dict_metadata"].items():
        if type(record).__name__.endswith(".TensorStorageMetadata"):
            shapes[str(name)] = _whole_numbers(record.state["size"])
            boxes = [box.state for box in record.state["chunks"]]
            chunks[str(name)] = [chunk(name, box["offsets"], box["sizes"]) for box in boxes]
        else:
            chunks[str(name)] = [chunk(name, (), ())]
    return shapes, chunks


def _whole_numbers(values: Any) -> tuple[int, ...]:
    numbers = tuple(map(index, values))
    if any(number < 0 for number in numbers):
        raise ValueError("negative size or offset")
    return numbers


def _check_file_sizes(chunks: list[_Chunk]) -> None:
    ends = {c.path: c.start + c.length for c in sorted(chunks, key=lambda c: c.start + c.length)}
    for path, end in ends.items():
        if (size := path.stat().st_size) != end:
            raise DamagedFileError(
                f"{path} has {size:,} bytes and {METADATA_NAME} describes {end:,}: it is "
                "truncated or a shard from another checkpoint, or was saved with "
                "SerializationFormat.SAFETENSORS in place of the default format"
            )


def _assemble(name: str, shape: tuple[int, ...], chunks: list[_Chunk], path: Path) -> Tensor:
    chunks = [chunk for chunk in chunks if math.prod(chunk.sizes)]
    if not _tile(shape, chunks):
        raise DamagedFileError(f"the chunks that {path} lists for {name!r} do not add up to it")
    for chunk in chunks:
        part: Tensor = chunk.load()
        plain = type(part) in (Tensor, torch.nn.Parameter) and part.layout == torch.strided
        if plain and chunk is chunks[0]:
            whole = part if len(chunks) == 1 else part.new_zeros(shape)
        if not plain or part.is_meta or (part.shape, part.dtype) != (chunk.sizes, whole.dtype):
            raise DamagedFileError(
                f"{chunk.path} is a shard from another checkpoint: its part of {name!r} is not "
                f"the one that {METADATA_NAME} describes"
            )
        if part is not whole:
            (top, left), (height, width) = chunk.corner, chunk.sizes
            whole[top : top + height, left : left + width] = part.detach()
    return whole


def _tile(shape: tuple[int, ...], chunks: list[_Chunk]) -> bool:
    """Whether the chunks cover each value of a matrix once, and have the bytes to hold them."""
    if not chunks or any(len(c.corner) != 2 or len(c.sizes) != 2 for c in chunks):
        return False
    if any(math.prod(chunk.sizes) > chunk.length for chunk in chunks):
        return False
    # Boxes tile a rectangle exactly when their signed corners cancel against its own.
    corners: defaultdict[tuple[int, int], int] = defaultdict(int)
    boxes = [(chunk.corner, chunk.sizes, 1) for chunk in chunks] + [((0, 0), shape, -1)]
    for (top, left), (height, width), sign in boxes:
        corners[top, left] += sign
        corners[top + height, left] -= sign
        corners[top, left + width] -= sign
        corners[top + height, left + width] += sign
    return not any(corners.values())
