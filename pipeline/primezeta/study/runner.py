"""Making runs, and choosing an arm's learning rate from its search."""

import math
import platform
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, TypeAdapter

from primezeta.study.design import Study
from primezeta.study.task import DivergedError, Run, Split


class RunResult(BaseModel):
    study_sha256: str
    arm: str
    seed: int
    learning_rate: float
    split: Split
    diverged: str | None
    """Why the run has no metrics; None for a run that finished."""
    metrics: dict[str, float]
    curve: list[tuple[int, float]]
    facts: dict[str, str]
    cpu_seconds: float
    hardware: str


RUNS = TypeAdapter(list[RunResult])
"""The content of a file of runs."""


@dataclass
class Runner:
    """Makes a study's runs in this process, on a GPU if torch sees one."""

    study: Study
    data: Path
    codebooks: Mapping[str, Path]
    """Folders by recipe key."""
    charged: float = 0.0
    """CPU time already put down to a run. The first run also pays for starting the process."""

    def search(self, arm: str, rate_index: int, seed: int) -> RunResult:
        return self._run(arm, seed, self.study.learning_rates[rate_index], "validation")

    def test(self, arm: str, seed: int, searches: Sequence[RunResult]) -> RunResult:
        return self._run(arm, seed, choose_rate(self.study, searches), "test")

    def whole_arm(self, arm: str) -> list[RunResult]:
        searches = [self.search(arm, rate, seed) for rate, seed in self.study.searches]
        return searches + [self.test(arm, seed, searches) for seed in range(self.study.seeds)]

    def _run(self, arm: str, seed: int, learning_rate: float, split: Split) -> RunResult:
        import torch

        study, recipe = self.study, self.study.recipe(arm, seed)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        settings = study.arm_settings(arm)
        from_data = study.runner.table_from_data(settings, seed, self.data)
        codebook = self.codebooks[recipe.key] if recipe else from_data
        run = Run(settings, seed, learning_rate, study.steps, split, device, self.data, codebook)
        torch.manual_seed(seed)
        # Gradients that underflow to subnormal numbers slow a CPU several times over.
        torch.set_flush_denormal(True)
        try:
            metrics, diverged = study.runner.train(run), None
            for name, value in metrics.items():
                if not math.isfinite(value):
                    raise DivergedError(f"{name} was {value} after training")
        except DivergedError as error:
            metrics, diverged = {}, str(error)
        finally:
            torch.set_flush_denormal(False)
        before, self.charged = self.charged, time.process_time()
        processor = torch.cuda.get_device_name() if device == "cuda" else _processor()
        return RunResult(
            study_sha256=study.sha256,
            arm=arm,
            seed=seed,
            learning_rate=learning_rate,
            split=split,
            diverged=diverged,
            metrics=metrics,
            curve=run.curve,
            facts=run.facts,
            cpu_seconds=round(self.charged - before, 2),
            hardware=f"{processor}, {torch.get_num_threads()} thread(s), torch {torch.__version__}",
        )


def choose_rate(study: Study, searches: Sequence[RunResult]) -> float:
    """The rate with the best mean primary metric and no diverged run; the smaller on a tie."""
    sign = 1 if study.runner.metrics[study.primary_metric].lower_is_better else -1

    def badness(rate: float) -> float:
        runs = [run for run in searches if run.learning_rate == rate]
        if not runs or any(run.diverged for run in runs):
            return math.inf
        return sign * fmean(run.metrics[study.primary_metric] for run in runs)

    return min(sorted(study.learning_rates), key=badness)


def _processor() -> str:
    # platform.processor() is empty on Linux.
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()
