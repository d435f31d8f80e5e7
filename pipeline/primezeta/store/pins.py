"""pins.json: the digests that recipes are known to give."""

import os
import re
from pathlib import Path

from pydantic import RootModel, field_validator

from primezeta._util.file_checks import parse_json_object, read_limited
from primezeta._util.validation import Sha256, StoredModel, validating
from primezeta.errors import InputError, VerificationError
from primezeta.store.layout import PINS
from primezeta.store.locating import from_home
from primezeta.tables.arms import Arm
from primezeta.tables.recipe import SUFFIX_PATTERN, Recipe

_NAME = re.compile(rf"v\d+_b\d+{SUFFIX_PATTERN}")


class Pin(StoredModel):
    """The digests of one recipe. One that is left out is not compared."""

    table_sha256: Sha256
    phases_sha256: Sha256 | None = None
    spinors_sha256: Sha256 | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, digest: object) -> object:
        return digest.strip().lower() if isinstance(digest, str) else digest


class Pins(RootModel[dict[str, Pin]]):
    """Expected digests by recipe, with keys such as `v4096_b4/prime_zeta`."""


def pins_for(codebook: Path, given: str | os.PathLike[str] | None = None) -> Path | None:
    """The pins file given, or else the one two folders above the codebook, if there is one."""
    if given is not None:
        return from_home(given)
    pins = codebook.resolve().parent.parent / PINS
    return pins if pins.is_file() else None


def read_pins(path: str | Path) -> dict[str, Pin]:
    fields = parse_json_object(read_limited(Path(path)), path)
    # A key that no recipe has would pin nothing, and nobody would notice.
    for key in fields:
        if not _is_key(key):
            raise InputError(
                f"{path}: {key[:100]!r} is not a recipe's key, which is its default name and its "
                "arm's label, as in v4096_b4/normal_null_seed_0"
            )
    with validating(path):
        return Pins.model_validate(fields).root


def _is_key(key: str) -> bool:
    name, _, label = key.partition("/")
    try:
        return bool(_NAME.fullmatch(name)) and Arm.parse(label).label == label
    except InputError:
        return False


def is_pinned(recipe: Recipe, codebook: Path, given: Path | None) -> bool:
    pins = pins_for(codebook, given)
    return pins is not None and recipe.key in read_pins(pins)


def check_pin(pins_path: str | Path, recipe: Recipe, *digests: str | None) -> bool:
    """Whether the file pins the recipe. Raises if `digests`, in the order of `Pin`, differ."""
    pin = read_pins(pins_path).get(recipe.key)
    for (name, pinned), found in zip(pin or (), digests, strict=False):
        if found and pinned and found != pinned:
            raise VerificationError(
                f"{recipe.key} has drifted from its pin in {pins_path}: "
                f"{name} is {found}, but the pin is {pinned}"
            )
    return pin is not None
