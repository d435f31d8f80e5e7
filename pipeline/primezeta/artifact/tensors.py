"""table.safetensors: `table` int8 [V, 8B] and `roots` uint8 [V, B]."""

from pathlib import Path

import numpy as np

from primezeta.artifact.checksums import parse_json_object
from primezeta.construction.codebook import Codebook
from primezeta.construction.recipe import Recipe
from primezeta.construction.roots import Roots, Table
from primezeta.errors import DamagedFileError

_LENGTH_BYTES = 8


def write_tensors(path: Path, book: Codebook) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    # safetensors writes an array's memory as it lies, whatever its strides.
    tensors = {"table": np.ascontiguousarray(book.table), "roots": np.ascontiguousarray(book.roots)}
    try:
        save_file(tensors, path)
    except SafetensorError as error:
        raise OSError(f"cannot write the table in {path.parent}: {error}") from None


def view_tensors(content: memoryview, recipe: Recipe, shown: Path) -> tuple[Roots, Table]:
    """The roots and the table as views of `content`.

    The library would read the file again or copy it. Views keep one copy in memory, and it is the
    one that was hashed.
    """
    header_end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    if header_end > min(len(content), 2**16):
        raise DamagedFileError(f"{shown} is not a safetensors file")
    header = parse_json_object(bytes(content[_LENGTH_BYTES:header_end]), f"the header of {shown}")
    header.pop("__metadata__", None)
    wanted = {"roots": ("U8", recipe.blocks), "table": ("I8", recipe.width)}
    if header.keys() != wanted.keys():
        raise DamagedFileError(f"{shown} holds {sorted(header)[:4]}, not 'roots' and 'table'")

    values = np.frombuffer(content, np.uint8, offset=header_end)
    views = {}
    for name, (dtype, columns) in wanted.items():
        entry = header[name] if isinstance(header[name], dict) else {}
        shape = [recipe.vocabulary, columns]
        if (entry.get("dtype"), entry.get("shape")) != (dtype, shape):
            raise DamagedFileError(
                f"{shown}: {name!r} has type {entry.get('dtype')} and shape {entry.get('shape')}, "
                f"but the manifest's recipe needs {dtype} and {shape}"
            )
        size, total = recipe.vocabulary * columns, 9 * recipe.vocabulary * recipe.blocks
        start = 0 if entry.get("data_offsets") == [0, size] else total - size
        if len(values) != total or entry.get("data_offsets") != [start, start + size]:
            raise DamagedFileError(f"{shown}: the bytes of {name!r} are not where its header says")
        views[name] = values[start : start + size].reshape(shape)
    if np.may_share_memory(views["roots"], views["table"]):
        raise DamagedFileError(f"{shown}: its two tensors overlap")
    return views["roots"], views["table"].view(np.int8)
