"""Everything that a configuration asks for, in the terms that the rules use."""

import hashlib
import os
import re
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from primezeta._util.atomic import write_atomically
from primezeta.errors import DamagedFileError, InputError
from primezeta.tables.recipe import Recipe
from primezeta.text.stored_counts import read_counts_digest
from primezeta.workflow.builds import UNCOUNTED, Build, builds_of
from primezeta.workflow.corpora import DESCRIPTION, PlannedCorpus
from primezeta.workflow.settings import Settings
from primezeta.workflow.studies import PlannedStudy, as_fixed, open_studies

PROVED = ".proved"
"""An empty file beside a report, which says that every arm of the report has its receipt."""
REPORT_FILES = ("report.html", "comparison.json")

_BUILDS = TypeAdapter(list[Build])


class Plan:
    """The builds and studies of a configuration. Making one checks it, and writes nothing.

    A cluster job reads the Snakefile again. It gives the output folder as `saved_in`, and is
    spared reading the tokenizers.
    """

    def __init__(self, settings: Settings, saved_in: Path | None = None) -> None:
        if os.name != "posix":
            raise InputError("the workflow needs a POSIX shell: on Windows, use WSL or `construct`")
        self.settings, self.out = settings, Path(settings.out)
        if str(self.out).startswith("-"):
            self.out = self.out.absolute()  # A job would take the path for a flag.
        self.pins = None if settings.pins is None else Path(settings.pins)
        if {"{", "}"} & set(str(self.out)):
            raise InputError(
                f"out {str(self.out)!r} has braces, which Snakemake takes as wildcards"
            )
        self._builds: dict[Path, Build] = {}
        self.reports: dict[str, list[Build]] = {}
        """The configured builds, by the name of the report that they share."""
        for entry in (Path(e).resolve() for book in settings.codebooks for e in book.corpus):
            if (out := self.out.resolve()).is_relative_to(entry) and not any(
                part.startswith(".") for part in out.relative_to(entry).parts
            ):
                raise InputError(
                    f"the corpus {entry} holds the output folder: choose another `out`"
                )
        self.planned = self._read_builds(saved_in)
        """The configured builds, as they are before any corpus is counted."""
        self.uncounted = [build for build in self.planned if build.corpus]
        """Those that are not among `builds` yet: the digest of the counts is in their recipes."""
        self.await_counts: Callable[[], None] = lambda: None
        """Set by the workflow: makes Snakemake count the corpora first."""
        self._configure(build for build in self.planned if not build.corpus)
        if saved_in:
            with suppress(DamagedFileError):  # This job may be the one that writes the counts.
                self.read_counts(saved_in, self.corpora)
        files = [as_fixed(f, saved_in) if saved_in else f for f in open_studies(settings.studies)]
        self.studies = {file.name: PlannedStudy(file, self.out, self._add) for file in files}
        for study in self.studies.values():
            study.codebooks()

    def _read_builds(self, saved_in: Path | None) -> list[Build]:
        if saved_in:
            with suppress(FileNotFoundError):
                return _BUILDS.validate_json(self._saved(saved_in).read_bytes())
        settings = self.settings
        return [
            build for entry in settings.codebooks for build in builds_of(entry, settings.stages)
        ]

    def save(self, root: Path) -> None:
        write_atomically(self._saved(root), _BUILDS.dump_json(self.planned).decode())
        for corpus in self.corpora.values():
            description = TypeAdapter(PlannedCorpus).dump_json(corpus).decode()
            write_atomically(root / corpus.folder / DESCRIPTION, description)

    def _saved(self, root: Path) -> Path:
        settings = hashlib.sha256(self.settings.model_dump_json().encode()).hexdigest()
        return root / ".plans" / f"{settings[:16]}.json"

    def _configure(self, builds: Iterable[Build]) -> None:
        for build in builds:
            if self._register(build):
                self.reports.setdefault(build.name, []).append(build)

    @cached_property
    def corpora(self) -> dict[str, PlannedCorpus]:
        return {build.corpus.name: build.corpus for build in self.planned if build.corpus}

    def read_counts(self, root: Path, corpora: Container[str]) -> list[Build]:
        """Add the builds of these corpora, which have been counted, and return them."""
        due = [(b, b.corpus) for b in self.uncounted if b.corpus and b.corpus.name in corpora]
        builds = [b.counted(read_counts_digest(root / corpus.counts)) for b, corpus in due]
        self.uncounted = [b for b in self.uncounted if b.corpus and b.corpus.name not in corpora]
        self._configure(builds)
        return builds

    def _add(self, recipe: Recipe) -> Path:
        """Let the rules build one more recipe, without a report. Returns its folder."""
        build = Build(recipe.default_name, recipe, keeps_stages=self.settings.stages)
        self._register(build)
        return self.out / build.folder

    def _register(self, build: Build) -> bool:
        known = self._builds.setdefault(build.folder, build)
        if known.recipe != build.recipe:
            raise InputError(f"two different recipes would be written to {build.folder}")
        first = next(other for other in self.builds if other.name == build.name).recipe
        if (first.vocabulary, first.blocks) != (build.recipe.vocabulary, build.recipe.blocks):
            raise InputError(f"two codebooks of different shapes have the name {build.name!r}")
        return known is build

    @property
    def builds(self) -> list[Build]:
        return list(self._builds.values())

    @property
    def configured(self) -> list[Build]:
        return [build for builds in self.reports.values() for build in builds]

    @property
    def name_pattern(self) -> str:
        """Matches the builds' names and no other, so that the rules claim no one else's files."""
        return _pattern(self.builds + self.uncounted)

    def build(self, wildcards: Any) -> Build:
        """The build that a job's `name` and `label` wildcards stand for."""
        self._know(wildcards.name)
        folder = Path(wildcards.name, wildcards.label)
        if folder not in self._builds:
            raise InputError(f"the configuration has no codebook {folder}")
        return self._builds[folder]

    def builds_for(self, wildcards: Any) -> list[Build]:
        """A job's own build, or all those that share its report or its vectors."""
        if wildcards.get("label"):
            return [self.build(wildcards)]
        self._know(wildcards.name)
        builds = self.reports.get(wildcards.name, [])
        if data := wildcards.get("data"):
            builds = [b for b in builds if any(f.parent.name == data for f in b.vectors_files)]
        if not builds:
            raise InputError(f"the configuration has no codebook {wildcards.name} with such a file")
        return builds

    def builds_so_far(self, wildcards: Any) -> list[Build]:
        """`builds_for`, without waiting: only an input function may wait for a checkpoint."""
        return self._uncounted(wildcards.name) or self.builds_for(wildcards)

    def _uncounted(self, name: str) -> list[Build]:
        return [build for build in self.uncounted if re.fullmatch(_pattern([build]), name)]

    def _know(self, name: str) -> None:
        if self._uncounted(name):
            self.await_counts()

    def path(self, relative: str | Path) -> str:
        return str(self.out / relative)

    def tables(self) -> list[str]:
        """Every output but the receipts. All are named, so that a missing one is rebuilt."""
        self.await_counts()
        if not self.configured:
            raise InputError("the configuration lists no `codebooks`, so there is nothing to build")
        files = [f for build in self.configured for f in build.all_files]
        files += [Path(name, file) for name in self.reports for file in REPORT_FILES]
        return [self.path(file) for file in files]

    def study_outputs(self) -> list[Path]:
        if not self.studies:
            raise InputError("no study is named: add --config studies=[codebook], for example")
        return [file for study in self.studies.values() for file in study.outputs()]


def _pattern(builds: Iterable[Build]) -> str:
    names = {re.escape(build.name).replace(UNCOUNTED, "_c[0-9a-f]+") for build in builds}
    return "|".join(sorted(names)) or "(?!)"
