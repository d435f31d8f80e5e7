"""From one codebook's settings to its recipes, and the files that each recipe's build writes."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from primezeta.census.advice import with_automatic_stride
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.token_map import TokenMap
from primezeta.store.layout import CENSUS, CHECKSUMS, MANIFEST, ORDINATES, PARQUET, RECEIPT, TENSORS
from primezeta.store.stored_recipe import StoredRecipe
from primezeta.tables.data import Data
from primezeta.tables.limits import blocks_for_width
from primezeta.tables.recipe import Recipe, ignored_settings, joint_suffix
from primezeta.tables.rows import Inputs, recipe_ordinates
from primezeta.tables.sources.zeta.ordinates import ordinates_fingerprint, read_ordinates
from primezeta.workflow.corpora import PlannedCorpus, plan_corpus
from primezeta.workflow.settings import CodebookSettings

_NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,199}"
# A recipe travels to each job on its command line, which Linux limits to 128 KiB.
MAX_RESERVED = 8192
UNCOUNTED = "_c" + 10 * "0"
"""Stands for the digest in a default name, until the corpus has been counted."""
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
    keeps_stages: bool = True
    ordinates_file: str | None = None
    tokenizer: str | None = None
    revision: str | None = None
    corpus: PlannedCorpus | None = None
    vectors: str | None = None
    vectors_key: str | None = None
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(_NAME_PATTERN, self.name):
            raise InputError(
                f"name {self.name!r} must be one folder's name inside the output folder: up to 200 "
                "letters, digits and _ . + -, starting with a letter, a digit or _"
            )
        if self.name.lower() in _TAKEN_NAMES:
            raise InputError(f"name {self.name!r} is taken by primezeta's own files")

    @property
    def folder(self) -> Path:
        """Relative to the output folder, like the paths below."""
        return Path(self.name, self.recipe.label)

    @property
    def lock_name(self) -> str:
        """Its name as it was before the counting, when the locks were taken."""
        return re.sub("_c[0-9a-f]{10}", UNCOUNTED, self.name)

    def counted(self, digest: str) -> "Build":
        """The same build, now that its corpus is known to have this digest."""
        recipe = self.recipe.with_data(digest) if self.recipe.needs == "corpus" else self.recipe
        return replace(self, name=self.name.replace(UNCOUNTED, f"_c{digest[:10]}"), recipe=recipe)

    @property
    def counts_files(self) -> list[Path]:
        return [self.corpus.counts] if self.corpus else []

    @property
    def vectors_files(self) -> list[Path]:
        return [self.name / file for file in vectors_files(self.recipe)]

    @property
    def data_files(self) -> list[Path]:
        """What its rows are made from. An order needs only the vectors."""
        uses_counts = self.recipe.parsed_arm.definition.needs == "corpus"
        return self.vectors_files + self.counts_files * uses_counts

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
    def all_files(self) -> list[Path]:
        return self.vectors_files + self.all_stage_files + self.codebook_files

    @property
    def receipt(self) -> Path:
        return self.folder / RECEIPT

    @property
    def disk_bytes(self) -> int:
        """A little more than the build writes: docs/configuration.md gives the parts."""
        per_block, per_token = (
            (66, 260) if self.recipe.has_phases and self.keeps_stages else (15, 40)
        )
        per_block += 16 * len(self.vectors_files)
        return self.recipe.vocabulary * (per_block * self.recipe.blocks + per_token)

    @property
    def checkpoint_bytes(self) -> int:
        """The most that the checkpoint-0 rule holds on disk while it runs."""
        return 4 * self.recipe.vocabulary * self.recipe.width


def vectors_files(recipe: Recipe) -> list[Path]:
    """The stage of token vectors, if the recipe has one. It lies beside the arms that share it."""
    if not recipe.data_sha256 or recipe.fallback:
        return []
    return [Path("stages", recipe.data_sha256[:16], "vectors.parquet")]


def builds_of(settings: CodebookSettings, stages: bool) -> list[Build]:
    """Check the settings against each other, the tokenizer, the ordinates and the data."""
    data = Data(
        settings.corpus or None,
        settings.text_field,
        settings.vectors,
        settings.vectors_key,
        settings.tokenizer,
        settings.revision,
    )
    vocabulary = settings.vocabulary
    if vocabulary is None and data.matrix and settings.tokenizer is None:
        vocabulary = data.matrix.shape[0]
    tokens = data.tokens and data.tokens.for_build(vocabulary)
    recipes = _recipes(settings, tokens, data)
    first, matrix, corpus = recipes[0], data.matrix, None
    if settings.corpus:
        options = (first.vocabulary, tokens, settings.text_field, settings.shards)
        corpus = plan_corpus(settings.corpus, *options)
    # A Hugging Face name is held to one commit, so that every job reads the same files.
    at_commit = matrix and matrix.commit and f"{matrix.model}@{matrix.commit}"
    default_name = f"v{first.vocabulary}_b{first.blocks}{joint_suffix(recipes)}"
    return [
        Build(
            name=default_name if settings.name is None else settings.name,
            recipe=recipe,
            requested_shards=settings.shards,
            keeps_stages=stages if settings.stages is None else settings.stages,
            ordinates_file=settings.ordinates,
            tokenizer=tokens.source if tokens else None,
            revision=tokens.commit if tokens else None,
            corpus=corpus,
            vectors=at_commit or settings.vectors,
            vectors_key=settings.vectors_key,
            warnings=(*(tokens.warnings if tokens else ()), *data.check_rows(first.vocabulary)),
        )
        for recipe in recipes
    ]


def _recipes(settings: CodebookSettings, tokens: TokenMap | None, data: Data) -> list[Recipe]:
    own = None if settings.ordinates is None else read_ordinates(settings.ordinates)
    rows, width = data.matrix.shape if data.matrix else (None, None)
    vocabulary = tokens.size if tokens else settings.vocabulary
    if (vocabulary := rows if vocabulary is None else vocabulary) is None:
        raise InputError("give a vocabulary size or a tokenizer")
    recipes = [
        Recipe(
            vocabulary=vocabulary,
            blocks=_blocks(settings, tokens, width),
            arm=arm,
            first_zero=settings.first_zero,
            zero_stride=1 if settings.zero_stride == "auto" else settings.zero_stride,
            reserve=_reserved(settings, tokens),
            ordinates_sha256=None if own is None else ordinates_fingerprint(own),
            tokenizer_sha256=None if tokens is None else tokens.sha256,
            order=settings.order,
            fallback=settings.fallback,
        )
        for arm in settings.arms
    ]
    for problem in ignored_settings(recipes, settings.order, settings.fallback):
        raise InputError(problem)
    for unused in data.check_for(recipes):
        arm = "context" if unused == "corpus" else unused
        raise InputError(f"no arm uses `{unused}`: add the arm {arm}, or the order {arm}")
    if settings.zero_stride == "auto":
        recipes = list(map(with_automatic_stride, recipes))
    for recipe in recipes if own else ():
        recipe_ordinates(recipe, own)
    digests = {"corpus": 64 * "0", "vectors": Inputs(data=data.matrix).data_sha256 or ""}
    return [r.with_data(digests[r.needs]) if r.needs else r for r in recipes]


def _blocks(settings: CodebookSettings, tokens: TokenMap | None, vectors_width: int | None) -> int:
    if settings.blocks is not None:
        if settings.width not in (None, 8 * settings.blocks):
            raise InputError(
                f"blocks={settings.blocks} and width={settings.width} disagree: give one of them"
            )
        return settings.blocks
    if settings.width is not None:
        return blocks_for_width(settings.width)
    if tokens and (tokens.width or not vectors_width):
        return blocks_for_width(tokens.known_width)
    if vectors_width is None:
        raise InputError("give blocks or a width")
    return blocks_for_width(vectors_width)


def _reserved(settings: CodebookSettings, tokens: TokenMap | None) -> tuple[int, ...]:
    if len(settings.reserve) + len(settings.reserve_ids) > MAX_RESERVED:
        raise InputError(f"more tokens are reserved than the limit of {MAX_RESERVED:,}")
    if tokens is None:
        if settings.reserve:
            raise InputError("reserving a token by its text needs a tokenizer; or give its id")
        return tuple(settings.reserve_ids)
    return (*map(tokens.id_of, settings.reserve), *settings.reserve_ids)
