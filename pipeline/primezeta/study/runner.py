"""Making runs, and choosing a condition's best point from its search."""

import math
import platform
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from primezeta._util.terminal import announce
from primezeta._util.validation import validating
from primezeta.errors import InputError
from primezeta.study.design import RUN_COLUMNS, Study, check_columns
from primezeta.study.search import Point, best_point, tried_in, untried_neighbours
from primezeta.study.task import DivergedError, Run, Split, is_finite


class RunResult(BaseModel):
    study_sha256: str
    arm: str
    seed: int
    learning_rate: float
    scale: float | None = None
    table_rate: float | None = None
    """These two are given where the search chose them."""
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
    """Makes a study's runs in this process."""

    study: Study
    data: Path
    codebooks: Mapping[str, Path]
    """Folders by recipe key."""
    gpu_is_allotted: bool = False
    """Whether a scheduler chose the job's GPU, and so shows it that one alone."""
    charged: float = 0.0
    """CPU time already put down to a run. The first run also pays for starting the process."""

    def search(self, arm: str, point: int, seed: int) -> RunResult:
        return self._run(arm, seed, self.study.grid(arm)[point], "validation")

    def extend(self, arm: str, searches: Sequence[RunResult]) -> list[RunResult]:
        """More search runs, until the best point has been surrounded or the budget is spent."""
        added: list[RunResult] = []
        for _ in range(self.study.extra_searches if searches else 0):
            near = untried_neighbours(*self._best_of([*searches, *added]))
            if not (near := [point for point in near if self._allows(arm, point)]):
                break
            added += [self._run(arm, s, near[0], "validation") for s in self.study.seeds_of_search]
        return added

    def test(self, arm: str, seed: int, searches: Sequence[RunResult]) -> RunResult:
        point = self._best_of(searches)[0] if searches else self.study.grid(arm)[0]
        return self._run(arm, seed, point, "test")

    def whole_arm(self, arm: str) -> list[RunResult]:
        searches = [self.search(arm, point, seed) for point, seed in self.study.searches(arm)]
        searches += self.extend(arm, searches)
        return searches + [self.test(arm, seed, searches) for seed in range(self.study.seeds)]

    def _best_of(self, searches: Sequence[RunResult]) -> tuple[Point, list[Point]]:
        """The best point, and all that were tried."""
        name = self.study.primary_metric
        tried = tried_in((dict(run) | run.metrics for run in searches), name)
        return best_point(tried, self.study.metrics[name].lower_is_better), list(tried)

    def _allows(self, arm: str, point: Point) -> bool:
        try:
            self.study.arm_settings(arm, point)
        except ValidationError:
            return False
        return True

    def _run(self, arm: str, seed: int, point: Point, split: Split) -> RunResult:
        import torch

        study, task = self.study, self.study.experiment
        settings, recipe = study.arm_settings(arm, point), study.recipe(arm, seed)
        unit = task.steps_in_a_pass(settings, self.data) if study.passes else 1
        steps = math.ceil(study.length_of(arm) * unit)
        settings = task.at_length(settings, steps) if study.lengths else settings
        device = settings.device.partition(":")[0] if self.gpu_is_allotted else settings.device
        hardware = _hardware(device)
        from_data = task.table_from_data(settings, seed, self.data)
        codebook = self.codebooks[recipe.key] if recipe else from_data
        run = Run(settings, seed, point.rate, steps, split, device, self.data, codebook)
        torch.manual_seed(seed)
        # Gradients that underflow to subnormal numbers slow a CPU several times over.
        torch.set_flush_denormal(True)
        try:
            returned, diverged = task.train(run), None
            with validating(f"what `train` of {study.task} returned"):
                metrics = TypeAdapter(dict[str, float]).validate_python(returned)
            due = study.smallest_difference if split == "test" else [study.primary_metric]
            if missing := [name for name in due if name not in metrics]:
                raise InputError(f"`train` of {study.task} did not return {', '.join(missing)}")
            for name, value in metrics.items():
                if not is_finite(value):
                    raise DivergedError(f"{name} was {value} after training")
        except DivergedError as error:
            metrics, diverged = {}, str(error)
        finally:
            torch.set_flush_denormal(False)
        check_columns("fact", run.facts, (*RUN_COLUMNS, *task.metrics))
        outcome = diverged or f"{study.primary_metric} {metrics[study.primary_metric]:.4g}"
        searched = f", {point}" if any(point) else ""
        announce(f"{arm}, seed {seed}{searched}, {split}: {outcome}")
        before, self.charged = self.charged, time.process_time()
        return RunResult(
            study_sha256=study.sha256,
            arm=arm,
            seed=seed,
            learning_rate=point.rate,
            scale=point.scale,
            table_rate=point.table_rate,
            split=split,
            diverged=diverged,
            metrics=metrics,
            curve=run.curve,
            facts={key: str(value) for key, value in run.facts.items()},
            cpu_seconds=round(self.charged - before, 2),
            hardware=hardware,
        )


def _hardware(device: str) -> str:
    import torch

    kind, number = torch.device(device).type, torch.device(device).index or 0
    if number >= (count := getattr(torch, kind).device_count()):
        raise InputError(f"the study asks for device {device}, but torch sees {count} such here")
    name = torch.cuda.get_device_name(device) if kind == "cuda" else kind
    if kind == "cpu":
        info = Path("/proc/cpuinfo")  # platform.processor() is empty on Linux.
        found = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
        name = found[1] if found else platform.processor() or platform.machine()
        # Processors of one name can round differently, and a run's figures follow.
        name += f" ({torch.backends.cpu.get_cpu_capability()})"
    return f"{name}, {torch.get_num_threads()} thread(s), torch {torch.__version__}"
