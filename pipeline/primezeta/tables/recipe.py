"""Everything that decides a table, checked and in one spelling."""

import hashlib
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from primezeta.errors import InputError
from primezeta.tables.arms import Addressed, Arm, DataKind
from primezeta.tables.assign.roots import CELLS, quota_for
from primezeta.tables.limits import MAX_ZERO_NUMBER, check_shape

Kinds = tuple[DataKind, ...]

ORDERS: dict[str, Kinds] = {"id": (), "context": ("corpus",), "vectors": ("vectors",)}
"""The orders in which tokens can take the rows of an arm, and the data that each needs."""
DIGEST_FIELDS: dict[DataKind, str] = {"corpus": "counts_sha256", "vectors": "vectors_sha256"}
UNCOUNTED = 64 * "0"
"""Stands for `counts_sha256` in a planned recipe, until its corpus has been counted."""
DEFAULT_FALLBACK = "prime_zeta"
SUFFIX_PATTERN = r"(?:_[zsortfpce][0-9a-z.-]+)*"


@dataclass(frozen=True)
class Recipe:
    """What to build. A setting that the arm ignores is reset to its default."""

    vocabulary: int
    blocks: int
    arm: str = "prime_zeta"
    first_zero: int = 1
    zero_stride: int = 1
    reserve: tuple[int, ...] = ()
    """Ids of the tokens that come first in the construction, and so get the smallest primes."""
    ordinates_sha256: str | None = None
    """Fingerprint of the user's own ordinates; None for certified zeta zeros."""
    tokenizer_sha256: str | None = None
    """Fingerprint of the tokenizer that labels the rows. It does not say what made the ids."""
    _: KW_ONLY
    order: str = "id"
    """The order in which the tokens take the rows of an arm that needs no data."""
    fallback: str | None = None
    """In an address arm, the arm that gives a cell to a token without a placed predecessor."""
    counts_sha256: str | None = None
    """Digest of the corpus's counts of adjacent pairs."""
    vectors_sha256: str | None = None
    """Digest of the given matrix."""

    def __post_init__(self) -> None:
        for name in ("vocabulary", "blocks", "first_zero", "zero_stride"):
            self._set(name, whole_number(name, getattr(self, name)))
        arm = Arm.parse(str(self.arm))
        self._set("arm", str(arm))
        check_shape(self.vocabulary, self.blocks)
        least = arm.definition.least_blocks(self.vocabulary)
        if arm.has_phases and self.vocabulary <= CELLS:
            least = 2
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
        for name in ("ordinates_sha256", "tokenizer_sha256", *DIGEST_FIELDS.values()):
            value = getattr(self, name)
            if value is not None and not re.fullmatch("[0-9a-f]{64}", value):
                raise InputError(f"{name} must be 64 lower-case hex digits, not {value!r}")
        if not arm.has_roots:
            self._set("reserve", ())
        self._settle_data(arm)
        if not self.zero_numbers:
            self._set("first_zero", 1)
            self._set("zero_stride", 1)
            self._set("ordinates_sha256", None)
        elif self.zero_numbers[-1] > MAX_ZERO_NUMBER:
            raise InputError(
                f"first_zero={self.first_zero} and zero_stride={self.zero_stride} reach zero "
                f"number {self.zero_numbers[-1]:,}, over the limit of 10^8"
            )

    def _settle_data(self, arm: Arm) -> None:
        order = str(self.order).strip().lower()
        if order not in ORDERS:
            raise InputError(f"unknown order {self.order!r}: the orders are {', '.join(ORDERS)}")
        self._set("order", "id" if arm.definition.takes or not arm.has_roots else order)
        fallback = Arm.parse(str(self.fallback or DEFAULT_FALLBACK))
        if fallback.definition.takes or not fallback.has_roots:
            raise InputError(f"the fallback must be an arm that needs no data, not {fallback}")
        is_addressed = isinstance(arm.definition.source, Addressed)
        self._set("fallback", str(fallback) if is_addressed else None)
        for kind, name in DIGEST_FIELDS.items():
            if kind not in self.takes:
                self._set(name, None)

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
    def has_roots(self) -> bool:
        """Whether every block is one of the 16 roots. Only such a table has cells."""
        return self.parsed_arm.has_roots

    @property
    def takes(self) -> Kinds:
        """The data that the table can be made from, through its arm or its order."""
        return self.parsed_arm.definition.takes or ORDERS[self.order]

    @property
    def made_from(self) -> dict[DataKind, str | None]:
        """The digest of each kind of data that the table is made from; None if it names none."""
        digests = {kind: getattr(self, DIGEST_FIELDS[kind]) for kind in self.takes}
        return {kind: digest for kind, digest in digests.items() if digest} or digests

    @property
    def names_its_data(self) -> bool:
        return not {None, UNCOUNTED} & set(self.made_from.values())

    def counted(self, digest: str) -> "Recipe":
        """The planned recipe, now that its corpus is known to have this `counts_sha256`."""
        return replace(self, counts_sha256=digest) if "corpus" in self.made_from else self

    @property
    def fallback_recipe(self) -> "Recipe | None":
        return replace(self, arm=self.fallback) if self.fallback else None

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
        return self.has_roots and self.parsed_arm.definition.keeps_quota

    @property
    def is_injective(self) -> bool:
        """Whether the construction promises distinct rows."""
        has_room = not self.has_roots or self.blocks > 2 or self.vocabulary <= CELLS
        return self.parsed_arm.definition.distinct_rows and has_room

    @property
    def zero_numbers(self) -> range:
        """The number (from 1) of each channel's zeta zero; empty if the table uses none."""
        if fallback := self.fallback_recipe:
            return fallback.zero_numbers
        if not self.has_phases:
            return range(0)
        first = self.first_zero + self.zero_stride * self.parsed_arm.variation.skipped_zeros
        return range(first, first + self.zero_stride * 4 * self.blocks, self.zero_stride)

    @property
    def suffix(self) -> str:
        """The settings that are not the default, as in `_z50_s7`; empty if there are none."""
        return _joint_suffix([self])

    @property
    def default_name(self) -> str:
        return f"v{self.vocabulary}_b{self.blocks}{self.suffix}"

    @property
    def key(self) -> str:
        """The recipe's key in a pins file, as in `v4096_b4/prime_zeta`."""
        return f"{self.default_name}/{self.label}"

    def __str__(self) -> str:
        parts = [self.arm, f"{self.vocabulary} tokens × {self.blocks} blocks"]
        if self.fallback:
            parts.append(f"fallback {self.fallback}")
        if self.zero_numbers:
            parts += [f"first_zero {self.first_zero}", f"zero_stride {self.zero_stride}"]
        if self.ordinates_sha256:
            parts.append(f"own ordinates {self.ordinates_sha256[:10]}")
        if self.reserve:
            parts.append(f"reserved ids {list(self.reserve)}")
        if self.tokenizer_sha256:
            parts.append(f"labelled by tokenizer {self.tokenizer_sha256[:10]}")
        if self.order != "id":
            parts.append(f"in {self.order} order")
        parts += [f"{kind} {digest[:10]}" for kind, digest in self.made_from.items() if digest]
        return ", ".join(parts)


def default_name(recipes: Sequence[Recipe]) -> str:
    """The name of a folder for these arms of one shape."""
    return f"v{recipes[0].vocabulary}_b{recipes[0].blocks}{_joint_suffix(recipes)}"


def _joint_suffix(recipes: Iterable[Recipe]) -> str:
    """Every setting that one of the recipes keeps: arms built together share a folder."""
    tags = [_tags(recipe) for recipe in recipes]
    kept = {letter: tag for own in tags for letter, tag in own.items() if tag}
    return "".join(f"_{letter}{kept[letter]}" for letter in tags[0] if letter in kept)


def _tags(recipe: Recipe) -> dict[str, object]:
    reserve = "-".join(map(str, recipe.reserve))
    if len(recipe.reserve) > 4:
        reserve = "x" + hashlib.sha256(reserve.encode()).hexdigest()[:10]
    fallback = Arm.parse(recipe.fallback or DEFAULT_FALLBACK)
    return {
        "z": recipe.first_zero != 1 and recipe.first_zero,
        "s": recipe.zero_stride != 1 and recipe.zero_stride,
        "o": (recipe.ordinates_sha256 or "")[:10],
        "r": reserve,
        "t": (recipe.tokenizer_sha256 or "")[:10],
        "f": fallback.kind != DEFAULT_FALLBACK and fallback.label.replace("_", "-"),
        "p": recipe.order != "id" and f"{recipe.order}-v1",
        "c": (recipe.counts_sha256 or "")[:10],
        "e": (recipe.vectors_sha256 or "")[:10],
    }


def whole_number(name: str, value: Any) -> int:
    """`value` as an int; NumPy integers pass, floats and booleans do not."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    return operator.index(value)
