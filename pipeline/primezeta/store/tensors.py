"""table.safetensors: `table` int8 [V, 8B] and `roots` uint8 [V, B]."""

from pathlib import Path

import numpy as np

from primezeta._util.checksums import parse_json_object
from primezeta.errors import DamagedFileError
from primezeta.tables.assign.roots import Roots, Table
from primezeta.tables.recipe import Recipe
from primezeta.tables.rows import Rows

_LENGTH_BYTES = 8


def write_tensors(path: Path, book: Rows) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    # safetensors writes an array's memory as it lies, whatever its strides.
    tensors = {"table": np.ascontiguousarray(book.table), "roots": np.ascontiguousarray(book.roots)}
    try:
        save_file(tensors, path)
    except SafetensorError as error:
        raise OSError(str(error)) from None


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

    for name, (dtype, columns) in wanted.items():
        entry = header[name] if isinstance(header[name], dict) else {}
        shape = [recipe.vocabulary, columns]
        if (entry.get("dtype"), entry.get("shape")) != (dtype, shape):
            raise DamagedFileError(
                f"{shown}: {name!r} has type {entry.get('dtype')} and shape {entry.get('shape')}, "
                f"but the manifest's recipe needs {dtype} and {shape}"
            )

    values = np.frombuffer(content, np.uint8, offset=header_end)
    size = recipe.vocabulary * recipe.blocks
    offsets = [header[name].get("data_offsets") for name in wanted]
    table_first = [[8 * size, 9 * size], [0, 8 * size]]
    if len(values) != 9 * size or offsets not in (table_first, [[0, size], [size, 9 * size]]):
        raise DamagedFileError(f"{shown}: its tensors are not where its header says")
    roots, table = (
        values[int(start) : int(stop)].reshape(recipe.vocabulary, -1) for start, stop in offsets
    )
    return roots, table.view(np.int8)
