"""A build is one arm of one codebook: its recipe, where its inputs are, and what it writes."""

import re
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from primezeta.errors import InputError
from primezeta.store.layout import CHECKSUMS
from primezeta.tables.recipe import UNCOUNTED, Recipe
from primezeta.workflow import versions

PER_TOKEN_STAGES = ("phases", "spinors", "placement")
STAGES = ("primes", "ordinates", *PER_TOKEN_STAGES, "quota", "uniqueness")

_NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,199}"
_TAKEN_NAMES = ("counts", "releases", "studies", "pins.json")
_UNCOUNTED_TAG = f"_c{UNCOUNTED[:10]}"
# A shard of this size is a few seconds of work, which is what a job's start-up is worth.
_SHARD_BLOCKS = 2**24


@dataclass(frozen=True)
class Build:
    """Its paths are relative to the output folder."""

    name: str
    recipe: Recipe
    keeps_stages: bool
    shards: int | None = None
    is_reported: bool = True
    """False for a table that only a study needs."""
    ordinates: str | None = None
    tokenizer: str | None = None
    revision: str | None = None
    corpus: str | None = None
    """The name of its `PlannedCorpus`."""
    vectors: str | None = None
    vectors_key: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME_PATTERN, self.name):
            raise InputError(
                f"name {self.name!r} must be one folder's name inside the output folder: up to 200 "
                "letters, digits and _ . + -, starting with a letter, a digit or _"
            )
        if self.name.lower() in _TAKEN_NAMES:
            raise InputError(f"name {self.name!r} is taken by primezeta's own files")

    @cached_property
    def folder(self) -> Path:
        return Path(self.name, self.recipe.label)

    @cached_property
    def name_pattern(self) -> str:
        """Matches the name, whatever the digest of a corpus in it turns out to be."""
        return re.escape(self.name).replace(_UNCOUNTED_TAG, "_c[0-9a-f]+")

    @cached_property
    def settings(self) -> str:
        """All that decides its stages and its table."""
        return f"{self.recipe.key} version={versions.TABLES}"

    @cached_property
    def vectors_settings(self) -> str:
        data = self.recipe.counts_sha256 or self.recipe.vectors_sha256
        return f"{self.recipe.vocabulary}x{self.recipe.blocks} {data} version={versions.TABLES}"

    @property
    def vectors_source(self) -> dict[str, Any]:
        """The arguments of `Data` for its vectors, which may be carried over to its tokens."""
        names = ("vectors", "vectors_key", "tokenizer", "revision")
        return {name: getattr(self, name) for name in names} if self.recipe.vectors_sha256 else {}

    def counted(self, digest: str) -> "Build":
        """The same build, now that its corpus is known to have this digest."""
        name = self.name.replace(_UNCOUNTED_TAG, f"_c{digest[:10]}")
        return replace(self, name=name, recipe=self.recipe.counted(digest))

    def files(self, kind: str, part: str | None = None) -> list[Path]:
        """Its files of one kind: a stage's name, `stages` for all of those, or one below."""
        match kind:
            case "table":
                return [self.folder / CHECKSUMS]
            case "counts":
                return [Path("counts", self.corpus, "counts.parquet")] if self.corpus else []
            case "vectors":
                return [self.name / file for file in vectors_files(self.recipe)]
            case "stages":
                has_stages = self.keeps_stages and self.recipe.has_phases
                return [file for stage in STAGES if has_stages for file in self.files(stage)]
        parts = [part] if part else self._parts()
        names = [f"part-{each}" for each in parts] if kind in PER_TOKEN_STAGES else [kind]
        return [self.folder / "stages" / kind / f"{name}.parquet" for name in names]

    def _parts(self) -> list[str]:
        """Names of the token ranges. They hold the count, so another split never reuses a file."""
        by_size = -(-self.recipe.vocabulary * self.recipe.blocks // _SHARD_BLOCKS)
        shards = min(self.shards or by_size, self.recipe.vocabulary)
        return [f"{index:04d}-of-{shards:04d}" for index in range(shards)]


def vectors_files(recipe: Recipe) -> list[Path]:
    """The stage of token vectors, if the recipe has one. It lies beside the arms that share it."""
    digests = recipe.made_from.values() if recipe.has_roots and not recipe.fallback else ()
    return [Path("stages", digest[:16], "vectors.parquet") for digest in digests if digest]


def disagreement(first: Recipe, second: Recipe) -> str | None:
    """A setting that matters to both arms, and in which their recipes differ."""

    def matters(recipe: Recipe, name: str, other: Recipe) -> bool:
        with suppress(InputError):  # A recipe resets what its arm ignores.
            return replace(recipe, **{name: getattr(other, name)}) != recipe
        return True

    for name in (field.name for field in fields(Recipe) if field.name != "arm"):
        differs = getattr(first, name) != getattr(second, name)
        if differs and matters(first, name, second) and matters(second, name, first):
            return name.replace("counts_", "corpus_").removesuffix("_sha256")
    return None
