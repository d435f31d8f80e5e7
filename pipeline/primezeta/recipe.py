"""Everything that decides a table, checked and in one spelling."""

import hashlib
import operator
import re
from dataclasses import dataclass
from typing import Any

from primezeta.arms import Arm
from primezeta.assign.roots import CELLS, quota_for
from primezeta.errors import InputError
from primezeta.limits import MAX_ZERO_NUMBER, check_shape


@dataclass(frozen=True)
class Recipe:
    """What to build. Arms without phases ignore the zeros, so theirs are reset to the default."""

    vocabulary: int
    blocks: int
    arm: str = "prime_zeta"
    first_zero: int = 1
    zero_stride: int = 1
    reserve: tuple[int, ...] = ()
    """Ids of the tokens that get the smallest primes, in that order."""
    ordinates_sha256: str | None = None
    """Fingerprint of the user's own ordinates; None for certified zeta zeros."""
    tokenizer_sha256: str | None = None
    """Fingerprint of the token-to-id map. It names the table's purpose and changes no value."""

    def __post_init__(self) -> None:
        for name in ("vocabulary", "blocks", "first_zero", "zero_stride"):
            self._set(name, whole_number(name, getattr(self, name)))
        arm = Arm.parse(str(self.arm))
        self._set("arm", str(arm))
        check_shape(self.vocabulary, self.blocks)
        least = arm.definition.least_blocks(self.vocabulary)
        # uor-r4 has tables of two blocks with phases, whose tokens share the 256 rows.
        if self.blocks < least and not (arm.has_phases and self.blocks == 2):
            raise InputError(
                f"{arm.kind} cannot give {self.vocabulary:,} tokens their rows with "
                f"blocks={self.blocks}: blocks={least} (width {8 * least}) or more would do"
            )
        self._set("reserve", tuple(dict.fromkeys(map(self._reserved_id, self.reserve))))
        for name in ("first_zero", "zero_stride"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 1, not {getattr(self, name)}")
        for name in ("ordinates_sha256", "tokenizer_sha256"):
            value = getattr(self, name)
            if value is not None and not re.fullmatch("[0-9a-f]{64}", value):
                raise InputError(f"{name} must be 64 lower-case hex digits, not {value!r}")
        if not arm.has_phases:
            self._set("first_zero", 1)
            self._set("zero_stride", 1)
            self._set("ordinates_sha256", None)
        elif self.zero_numbers[-1] > MAX_ZERO_NUMBER:
            raise InputError(
                f"first_zero={self.first_zero} and zero_stride={self.zero_stride} reach zero "
                f"number {self.zero_numbers[-1]:,}, over the limit of 10^8"
            )

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _reserved_id(self, value: object) -> int:
        token = whole_number("a reserved id", value)
        if not 0 <= token < self.vocabulary:
            raise InputError(f"reserved id {token} is outside 0..{self.vocabulary - 1}")
        return token

    @property
    def parsed_arm(self) -> Arm:
        return Arm.parse(self.arm)

    @property
    def has_phases(self) -> bool:
        return self.parsed_arm.has_phases

    @property
    def label(self) -> str:
        return self.parsed_arm.label

    @property
    def width(self) -> int:
        return 8 * self.blocks

    @property
    def quota(self) -> int:
        """The most tokens that a cell holds, in the arms that keep a quota."""
        return quota_for(self.vocabulary)

    @property
    def keeps_quota(self) -> bool:
        return self.parsed_arm.definition.keeps_quota

    @property
    def is_injective(self) -> bool:
        """Whether the construction promises distinct rows."""
        has_room = self.blocks > 2 or self.vocabulary <= CELLS
        return self.parsed_arm.definition.distinct_rows and has_room

    @property
    def zero_numbers(self) -> range:
        """The number (from 1) of each channel's zeta zero; empty for an arm without phases."""
        if not self.has_phases:
            return range(0)
        first = self.first_zero + self.zero_stride * self.parsed_arm.variation.skipped_zeros
        return range(first, first + self.zero_stride * 4 * self.blocks, self.zero_stride)

    @property
    def suffix(self) -> str:
        """The settings that are not the default, as in `_z50_s7`; empty if there are none."""
        parts = {
            f"_z{self.first_zero}": self.first_zero != 1,
            f"_s{self.zero_stride}": self.zero_stride != 1,
            f"_o{(self.ordinates_sha256 or '')[:10]}": self.ordinates_sha256,
            f"_r{self._reserve_tag()}": self.reserve,
            f"_t{(self.tokenizer_sha256 or '')[:10]}": self.tokenizer_sha256,
        }
        return "".join(part for part, present in parts.items() if present)

    def _reserve_tag(self) -> str:
        listed = "-".join(map(str, self.reserve))
        if len(self.reserve) <= 4:
            return listed
        return "x" + hashlib.sha256(listed.encode()).hexdigest()[:10]

    @property
    def default_name(self) -> str:
        return f"v{self.vocabulary}_b{self.blocks}{self.suffix}"

    @property
    def key(self) -> str:
        """The recipe's key in a pins file, as in `v4096_b4/prime_zeta`."""
        return f"{self.default_name}/{self.label}"

    def __str__(self) -> str:
        parts = [self.arm, f"{self.vocabulary} tokens × {self.blocks} blocks"]
        if self.has_phases:
            parts += [f"first_zero {self.first_zero}", f"zero_stride {self.zero_stride}"]
        if self.ordinates_sha256:
            parts.append(f"own ordinates {self.ordinates_sha256[:10]}")
        if self.reserve:
            parts.append(f"reserved ids {list(self.reserve)}")
        if self.tokenizer_sha256:
            parts.append(f"tokenizer {self.tokenizer_sha256[:10]}")
        return ", ".join(parts)


def whole_number(name: str, value: Any) -> int:
    """`value` as an int; NumPy integers pass, floats and booleans do not."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    return operator.index(value)
