"""manifest.json and SHA256SUMS: what a codebook is, and which files it is made of."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias, get_args

from pydantic import Field, model_validator

from primezeta._util.file_checks import (
    check_file,
    parse_json_object,
    read_limited,
    refuse_damaged,
    refuse_placeholder,
)
from primezeta._util.validation import Sha256, StoredModel, validating
from primezeta.errors import DamagedFileError, InputError
from primezeta.store.layout import CENSUS, CHECKSUMS, MANIFEST, ORDINATES, PARQUET, TENSORS
from primezeta.tables.recipe import Recipe
from primezeta.tables.stored_recipe import FormatVersion, StoredRecipe, format_of

OrdinateOrigin: TypeAlias = Literal["certified", "user"]

FILE_NAME_PATTERN = r"^(schemas/)?[A-Za-z0-9][A-Za-z0-9._-]{0,79}$"
"""What a manifest may list: nothing that could lead out of the folder."""
MAX_FILES = 32
_MAX_TEXT_BYTES = 2**28
_CHECKSUM_LINE = re.compile(r"^\s*([0-9a-fA-F]{64})[ \t]+\*?(?:\./)?(\S+)", re.MULTILINE)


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

    def index_files(self) -> dict[str, bytes]:
        """The bytes of manifest.json and SHA256SUMS."""
        own = (self.model_dump_json(indent=2) + "\n").encode()
        sums = "".join(f"{digest}  {name}\n" for name, digest in sorted(self.hashes(own)))
        return {MANIFEST: own, CHECKSUMS: sums.encode()}

    def hashes(self, own: bytes) -> set[tuple[str, str]]:
        """Each file's name and SHA-256, given the bytes of manifest.json."""
        listed = {(name, record.sha256) for name, record in self.files.items()}
        return listed | {(MANIFEST, hashlib.sha256(own).hexdigest())}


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


def check_folder(folder: Path) -> Manifest:
    """Check that a codebook's files are still as they were written."""
    manifest = read_manifest(folder)
    for name, record in manifest.files.items():
        check_file(folder / name, record.sha256, record.bytes)
    return manifest


def parse_manifest(folder: Path, content: bytes, checksums: bytes) -> Manifest:
    """The manifest in `content`, if it and the SHA256SUMS in `checksums` vouch for each other."""
    fields, sums = parse_json_object(content, folder / MANIFEST), folder / CHECKSUMS
    # Before anything else: a later format may keep its checksums in another way.
    version, latest = fields.get("format_version"), max(get_args(FormatVersion))
    if isinstance(version, int) and version > latest:
        raise InputError(
            f"{folder / MANIFEST} has format version {version}, and this primezeta reads up to "
            f"version {latest}: upgrade primezeta"
        )
    refuse_placeholder(sums, checksums)
    lines = _CHECKSUM_LINE.findall(checksums.decode("utf-8-sig", "replace"))
    listed, own = {(name, digest.lower()) for digest, name in lines}, hashlib.sha256(content)
    if dict(listed).get(MANIFEST) not in (None, own.hexdigest()):
        refuse_damaged(f"{folder / MANIFEST} (or else {CHECKSUMS})", content, len(content))
    with validating(folder / MANIFEST):
        manifest = Manifest.model_validate(fields)
    if odd := listed ^ manifest.hashes(content):
        raise DamagedFileError(
            f"{sums} is truncated or altered: it disagrees with {MANIFEST} on {min(odd)[0]!r:.50}"
        )
    return manifest
