"""Everything that a configuration asks for, in the terms that the rules use."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from primezeta.errors import InputError
from primezeta.recipe import Recipe
from primezeta.workflow.builds import Build, builds_of
from primezeta.workflow.settings import parse_settings


class Plan:
    """The builds of a configuration. Making one checks every setting and writes nothing."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.settings = parse_settings(config)
        self.out = Path(self.settings.out)
        if str(self.out).startswith("-"):
            self.out = self.out.absolute()  # A job would take the path for a flag.
        self.pins = None if self.settings.pins is None else Path(self.settings.pins)
        if {"{", "}"} & set(str(self.out)):
            raise InputError(
                f"out {str(self.out)!r} has braces, which Snakemake takes as wildcards"
            )
        self._builds: dict[Path, Build] = {}
        self.reports: dict[str, list[Build]] = {}
        """The configured builds, by the name of the report that they share."""
        for codebook in self.settings.codebooks:
            for build in builds_of(codebook):
                if self._register(build):
                    self.reports.setdefault(build.name, []).append(build)

    def add(self, recipe: Recipe, name: str | None = None) -> Path:
        """Let the rules build one more recipe, without a report. Returns its folder."""
        build = Build(name or recipe.default_name, recipe)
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

    def path(self, relative: str | Path) -> str:
        return str(self.out / relative)

    def stage(self, wildcards: Any, stage: str) -> list[str]:
        return [self.path(file) for file in self.build(wildcards).stage_files(stage)]

    def tables(self) -> list[str]:
        """Every output but the receipts. All are named, so that a missing one is rebuilt."""
        if not self.configured:
            raise InputError("the configuration lists no `codebooks`, so there is nothing to build")
        files = [
            f for build in self.configured for f in build.all_stage_files + build.codebook_files
        ]
        files += [file for name in self.reports for file in report_files(name)]
        return [self.path(file) for file in files]

    def receipts(self) -> list[str]:
        return [self.path(build.receipt) for build in self.configured]

    def report_inputs(self, wildcards: Any) -> list[str]:
        builds = self.reports[wildcards.name]
        files = [file for build in builds for file in build.codebook_files]
        if self.settings.checkpoint0:
            files += [build.receipt for build in builds]
        return [self.path(file) for file in files]


def report_files(name: str) -> list[Path]:
    return [Path(name, "report.html"), Path(name, "comparison.json")]
