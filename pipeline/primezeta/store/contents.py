"""The files of a codebook: read once, matched with their checksums, and decoded."""

import hashlib
import io
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from primezeta._util.file_checks import HEAD_BYTES, check_size, parse_json_object, refuse_damaged
from primezeta._util.validation import validating
from primezeta.census.model import Census
from primezeta.errors import DamagedFileError
from primezeta.inputs.tokenizer.token_map import fingerprint
from primezeta.store.layout import CENSUS, ORDINATES, PARQUET, TENSORS
from primezeta.store.manifest import FileRecord, Manifest, read_manifest
from primezeta.tables.assign.roots import Roots, Table
from primezeta.tables.limits import MAX_ORDINATE
from primezeta.tables.rows import Rows
from primezeta.tables.sources.zeta.ordinates import format_ordinates, pinned_ordinates

Files: TypeAlias = dict[str, bytes | memoryview]

# Small enough that a piece is hashed while it is still in the processor's cache.
_PIECE_BYTES = 2**18
_ORDINATE_LINE = re.compile(r"^(\d{1,9}) (\d{1,8}\.\d{9})$", re.MULTILINE | re.ASCII)


@dataclass(frozen=True)
class Contents:
    """A manifest, and its files. Those that the reader was not asked to keep are empty."""

    location: Path
    manifest: Manifest
    files: Mapping[str, memoryview]

    def rows(self) -> Rows:
        """table.safetensors and ordinates.txt. The table's values are not checked here."""
        ordinates = self._ordinates() if self.manifest.ordinates else {}
        return Rows(self.manifest.recipe, *self._tensors(), ordinates)

    def census_fields(self) -> dict[str, Any]:
        return parse_json_object(bytes(self.files[CENSUS]), self.location / CENSUS)

    def census(self) -> Census:
        with validating(self.location / CENSUS):
            return Census.model_validate(self.census_fields())

    def texts(self) -> list[str | None] | None:
        """The token text in table.parquet, by id, held to the recipe's fingerprint."""
        from primezeta.store.parquet import read_texts

        recipe, shown = self.manifest.recipe, self.location / PARQUET
        texts = read_texts(self.files[PARQUET], recipe, shown)
        if self.manifest.tokenizer is None and texts.count(None) == len(texts):
            return None
        if fingerprint(texts) != recipe.tokenizer_sha256:
            raise DamagedFileError(
                f"the token text in {shown} is not that of the recipe's tokenizer"
            )
        return texts

    def bundle(self, added: Mapping[str, bytes]) -> Files:
        """The codebook's own files and `added`, after a manifest that declares just those."""
        records = {name: self.manifest.files[name] for name in self.manifest.codebook_files}
        for name, text in added.items():
            records[name] = FileRecord(sha256=hashlib.sha256(text).hexdigest(), bytes=len(text))
        manifest = self.manifest.model_copy(update={"files": dict(sorted(records.items()))})
        files = {name: added.get(name) or self.files[name] for name in manifest.files}
        return {**manifest.index_files(), **files}

    def _tensors(self) -> tuple[Roots | None, Table]:
        """Views of the bytes that were hashed. The library would copy them, or read them again."""
        content, recipe, shown = self.files[TENSORS], self.manifest.recipe, self.location / TENSORS
        start = 8 + int.from_bytes(content[:8], "little")
        header = parse_json_object(bytes(content[8 : min(start, 2**16)]), f"the header of {shown}")
        header.pop("__metadata__", None)
        # In the order that the format's library writes them, which goes by type.
        layout = [("table", "I8", recipe.width), ("roots", "U8", recipe.blocks)]
        wanted, end = {}, 0
        for name, dtype, columns in layout[: 1 + recipe.has_roots]:
            shape, size = [recipe.vocabulary, columns], recipe.vocabulary * columns
            wanted[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
            end += size
        if header != wanted or start + end != len(content):
            raise DamagedFileError(f"{shown} holds {header!s:.200}, but its recipe needs {wanted}")
        values = np.frombuffer(content, np.int8, offset=start)
        table, rest = np.split(values, [recipe.vocabulary * recipe.width])
        roots = rest.view(np.uint8).reshape(recipe.vocabulary, -1)
        return roots if recipe.has_roots else None, table.reshape(recipe.vocabulary, -1)

    def _ordinates(self) -> dict[int, str]:
        shown, numbers = self.location / ORDINATES, self.manifest.recipe.zero_numbers
        # We wrote this file, so it is held to our spelling, which is also far quicker to read.
        text = str(self.files[ORDINATES], "ascii", "replace")
        ordinates = {int(number): value for number, value in _ORDINATE_LINE.findall(text)}
        if list(ordinates) != list(numbers) or format_ordinates(ordinates) != text:
            raise DamagedFileError(
                f"{shown} does not list the recipe's zeros, numbers {numbers[0]} to {numbers[-1]} "
                f"in steps of {numbers.step}, each with its ordinate to 9 decimals"
            )
        if max(map(float, ordinates.values())) > MAX_ORDINATE:
            raise DamagedFileError(f"{shown} has an ordinate over the limit of {MAX_ORDINATE:,}")
        pinned = pinned_ordinates() if self.manifest.ordinates == "certified" else ()
        for number, ordinate in ordinates.items():
            if number <= len(pinned) and ordinate != pinned[number - 1]:
                raise DamagedFileError(
                    f"{shown} has {ordinate} for zero {number}, which is {pinned[number - 1]}"
                )
        return ordinates


def read_checked(
    stream: io.BufferedIOBase, record: FileRecord, shown: Path, *, keep: bool
) -> memoryview:
    """Hash the declared bytes of `stream`, and return them if `keep`, or else an empty view."""
    # NumPy does not clear the memory first, and asks the system for large pages.
    buffer = np.empty(record.bytes if keep else min(record.bytes, _PIECE_BYTES), np.uint8).data
    digest, done, head = hashlib.sha256(), 0, b""
    while done < record.bytes:
        start = done if keep else 0
        piece = buffer[start : start + min(_PIECE_BYTES, record.bytes - done)]
        piece = piece[: stream.readinto(piece)]
        if not piece:
            break
        digest.update(piece)
        head = head or bytes(piece[:HEAD_BYTES])
        done += len(piece)
    if done < record.bytes or digest.hexdigest() != record.sha256:
        refuse_damaged(shown, head, done, record.bytes)
    return buffer.toreadonly() if keep else memoryview(b"")


def read_folder(folder: Path, keep: Container[str]) -> Contents:
    """Check every file that the folder's manifest lists."""
    manifest = read_manifest(folder)
    files = {}
    for name, record in manifest.files.items():
        check_size(path := folder / name, record.bytes)
        with path.open("rb") as stream:
            files[name] = read_checked(stream, record, path, keep=name in keep)
    return Contents(folder, manifest, files)
