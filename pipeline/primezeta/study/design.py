"""A study's design: everything that is fixed before the first run."""

import difflib
import hashlib
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, JsonValue, WrapValidator, model_validator

from primezeta.errors import InputError
from primezeta.files.validation import AS_TYPED, StoredModel, validating
from primezeta.recipe import Recipe
from primezeta.study.task import Task
from primezeta.study.tasks import find_task

MAX_RUNS = 10_000
NAME_PATTERN = "[a-z0-9][a-z0-9_-]{0,63}"

Role: TypeAlias = Literal["primary", "secondary", "positive_control"]
ArmName = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), AS_TYPED]


def _unconverted(typed: Any, validate: Callable[[Any], Any]) -> Any:
    """JsonValue would make a plain float of 1.000, and the task could no longer refuse it."""
    validate(typed)
    return typed


Setting = Annotated[JsonValue, WrapValidator(_unconverted)]


class Contrast(StoredModel):
    """One arm minus another, seed by seed."""

    arm: str
    against: str
    role: Role = "primary"
    """A positive control names an arm that must come out worse, or the study is broken."""


class Study(StoredModel):
    """A study file."""

    question: str
    """One sentence, shown above the results."""
    task: str
    seeds: Annotated[int, Field(ge=2), AS_TYPED]
    """Every arm is trained and tested with each of the seeds 0, 1, ..."""
    steps: Annotated[int, Field(ge=1), AS_TYPED]
    """The budget: optimizer steps in every run."""
    learning_rates: Annotated[list[Positive], Field(min_length=1)]
    """Every arm tries each on validation data, and keeps the best by the primary metric."""
    search_seeds: Annotated[int, Field(ge=1), AS_TYPED] = 1
    """Seeds for each rate in the search. They follow the seeds of the test."""
    settings: dict[str, Setting] = Field(default={})
    """The task's settings, for all arms."""
    arms: Annotated[dict[ArmName, dict[str, Setting]], Field(min_length=2)]
    """Each arm's name, and the settings that it changes."""
    primary_metric: str
    smallest_difference: dict[str, Positive]
    """The smallest difference of interest, for each metric that gets verdicts."""
    contrasts: Annotated[list[Contrast], Field(min_length=1)]
    one_job_per: Literal["run", "arm"] = "run"
    """`arm` suits runs that are shorter than starting a process. The results are the same."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.run_count > MAX_RUNS:
            raise InputError(f"{self.run_count:,} runs are over the limit of {MAX_RUNS:,} a study")
        if len(set(self.learning_rates)) < len(self.learning_rates):
            raise InputError("learning_rates lists a rate twice")
        for metric in (self.primary_metric, *self.smallest_difference):
            _check_known("metric", metric, self.runner.metrics)
        if self.primary_metric not in self.smallest_difference:
            raise InputError(f"smallest_difference needs the primary metric, {self.primary_metric}")
        self._check_contrasts()
        self._check_settings()
        return self

    def _check_contrasts(self) -> None:
        seen = set()
        for contrast in self.contrasts:
            pair = frozenset((contrast.arm, contrast.against))
            for arm in pair:
                _check_known("arm", arm, self.arms)
            if len(pair) == 1:
                raise InputError(f"a contrast sets {contrast.arm} against itself")
            if pair in seen:
                raise InputError(f"{contrast.arm} and {contrast.against} are contrasted twice")
            seen.add(pair)
        if all(contrast.role != "primary" for contrast in self.contrasts):
            raise InputError("at least one contrast must be primary")

    def _check_settings(self) -> None:
        for arm, changes in self.arms.items():
            for key in (*self.settings, *changes):
                _check_known("setting", key, self.runner.settings.model_fields)
            for key in self.runner.shared_settings:
                if key in changes:
                    raise InputError(f"arm {arm} changes {key}, which all arms must share")
            with validating(f"arm {arm}"):
                self.arm_settings(arm)
            # A table that cannot be built is refused now, not when its run is due.
            self.recipe(arm, self.seeds + self.search_seeds - 1)

    @property
    def runner(self) -> Task[Any]:
        """The task that `task` names."""
        return find_task(self.task)

    @property
    def run_count(self) -> int:
        rates = len(self.learning_rates)
        return len(self.arms) * (self.seeds + (rates * self.search_seeds if rates > 1 else 0))

    @property
    def searches(self) -> list[tuple[int, int]]:
        """Each search run of an arm, as (index of the rate, seed); none for a single rate."""
        if len(self.learning_rates) == 1:
            return []
        seeds = range(self.seeds, self.seeds + self.search_seeds)
        return [(rate, seed) for rate in range(len(self.learning_rates)) for seed in seeds]

    def arm_settings(self, arm: str | None = None) -> Any:
        """The task's settings for `arm`; the first arm's by default, for what all arms share."""
        changes = self.arms[arm or next(iter(self.arms))]
        return self.runner.settings.model_validate(self.settings | changes)

    def recipe(self, arm: str, seed: int) -> Recipe | None:
        return self.runner.recipe(self.arm_settings(arm), seed)

    def to_json(self) -> str:
        """The bytes of `study.json`. Defaults are left out, so that new keys change no hash."""
        return self.model_dump_json(indent=2, exclude_defaults=True) + "\n"

    @property
    def sha256(self) -> str:
        """The study's identity. Comments and layout in its file do not count."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()


def _check_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, list(known), n=1)
        hint = f"did you mean {close[0]}?" if close else f"the {kind}s are {', '.join(known)}"
        raise InputError(f"unknown {kind} {name!r}: {hint}")
