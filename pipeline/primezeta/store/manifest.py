"""manifest.json: what a codebook is, and which files it is made of."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from primezeta.files.validation import Sha256, StoredModel, validating
from primezeta.recipe import Recipe
from primezeta.store.index import format_checksums, read_index
from primezeta.store.layout import (
    CENSUS,
    FILE_NAME_PATTERN,
    MANIFEST,
    ORDINATES,
    PARQUET,
    TENSORS,
)
from primezeta.stored_recipe import StoredRecipe

OrdinateOrigin: TypeAlias = Literal["certified", "user"]

MAX_FILES = 32
_MAX_TEXT_BYTES = 2**28


class FileRecord(StoredModel):
    """The hash and size of one file."""

    sha256: Sha256
    bytes: int = Field(ge=1)


class TokenizerRecord(StoredModel):
    """Where the token text came from. Its fingerprint is the recipe's `tokenizer_sha256`."""

    name: str | None
    """The Hugging Face name; null for local files, whose path is not recorded."""
    commit: str | None
    """The commit that the name resolved to."""
    tokens: int = Field(ge=1)
    """How many of the table's rows have a token."""


class Manifest(StoredModel):
    """What a primezeta codebook is, and which files it is made of."""

    format_version: Literal[1]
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
        if self.ordinates != ordinate_origin(self.recipe):
            raise ValueError(f"ordinates is {self.ordinates!r}, which contradicts the recipe")
        if self.tokenizer and not self.recipe.tokenizer_sha256:
            raise ValueError("it names a tokenizer, but the recipe has none")
        for name in self.codebook_files:
            if name not in self.files:
                raise ValueError(f"files lacks {name}")
        for name, record in self.files.items():
            if record.bytes > size_limit(name, self.recipe.vocabulary, self.recipe.blocks):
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
        return format_checksums({**hashes, MANIFEST: own})


def ordinate_origin(recipe: Recipe) -> OrdinateOrigin | None:
    if not recipe.has_phases:
        return None
    return "user" if recipe.ordinates_sha256 else "certified"


def size_limit(name: str, vocabulary: int, blocks: int) -> int:
    """The most bytes that a file can need, so that a manifest cannot ask for any amount."""
    tensor_bytes = 9 * vocabulary * blocks + 2**16
    limits = {TENSORS: tensor_bytes, PARQUET: tensor_bytes + _MAX_TEXT_BYTES}
    return limits.get(name, _MAX_TEXT_BYTES if name == CENSUS else 2**20)


def parse_manifest(fields: dict[str, Any], folder: Path) -> Manifest:
    with validating(folder / MANIFEST):
        return Manifest.model_validate(fields)


def read_manifest(folder: str | Path) -> Manifest:
    """A folder's manifest, checked against SHA256SUMS. The files that it lists are not read."""
    return parse_manifest(read_index(Path(folder)), Path(folder))
