"""Everything that a configuration asks for, in the terms that the rules use."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from primezeta.errors import InputError
from primezeta.files.atomic import write_atomically
from primezeta.recipe import Recipe
from primezeta.workflow.builds import Build, builds_of
from primezeta.workflow.settings import Settings
from primezeta.workflow.studies import PlannedStudy, open_studies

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
        for build in self._read_builds(saved_in):
            if self._register(build):
                self.reports.setdefault(build.name, []).append(build)
        files = open_studies(settings.studies)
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
        write_atomically(self._saved(root), _BUILDS.dump_json(self.configured).decode())

    def _saved(self, root: Path) -> Path:
        settings = hashlib.sha256(self.settings.model_dump_json().encode()).hexdigest()
        return root / ".plans" / f"{settings[:16]}.json"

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
        return "|".join(sorted({re.escape(build.name) for build in self.builds})) or "(?!)"

    def build(self, wildcards: Any) -> Build:
        """The build that a job's `name` and `label` wildcards stand for."""
        folder = Path(wildcards.name, wildcards.label)
        if folder not in self._builds:
            raise InputError(f"the configuration has no codebook {folder}")
        return self._builds[folder]

    def builds_for(self, wildcards: Any) -> list[Build]:
        """A job's own build, or all those of its report."""
        return [self.build(wildcards)] if wildcards.get("label") else self.reports[wildcards.name]

    def path(self, relative: str | Path) -> str:
        return str(self.out / relative)

    def tables(self) -> list[str]:
        """Every output but the receipts. All are named, so that a missing one is rebuilt."""
        if not self.configured:
            raise InputError("the configuration lists no `codebooks`, so there is nothing to build")
        files = [
            f for build in self.configured for f in build.all_stage_files + build.codebook_files
        ]
        files += [Path(name, file) for name in self.reports for file in REPORT_FILES]
        return [self.path(file) for file in files]

    def study_outputs(self) -> list[Path]:
        if not self.studies:
            raise InputError("no study is named: add --config studies=[codebook], for example")
        return [file for study in self.studies.values() for file in study.outputs()]
