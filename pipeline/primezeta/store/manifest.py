"""manifest.json and SHA256SUMS: what a codebook is, and which files it is made of."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from primezeta._util.file_checks import (
    HEAD_BYTES,
    check_file,
    damage,
    parse_json_object,
    read_limited,
    refuse_placeholder,
)
from primezeta._util.validation import Sha256, StoredModel, validating
from primezeta.errors import DamagedFileError, InputError
from primezeta.store.layout import (
    CENSUS,
    CHECKSUMS,
    FILE_NAME_PATTERN,
    FORMAT_VERSION,
    MANIFEST,
    ORDINATES,
    PARQUET,
    TENSORS,
)
from primezeta.tables.recipe import Recipe
from primezeta.tables.stored_recipe import FormatVersion, StoredRecipe, format_of

OrdinateOrigin: TypeAlias = Literal["certified", "user"]

MAX_FILES = 32
_MAX_TEXT_BYTES = 2**28
_CHECKSUM_LINE = re.compile(r"([0-9a-fA-F]{64})[ \t]+\*?(?:\./)?(\S+)")


class FileRecord(StoredModel):
    """The hash and size of one file."""

    sha256: Sha256
    bytes: int = Field(ge=1)


class TokenizerRecord(StoredModel):
    """The tokenizer whose tokens label the rows. It need not be what made a corpus's ids."""

    name: str | None
    """The Hugging Face name; null for local files, whose path is not recorded."""
    commit: str | None
    """The commit that the name resolved to."""
    tokens: int = Field(ge=1)
    """How many of the table's rows have a token."""


class Manifest(StoredModel):
    """What a primezeta codebook is, and which files it is made of."""

    format_version: FormatVersion
    recipe: StoredRecipe
    table_sha256: Sha256
    """The table's identity: SHA-256 of its values as little-endian int32, row by row."""
    phases_sha256: Sha256 | None
    """The same digest of the phases; null if there are none."""
    spinors_sha256: Sha256 | None
    """The same digest of the spinors; null if there are none."""
    ordinates: OrdinateOrigin | None
    """Whether ordinates.txt holds certified zeta zeros or the user's; null if there is none."""
    tokenizer: TokenizerRecord | None
    files: dict[Annotated[str, Field(pattern=FILE_NAME_PATTERN)], FileRecord] = Field(
        max_length=MAX_FILES
    )
    """Every file but manifest.json and SHA256SUMS."""

    @model_validator(mode="after")
    def _agrees_with_recipe(self) -> Self:
        if self.format_version != format_of(self.recipe):
            raise ValueError(
                f"format_version is {self.format_version}, which contradicts the recipe"
            )
        if not self.recipe.names_its_data:
            raise ValueError(f"the recipe lacks the digest of its {' or '.join(self.recipe.takes)}")
        if self.ordinates != ordinate_origin(self.recipe):
            raise ValueError(f"ordinates is {self.ordinates!r}, which contradicts the recipe")
        if self.tokenizer and not self.recipe.tokenizer_sha256:
            raise ValueError("it names a tokenizer, but the recipe has none")
        for name in self.codebook_files:
            if name not in self.files:
                raise ValueError(f"files lacks {name}")
        for name, record in self.files.items():
            if record.bytes > size_limit(name, self.recipe.vocabulary * self.recipe.width):
                raise ValueError(f"{record.bytes:,} bytes is too large for this table's {name}")
        return self

    @property
    def codebook_files(self) -> list[str]:
        """The files that the recipe calls for. A release declares a card and schemas too."""
        return [TENSORS, PARQUET, CENSUS, *([ORDINATES] if self.ordinates else [])]

    @property
    def digests(self) -> tuple[str, str | None, str | None]:
        """What a pin is compared with."""
        return self.table_sha256, self.phases_sha256, self.spinors_sha256

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def checksums(self) -> str:
        """The SHA256SUMS that goes with `to_json`."""
        own = hashlib.sha256(self.to_json().encode()).hexdigest()
        hashes = {name: record.sha256 for name, record in self.files.items()}
        hashes[MANIFEST] = own
        return "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes))


def ordinate_origin(recipe: Recipe) -> OrdinateOrigin | None:
    if not recipe.zero_numbers:
        return None
    return "user" if recipe.ordinates_sha256 else "certified"


def size_limit(name: str, values: int) -> int:
    """The most bytes that a file can need for so many values. A manifest may not ask for more."""
    tensor_bytes = 9 * values // 8 + 2**16
    limits = {TENSORS: tensor_bytes, PARQUET: tensor_bytes + _MAX_TEXT_BYTES}
    return limits.get(name, _MAX_TEXT_BYTES if name == CENSUS else 2**20)


def read_manifest(folder: str | Path) -> Manifest:
    """A folder's manifest, checked against SHA256SUMS. The files that it lists are not read."""
    folder = Path(folder)
    return parse_manifest(folder, read_limited(folder / MANIFEST), read_limited(folder / CHECKSUMS))


def check_folder(folder: str | Path) -> Manifest:
    """Check that a codebook's files, SHA256SUMS among them, are still as they were written."""
    manifest, sums = read_manifest(folder), Path(folder, CHECKSUMS)
    for name, record in manifest.files.items():
        check_file(Path(folder, name), record.sha256, record.bytes)
    if sums.read_bytes() != manifest.checksums().encode():
        raise DamagedFileError(f"{sums} was altered: it is not as the build wrote it")
    return manifest


def _parse_checksums(content: bytes, shown: Path) -> dict[str, str]:
    refuse_placeholder(shown, content)
    hashes: dict[str, str] = {}
    for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), start=1):
        if not line.strip() or line.startswith("#"):
            continue
        entry = _CHECKSUM_LINE.fullmatch(line.strip())
        if entry is None or not re.fullmatch(FILE_NAME_PATTERN, entry[2]) or entry[2] in hashes:
            raise DamagedFileError(
                f"{shown} is truncated or corrupted: line {number} is not the checksum of "
                "one more file in its folder"
            )
        hashes[entry[2]] = entry[1].lower()
    return hashes


def parse_manifest(folder: Path, content: bytes, checksums: bytes) -> Manifest:
    """The manifest in `content`, if it and the SHA256SUMS in `checksums` vouch for each other."""
    fields, sums = parse_json_object(content, folder / MANIFEST), folder / CHECKSUMS
    # Before anything else: a later format may keep its checksums in another way.
    version = fields.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder / MANIFEST} has format version {version}, and this primezeta reads up to "
            f"version {FORMAT_VERSION}: upgrade primezeta"
        )
    listed = _parse_checksums(checksums, sums)
    if MANIFEST not in listed:
        raise DamagedFileError(f"{sums} is truncated or altered: it lacks {MANIFEST}")
    if listed.pop(MANIFEST) != hashlib.sha256(content).hexdigest():
        error = damage(folder / MANIFEST, content[:HEAD_BYTES], len(content))
        raise DamagedFileError(f"{error} (or {CHECKSUMS} is damaged)")
    with validating(folder / MANIFEST):
        manifest = Manifest.model_validate(fields)
    for name, record in manifest.files.items():
        if listed.pop(name, None) != record.sha256:
            raise DamagedFileError(
                f"{sums} is truncated or altered: it lacks {name} with the checksum in {MANIFEST}"
            )
    if listed:
        raise DamagedFileError(f"{sums} was altered: it lists {min(listed)}, a file too many")
    return manifest
