"""A finished study as a folder of small tables."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from primezeta.errors import DamagedFileError
from primezeta.files.atomic import atomic_path, write_atomically
from primezeta.files.checksums import parse_json_object
from primezeta.study.design import Study
from primezeta.study.layout import RESULT_FILES
from primezeta.study.runner import RunResult
from primezeta.study.source import read_fixed
from primezeta.study.statistics import Comparison, compare
from primezeta.study.task import Diagnostic

Row: TypeAlias = dict[str, Any]


class About(BaseModel):
    """What is known of a study beside its runs."""

    study_sha256: str
    command: str
    primezeta_version: str
    data: dict[str, str]
    diagnostics: list[Diagnostic]


@dataclass(frozen=True)
class Results:
    name: str
    study: Study
    about: About
    runs: list[Row]
    curves: list[Row]

    def __post_init__(self) -> None:
        study = self.study
        if {self.about.study_sha256, *(run["study_sha256"] for run in self.runs)} != {study.sha256}:
            raise DamagedFileError(f"the results of {self.name} come from another study file")
        for arm in study.arms:
            if [run["seed"] for run in self.tests(arm)] != list(range(study.seeds)):
                raise DamagedFileError(f"{self.name}: arm {arm} does not have each seed once")

    @classmethod
    def gather(cls, name: str, study: Study, about: About, runs: Sequence[RunResult]) -> "Results":
        facts = sorted({key for run in runs for key in run.facts})
        rows = [
            run.model_dump(exclude={"metrics", "curve", "facts"})
            | {metric: run.metrics.get(metric) for metric in study.runner.metrics}
            | {key: run.facts.get(key) for key in facts}
            for run in runs
        ]
        curves = [
            run.model_dump(include={"arm", "seed", "learning_rate", "split"})
            | {"step": step, "value": value}
            for run in runs
            for step, value in run.curve
        ]
        return cls(name, study, about, rows, curves)

    @classmethod
    def read(cls, folder: Path) -> "Results":
        """Read a folder of results. Its verdicts are computed afresh from the runs."""
        for name in RESULT_FILES:
            if not (folder / name).is_file():
                raise DamagedFileError(f"{folder} has no {name}: has the study finished?")
        try:
            path = folder / "about.json"
            about = About.model_validate(parse_json_object(path.read_bytes(), path))
            runs, curves = (
                pq.ParquetFile(folder / f"{name}.parquet").read().to_pylist()
                for name in ("runs", "curves")
            )
        except (ValidationError, pa.ArrowException):
            raise DamagedFileError(
                f"{folder} holds a damaged table: run the study again, which trains nothing twice"
            ) from None
        return cls(folder.resolve().name, read_fixed(folder), about, runs, curves)

    def write(self, folder: Path) -> None:
        """Write everything but `study.json`, which was fixed before the runs."""
        comparisons = [
            {"study_sha256": self.study.sha256} | asdict(item) for item in self.comparisons
        ]
        tables = {"runs": self.runs, "curves": self.curves, "comparisons": comparisons}
        for name, rows in tables.items():
            with atomic_path(folder / f"{name}.parquet") as partial:
                pq.write_table(pa.Table.from_pylist(rows), partial, compression="zstd")
        write_atomically(folder / "about.json", self.about.model_dump_json(indent=2) + "\n")

    def tests(self, arm: str) -> list[Row]:
        """The arm's test runs, in the order of their seeds."""
        runs = (run for run in self.runs if (run["arm"], run["split"]) == (arm, "test"))
        return sorted(runs, key=lambda run: int(run["seed"]))

    @cached_property
    def scores(self) -> dict[tuple[str, str], list[float | None]]:
        return {
            (arm, metric): [run.get(metric) for run in self.tests(arm)]
            for arm in self.study.arms
            for metric in self.study.runner.metrics
        }

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare(self.study, self.scores)
