"""A finished study as a folder of small tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from primezeta._util.atomic import atomic_path, write_atomically
from primezeta.errors import DamagedFileError
from primezeta.study.design import Design, Role, Study
from primezeta.study.layout import RESULT_FILES
from primezeta.study.runner import RunResult
from primezeta.study.search import SEARCHED, Tried, tried_in
from primezeta.study.source import read_fixed
from primezeta.study.statistics import Estimate, compare
from primezeta.study.task import Diagnostic, Metric

Row: TypeAlias = dict[str, Any]


class About(BaseModel):
    """What is known of a study beside its runs."""

    study_sha256: str
    command: str
    primezeta_version: str
    data: dict[str, str]
    diagnostics: list[Diagnostic]
    # What a report needs of the task, so that reading results imports no code of the user's.
    metrics: dict[str, Metric] = {}
    curve_axis: str = ""
    curve_label: str = ""

    def with_task_of(self, study: Study) -> "About":
        curves = {key: getattr(study.experiment, key) for key in ("curve_axis", "curve_label")}
        return self.model_copy(update={"metrics": study.metrics} | curves)


@dataclass(frozen=True)
class Results:
    name: str
    study: Design
    about: About
    runs: list[Row]
    curves: list[Row]

    def __post_init__(self) -> None:
        study = self.study
        if {self.about.study_sha256, *(run["study_sha256"] for run in self.runs)} != {study.sha256}:
            raise DamagedFileError(f"the results of {self.name} come from another study file")
        if missing := study.smallest_difference.keys() - self.about.metrics.keys():
            raise DamagedFileError(f"{self.name}: about.json lacks the metric {min(missing)}")
        seeds = sorted({run["seed"] for run in self.runs if not self._is_search(run)})
        planned = list(range(study.seeds)) if isinstance(study, Study) else seeds
        for arm in study.conditions:
            if [run["seed"] for run in self.tests(arm)] != planned or len(planned) < 2:
                raise DamagedFileError(f"{self.name}: condition {arm} does not have each seed once")

    @classmethod
    def gather(cls, name: str, study: Study, about: About, runs: Sequence[RunResult]) -> "Results":
        facts = sorted({key for run in runs for key in run.facts})
        unused = {*SEARCHED} - {*study.searched}
        rows = [
            run.model_dump(exclude={"metrics", "curve", "facts", *unused})
            | {metric: run.metrics.get(metric) for metric in study.experiment.metrics}
            | {key: run.facts.get(key) for key in facts}
            for run in runs
        ]
        curves = [
            run.model_dump(include={"arm", "seed", "learning_rate", *study.searched, "split"})
            | {"step": step, "value": value}
            for run in runs
            for step, value in run.curve
        ]
        return cls(name, study, about.with_task_of(study), rows, curves)

    @classmethod
    def read(cls, folder: Path) -> "Results":
        """Read a folder of results. Its verdicts are computed afresh from the runs."""
        for name in RESULT_FILES:
            if not (folder / name).is_file():
                raise DamagedFileError(f"{folder} has no {name}: has the study finished?")
        try:
            about = About.model_validate_json((folder / "about.json").read_bytes())
            runs = pq.ParquetFile(folder / "runs.parquet").read().to_pylist()
            curves = pq.ParquetFile(folder / "curves.parquet").read().to_pylist()
        except (ValidationError, pa.ArrowException):
            raise DamagedFileError(f"{folder} has a damaged table: run the study again") from None
        study = read_fixed(folder)
        if isinstance(study, Study) and not about.metrics:  # Release 1 did not record them.
            about = about.with_task_of(study)
        return cls(folder.resolve().name, study, about, runs, curves)

    def write(self, folder: Path) -> None:
        """Write everything but `study.json`, which was fixed before the runs."""
        comparisons = [{"study_sha256": self.study.sha256} | vars(c) for c in self.comparisons]
        tables = {"runs": self.runs, "curves": self.curves, "comparisons": comparisons}
        for name, rows in tables.items():
            with atomic_path(folder / f"{name}.parquet") as partial:
                pq.write_table(pa.Table.from_pylist(rows), partial, compression="zstd")
        write_atomically(folder / "about.json", self.about.model_dump_json(indent=2) + "\n")

    def _is_search(self, run: Row) -> bool:
        """Runs from elsewhere are all judged, whichever split they were measured on."""
        return isinstance(self.study, Study) and run["split"] == "validation"

    def tried(self, arm: str) -> Tried:
        """The condition's search."""
        searches = (run for run in self.runs if run["arm"] == arm and self._is_search(run))
        return tried_in(searches, self.study.primary_metric)

    def tests(self, arm: str) -> list[Row]:
        """The condition's test runs, in the order of their seeds."""
        runs = (run for run in self.runs if run["arm"] == arm and not self._is_search(run))
        return sorted(runs, key=lambda run: int(run["seed"]))

    @cached_property
    def scores(self) -> dict[tuple[str, str], list[float | None]]:
        return {
            (arm, metric): [run.get(metric) for run in self.tests(arm)]
            for arm in self.study.conditions
            for metric in self.about.metrics
        }

    @cached_property
    def comparisons(self) -> list[Estimate]:
        return list(compare(self.study, self.scores, self.about.metrics))

    def on_primary_metric(self, role: Role) -> list[Estimate]:
        wanted = (role, self.study.primary_metric)
        return [item for item in self.comparisons if (item.role, item.metric) == wanted]

    @property
    def failed_controls(self) -> list[str]:
        """The positive controls that did not come out worse."""
        return [c.arm for c in self.on_primary_metric("positive_control") if c.verdict != "worse"]
