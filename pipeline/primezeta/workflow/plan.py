"""Everything that a configuration asks for, in the terms that the rules use."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from primezeta._util.atomic import write_atomically
from primezeta.errors import CodebookWarning, DamagedFileError, InputError
from primezeta.planning import plan_tables
from primezeta.tables.data import Data
from primezeta.tables.recipe import Recipe
from primezeta.text.pair_counts import read_counts_digest
from primezeta.workflow.builds import Build, disagreement
from primezeta.workflow.corpora import PlannedCorpus, plan_corpus, short_hash
from primezeta.workflow.settings import CodebookSettings, Settings
from primezeta.workflow.studies import plan_studies


class Codebooks(BaseModel):
    """The configured builds, as they are before any corpus is counted."""

    builds: list[Build] = []
    corpora: dict[str, PlannedCorpus] = {}
    warnings: list[str] = []

    def add(self, entry: CodebookSettings, settings: Settings) -> None:
        """Check an entry's settings against each other, its tokenizer and its data."""
        for location in filter(None, entry.corpus):
            _refuse_enclosing(Path(location).resolve(), Path(settings.out).resolve())
        data = Data.of(entry)
        shared = {"vocabulary", "blocks", "width", "first_zero", "zero_stride", "order", "fallback"}
        tables = plan_tables(
            data,
            entry.arms,
            reserve=[*entry.reserve, *entry.reserve_ids],
            ordinates=entry.ordinates,
            **entry.model_dump(include=shared),
        )
        for problem in tables.unused:
            raise InputError(problem)
        tokens, matrix, corpus = tables.tokens, data.matrix, None
        if entry.corpus:
            corpus = plan_corpus(entry, tables.recipes[0].vocabulary, tokens)
            self.corpora.setdefault(corpus.name, corpus)
        # A Hugging Face name is held to one commit, so that every job reads the same files.
        at_commit = matrix and matrix.commit and f"{matrix.model}@{matrix.commit}"
        self.warnings += tables.warnings
        self.builds += [
            Build(
                name=tables.name if entry.name is None else entry.name,
                recipe=recipe,
                keeps_stages=settings.stages if entry.stages is None else entry.stages,
                shards=entry.shards,
                ordinates=entry.ordinates,
                tokenizer=tokens.source if tokens else None,
                revision=tokens.commit if tokens else None,
                corpus=corpus.name if corpus else None,
                vectors=at_commit or entry.vectors,
                vectors_key=entry.vectors_key,
            )
            for recipe in tables.recipes
        ]


class Plan:
    """The builds and studies of a configuration. Making one checks it, and writes nothing.

    A cluster job reads the Snakefile again. It gives the output folder as `saved_in`, and so
    gets the plan that the main process made, even if the files have changed since.
    """

    def __init__(self, settings: Settings, saved_in: Path | None = None) -> None:
        if os.name != "posix":
            raise InputError("the workflow needs a POSIX shell: on Windows, use WSL or `construct`")
        self.settings, self.out = settings, Path(settings.out)
        if settings.out.startswith("-"):
            self.out = self.out.absolute()  # A job would take the path for a flag.
        self.pins = None if settings.pins is None else Path(settings.pins)
        if self.pins and not self.pins.is_file():
            raise InputError(f"the pins file {self.pins} is missing")
        if saved_in and self.saved(saved_in).exists():
            self.codebooks = Codebooks.model_validate_json(self.saved(saved_in).read_bytes())
        else:
            self.codebooks = Codebooks()
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", CodebookWarning)
                for entry in settings.codebooks:
                    self.codebooks.add(entry, settings)
            self.codebooks.warnings += [str(warning.message) for warning in caught]
        self.corpora = self.codebooks.corpora
        self.digests: dict[str, str] = {}
        """Of the corpora that have been counted."""
        self.studies = plan_studies(settings.studies, saved_in)
        for_studies = (
            Build(recipe.default_name, recipe, settings.stages, is_reported=False)
            for study in self.studies.values()
            for recipe in study.recipes()
        )
        self.builds = _distinct([*self.codebooks.builds, *for_studies])
        for corpus in self.corpora if saved_in else ():
            with suppress(DamagedFileError):  # This job may be the one that writes the counts.
                self.read_counts(saved_in or self.out, corpus)

    def saved(self, root: Path) -> Path:
        return root / ".plans" / f"{short_hash(self.settings.model_dump_json())}.json"

    def save(self, root: Path) -> None:
        write_atomically(self.saved(root), self.codebooks.model_dump_json())

    def awaits_counts(self, build: Build) -> bool:
        return build.corpus is not None and build.corpus not in self.digests

    def read_counts(self, root: Path, corpus: str) -> None:
        """Put the digest of a counted corpus into the names and recipes of its builds."""
        digest = read_counts_digest(root / "counts" / corpus / "counts.parquet")
        self.digests[corpus] = digest
        self.builds = _distinct(
            [b.counted(digest) if b.corpus == corpus else b for b in self.builds]
        )

    @property
    def reported(self) -> list[Build]:
        return [build for build in self.builds if build.is_reported]

    def builds_of(self, recipes: list[Recipe]) -> list[Build]:
        """Those under their default names, where a study has its tables."""
        folders = {Path(recipe.key) for recipe in recipes}
        return [build for build in self.builds if build.folder in folders]

    def select(self, wildcards: Any) -> list[Build]:
        """The builds that a job is for: one arm, the arms that share vectors, or a codebook's."""
        name, label, data = (wildcards.get(key) for key in ("name", "label", "data"))
        builds = [b for b in self.builds if re.fullmatch(b.name_pattern, name)]
        if label:
            builds = [b for b in builds if b.folder.name == label]
        elif data:
            wanted = [Path(name, "stages", data, "vectors.parquet")]
            builds = [b for b in builds if b.files("vectors") == wanted or self.awaits_counts(b)]
        else:
            builds = [b for b in builds if b.is_reported]
        if not builds:
            raise InputError(f"the configuration has no codebook {Path(name, label or '')}")
        return builds


def _distinct(builds: list[Build]) -> list[Build]:
    """The first build for each folder. The arms under one name must agree in all else."""
    named: dict[str, list[Build]] = {}
    for build in builds:
        known = named.setdefault(build.name, [])
        for other in known:
            # Until a corpus has been counted, it cannot be told from another.
            if build.recipe.names_its_data == other.recipe.names_its_data and (
                setting := disagreement(build.recipe, other.recipe)
            ):
                raise InputError(f"two codebooks named {build.name!r} differ in {setting}")
        is_known = build.recipe.names_its_data and build.recipe in (b.recipe for b in known)
        if not is_known and build not in known:
            known.append(build)
    return [build for known in named.values() for build in known]


def _refuse_enclosing(corpus: Path, out: Path) -> None:
    """A corpus leaves out its hidden folders, but would read any other output as text."""
    if out.is_relative_to(corpus) and not any(p[0] == "." for p in out.relative_to(corpus).parts):
        raise InputError(f"the corpus {corpus} holds the output folder: choose another `out`")
