"""pins.json: the digests that recipes are known to give."""

import os
import re
from pathlib import Path

from pydantic import RootModel, field_validator

from primezeta._util.checksums import parse_json_object, read_limited
from primezeta._util.validation import Sha256, StoredModel, validating
from primezeta.errors import InputError, VerificationError
from primezeta.store.layout import PINS
from primezeta.tables.arms import ARMS, Arm
from primezeta.tables.recipe import SUFFIX_PATTERN, Recipe

_LABELS = [Arm(kind).label_pattern for kind in ARMS]
_KEY = re.compile(rf"v\d+_b\d+{SUFFIX_PATTERN}/({'|'.join(_LABELS)})")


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
        return Path(given)
    pins = codebook.resolve().parent.parent / PINS
    return pins if pins.is_file() else None


def read_pins(path: str | Path) -> dict[str, Pin]:
    fields = parse_json_object(read_limited(Path(path)), path)
    # A key that no recipe has would pin nothing, and nobody would notice.
    for key in fields:
        if not _KEY.fullmatch(key):
            raise InputError(
                f"{path}: {key[:100]!r} is not a recipe's key, which is its default name and its "
                "arm's label, as in v4096_b4/normal_null_seed_0"
            )
    with validating(path):
        return Pins.model_validate(fields).root


def is_pinned(recipe: Recipe, codebook: Path, given: Path | None) -> bool:
    pins = pins_for(codebook, given)
    return pins is not None and recipe.key in read_pins(pins)


def check_pin(
    pins_path: str | Path,
    recipe: Recipe,
    table_sha256: str,
    phases_sha256: str | None = None,
    spinors_sha256: str | None = None,
) -> bool:
    """Whether the file pins this recipe. Raises `VerificationError` if a digest has drifted."""
    pin = read_pins(pins_path).get(recipe.key)
    if pin is None:
        return False
    digests = {
        "table_sha256": (table_sha256, pin.table_sha256),
        "phases_sha256": (phases_sha256, pin.phases_sha256),
        "spinors_sha256": (spinors_sha256, pin.spinors_sha256),
    }
    for name, (found, pinned) in digests.items():
        if found and pinned and found != pinned:
            raise VerificationError(
                f"{recipe.key} has drifted from its pin in {pins_path}: "
                f"{name} is {found}, but the pin is {pinned}"
            )
    return True
