"""The construction and its five controls, by name."""

import difflib
from dataclasses import dataclass

from primezeta.errors import InputError

PHASE_KINDS = ("prime_zeta", "tangent_null", "normal_null")
SEEDED_KINDS = ("normal_null", "quota_only_injective", "random_injective", "xorshift_baseline")
KINDS = tuple(dict.fromkeys(PHASE_KINDS + SEEDED_KINDS))
MAX_SEED = 2**32 - 1
_TANGENT_LABEL = "tangent_null_delta_1.0"


@dataclass(frozen=True)
class Arm:
    """One arm; `str(arm)` is how it is typed and `label` is its folder's name."""

    kind: str
    seed: int = 0

    @classmethod
    def parse(cls, text: str) -> "Arm":
        """Read `kind`, `kind:seed` or a label. A seeded arm without a seed gets seed 0."""
        typed = text.strip().lower().replace("_seed_", ":").replace(_TANGENT_LABEL, "tangent_null")
        kind, colon, seed = (part.strip() for part in typed.partition(":"))
        kind = kind.replace("-", "_")
        if "," in text:
            raise InputError(f"{text!r} is not one arm: give each its own --arm or list item")
        if kind not in KINDS:
            close = difflib.get_close_matches(kind, KINDS, n=1)
            hint = f"did you mean {close[0]}? The" if close else "the"
            raise InputError(f"unknown arm {text!r}: {hint} arms are {', '.join(KINDS)}")
        if not colon:
            return cls(kind)
        if kind not in SEEDED_KINDS:
            raise InputError(f"arm {text!r}: {kind} has no seed")
        if not (seed.isdecimal() and len(seed) <= 20 and int(seed) <= MAX_SEED):
            raise InputError(f"arm {text!r}: the seed must be a whole number from 0 to {MAX_SEED}")
        return cls(kind, int(seed))

    @property
    def has_phases(self) -> bool:
        return self.kind in PHASE_KINDS

    @property
    def label(self) -> str:
        if self.kind == "tangent_null":
            return _TANGENT_LABEL
        return str(self).replace(":", "_seed_")

    def __str__(self) -> str:
        return f"{self.kind}:{self.seed}" if self.kind in SEEDED_KINDS else self.kind
