"""From one codebook's settings to its recipes, and the files that each recipe's build writes."""

import re
from dataclasses import dataclass
from pathlib import Path

from primezeta.errors import InputError
from primezeta.limits import blocks_for_width
from primezeta.recipe import Recipe
from primezeta.rows import recipe_ordinates
from primezeta.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates
from primezeta.store.layout import CENSUS, CHECKSUMS, MANIFEST, ORDINATES, PARQUET, RECEIPT, TENSORS
from primezeta.stored_recipe import StoredRecipe
from primezeta.text.tokenizer import TokenMap, read_tokenizer
from primezeta.workflow.settings import CodebookSettings

_NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,119}"
# A recipe travels to each job on its command line, which Linux limits to 128 KiB.
MAX_RESERVED = 8192
PER_TOKEN_STAGES = ("phases", "spinors", "placement")

_TAKEN_NAMES = ("releases", "studies", "pins.json")
# A shard of this size is a few seconds of work, which is what a job's start-up is worth.
_SHARD_BLOCKS = 2**24


@dataclass(frozen=True)
class Build:
    """One arm of one codebook."""

    name: str
    recipe: StoredRecipe
    requested_shards: int | None = None
    ordinates_file: str | None = None
    tokenizer: str | None = None
    revision: str | None = None
    keeps_stages: bool = True

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME_PATTERN, self.name):
            raise InputError(
                f"name {self.name!r} must be one folder's name inside the output folder: up to 120 "
                "letters, digits and _ . + -, starting with a letter, a digit or _"
            )
        if self.name.lower() in _TAKEN_NAMES:
            raise InputError(f"name {self.name!r} is taken by primezeta's own files")

    @property
    def folder(self) -> Path:
        """Relative to the output folder, like the paths below."""
        return Path(self.name, self.recipe.label)

    @property
    def parts(self) -> list[str]:
        """Names of the token ranges. They hold the count, so another split never reuses a file."""
        by_size = -(-self.recipe.vocabulary * self.recipe.blocks // _SHARD_BLOCKS)
        shards = min(self.requested_shards or by_size, self.recipe.vocabulary)
        return [f"{index:04d}-of-{shards:04d}" for index in range(shards)]

    def stage_files(self, stage: str) -> list[Path]:
        names = [f"part-{part}" for part in self.parts] if stage in PER_TOKEN_STAGES else [stage]
        return [self.folder / "stages" / stage / f"{name}.parquet" for name in names]

    @property
    def all_stage_files(self) -> list[Path]:
        if not self.keeps_stages:
            return []
        with_phases = ("primes", "ordinates", *PER_TOKEN_STAGES, "quota", "uniqueness")
        stages = with_phases if self.recipe.has_phases else ("draw",)
        return [path for stage in stages for path in self.stage_files(stage)]

    @property
    def codebook_files(self) -> list[Path]:
        names = [TENSORS, PARQUET, CENSUS, MANIFEST, CHECKSUMS]
        return [self.folder / name for name in names + [ORDINATES] * self.recipe.has_phases]

    @property
    def receipt(self) -> Path:
        return self.folder / RECEIPT

    @property
    def disk_bytes(self) -> int:
        """A little more than the build writes: docs/configuration.md gives the parts."""
        per_block, per_token = (
            (66, 260) if self.recipe.has_phases and self.keeps_stages else (15, 40)
        )
        return self.recipe.vocabulary * (per_block * self.recipe.blocks + per_token)

    @property
    def checkpoint_bytes(self) -> int:
        """The most that the checkpoint-0 rule holds on disk while it runs."""
        return 4 * self.recipe.vocabulary * self.recipe.width


def builds_of(settings: CodebookSettings, stages: bool) -> list[Build]:
    """Check the settings against each other, the tokenizer and the ordinates."""
    tokens = None
    if settings.tokenizer is not None:
        tokens = read_tokenizer(settings.tokenizer, settings.revision)
    elif settings.revision is not None:
        raise InputError("a revision needs a tokenizer on Hugging Face")
    own = None if settings.ordinates is None else read_ordinates(settings.ordinates)
    fingerprint = None if own is None else ordinates_fingerprint(own)
    recipes = [
        Recipe(
            vocabulary=_vocabulary(settings, tokens),
            blocks=_blocks(settings, tokens),
            arm=arm,
            first_zero=settings.first_zero,
            zero_stride=settings.zero_stride,
            reserve=_reserved(settings, tokens),
            ordinates_sha256=fingerprint,
            tokenizer_sha256=None if tokens is None else tokens.sha256,
        )
        for arm in settings.arms
    ]
    if own is not None:
        for recipe in recipes:
            recipe_ordinates(recipe, own)
    # Controls without phases drop the choice of zeros, but belong beside the arms that keep it.
    default_name = max(recipes, key=lambda recipe: recipe.has_phases).default_name
    name = default_name if settings.name is None else settings.name
    commit = None if tokens is None else tokens.commit
    stages = stages if settings.stages is None else settings.stages
    return [
        Build(name, recipe, settings.shards, settings.ordinates, settings.tokenizer, commit, stages)
        for recipe in recipes
    ]


def _vocabulary(settings: CodebookSettings, tokens: TokenMap | None) -> int:
    if settings.vocabulary is None:
        if tokens is None:
            raise InputError("give a vocabulary size or a tokenizer")
        return tokens.size
    if tokens is not None and settings.vocabulary < tokens.size:
        raise InputError(
            f"vocabulary {settings.vocabulary:,} is below the tokenizer's {tokens.size:,} rows"
        )
    return settings.vocabulary


def _blocks(settings: CodebookSettings, tokens: TokenMap | None) -> int:
    if settings.blocks is not None:
        if settings.width not in (None, 8 * settings.blocks):
            raise InputError(
                f"blocks={settings.blocks} and width={settings.width} disagree: give one of them"
            )
        return settings.blocks
    if settings.width is not None:
        return blocks_for_width(settings.width)
    if tokens is None or tokens.width is None:
        reason = "" if tokens is None else ": the tokenizer comes with no model width"
        raise InputError(f"give blocks or a width{reason}")
    return blocks_for_width(tokens.width)


def _reserved(settings: CodebookSettings, tokens: TokenMap | None) -> tuple[int, ...]:
    if len(settings.reserve) + len(settings.reserve_ids) > MAX_RESERVED:
        raise InputError(f"more tokens are reserved than the limit of {MAX_RESERVED:,}")
    if tokens is None:
        if settings.reserve:
            raise InputError("reserving a token by its text needs a tokenizer; or give its id")
        return tuple(settings.reserve_ids)
    return (*map(tokens.id_of, settings.reserve), *settings.reserve_ids)
