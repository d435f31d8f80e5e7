"""A study's design: everything that is fixed before the first run."""

import difflib
import hashlib
import math
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    Field,
    JsonValue,
    RootModel,
    SkipValidation,
    TypeAdapter,
    WrapValidator,
    model_validator,
)

from primezeta._util.terminal import printable
from primezeta._util.validation import AS_TYPED, StoredModel, validating
from primezeta.errors import InputError
from primezeta.study.own_code import OwnCode, open_task
from primezeta.study.search import SEARCHED, Point
from primezeta.study.task import Listed, Metric, Task
from primezeta.study.tasks import TASKS
from primezeta.tables.recipe import Recipe

MAX_RUNS = 10_000
NAME_PATTERN = "[a-z0-9][a-z0-9_-]{0,63}"
RUN_COLUMNS = (
    *("study_sha256", "arm", "seed", "learning_rate", *SEARCHED, "split"),
    *("diverged", "cpu_seconds", "hardware"),
)
"""The columns of `runs.parquet` that are not metrics."""

Role: TypeAlias = Literal["primary", "secondary", "positive_control"]
ArmName = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), AS_TYPED]
Steps = Annotated[int, Field(ge=1), AS_TYPED]
# The task checks these. JsonValue would make a plain float of 1.000, which it could not refuse.
Setting = SkipValidation[JsonValue]

_OWN_RATE = "learning_rate"


def _one_or_several(kind: Any) -> WrapValidator:
    """A union would report what is wrong with the value under both of its readings."""
    one = TypeAdapter[Any](kind)
    several = TypeAdapter[Any](Annotated[list[kind], Field(min_length=1)])
    return WrapValidator(lambda v, _: (several if isinstance(v, list) else one).validate_python(v))


class Contrast(StoredModel):
    """One condition minus another, seed by seed."""

    arm: str
    against: str
    role: Role = "primary"
    """A positive control names a condition that must come out worse, or the study is broken."""


class _Design(StoredModel):
    """Its subclasses declare the keys, since their order decides a study's hash."""

    def to_json(self) -> str:
        """The bytes of `study.json`. Defaults are left out, so that new keys change no hash."""
        return self.model_dump_json(indent=2, exclude_defaults=True) + "\n"

    @property
    def sha256(self) -> str:
        """The study's identity. Comments and layout in its file do not count."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()

    @property
    def lengths(self) -> list[float]:
        """In rising order, if the budget is a list."""
        return []


class Study(_Design):
    """A study that primezeta runs."""

    question: str
    """One sentence, shown above the results."""
    task: str
    """One of primezeta's, or a class of your own as `module:Class`."""
    seeds: Annotated[int, Field(ge=2), AS_TYPED]
    """Every condition is trained and tested with each of the seeds 0, 1, ..."""
    steps: Annotated[Steps | list[Steps], _one_or_several(Steps)] | None = None
    """The budget: optimizer steps in every run. A list repeats the study at each length."""
    passes: Annotated[Positive | list[Positive], _one_or_several(Positive)] | None = None
    """In place of `steps`: the budget as passes over the training data."""
    learning_rates: Annotated[list[Positive], Field(min_length=1)] = Field(default=[])
    """Every condition tries each on validation data, and keeps the best by the primary metric."""
    scales: Annotated[list[Positive], Field(min_length=1)] = Field(default=[])
    """Values of the setting `scale` to try with each rate, unless a condition sets its own."""
    table_rates: Annotated[list[Positive], Field(min_length=1)] = Field(default=[])
    """Likewise for `table_rate`: the multiple of the learning rate at which the table trains."""
    extra_searches: Annotated[int, Field(ge=0), AS_TYPED] = 0
    """The most points that a condition adds to its search while its best lies at an edge."""
    search_seeds: Annotated[int, Field(ge=1), AS_TYPED] = 1
    """Seeds for each point of the search. They follow the seeds of the test."""
    settings: dict[str, Setting] = Field(default={})
    """The task's settings, for all conditions."""
    arms: Annotated[dict[ArmName, dict[str, Setting]], Field(min_length=2)]
    """Each condition's name, and the settings that it changes. It may fix its `learning_rate`."""
    primary_metric: str
    smallest_difference: dict[str, Positive]
    """The smallest difference of interest, for each metric that gets verdicts."""
    contrasts: Annotated[list[Contrast], Field(min_length=1)]
    one_job_per: Literal["run", "arm"] = "run"
    """`arm`, a job a condition, suits runs that are shorter than starting a process."""

    _task: Task[Any] | None = None
    _own_code: OwnCode | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.run_count > MAX_RUNS:
            raise InputError(f"{self.run_count:,} runs are over the limit of {MAX_RUNS:,} a study")
        for key, values in self:
            if key != "contrasts" and isinstance(values, list) and len(set(values)) < len(values):
                raise InputError(f"{key} lists a value twice")
        for key in self.searched.keys() & self.settings.keys():
            raise InputError(f"`{key}s` searches the {key}, so leave `{key}` out of `settings`")
        if self.extra_searches and not any(map(self.searches, self.conditions)):
            raise InputError("extra_searches needs two rates, scales or table_rates to step from")
        # Merely reading a design must import no code of the user's.
        if self.task in TASKS:
            self.with_code(Path())
        _check_verdicts(self)
        return self

    def with_code(self, base: Path) -> Self:
        """Import the task, and check the design by it. Never for one from a folder of results."""
        task, self._own_code = open_task(self.task, base)
        self._task = task
        for metric in (self.primary_metric, *self.smallest_difference):
            _check_known("metric", metric, task.metrics)
            if self.metrics[metric].lower_is_better is None:
                raise InputError(
                    f"{self.task} does not say which way {metric} is better: give its Metric "
                    "`lower_is_better=True` or `lower_is_better=False`"
                )
        check_columns("metric", task.metrics)
        budgets = sum(budget is not None for budget in (self.steps, self.passes))
        if not task.trains and (budgets or self.learning_rates):
            raise InputError(f"{self.task} trains nothing: leave out steps and learning_rates")
        if task.trains and (budgets != 1 or not self.learning_rates):
            raise InputError("the study needs `learning_rates`, and one of `steps` and `passes`")
        if self.passes and type(task).steps_in_a_pass is Task.steps_in_a_pass:
            raise InputError(f"{self.task} does not count passes: give `steps`")
        for key in self.searched.keys() - task.settings.model_fields.keys():
            raise InputError(f"{self.task} has no setting `{key}` for `{key}s` to search")
        for arm in self.conditions:
            changes = self._changes(arm)
            for key in (*self.settings, *changes):
                _check_known("setting", key, task.settings.model_fields)
                if key in task.shared_settings and key in changes:
                    raise InputError(f"condition {arm} changes {key}, which all must share")
            with validating(f"condition {arm}"):
                for point in self.grid(arm):
                    self.arm_settings(arm, point)
            # A table that cannot be built is refused now, not when its run is due.
            self.recipe(arm, self.seeds + self.search_seeds - 1)
        return self

    @property
    def own_code(self) -> OwnCode | None:
        return self._own_code

    @property
    def experiment(self) -> Task[Any]:
        """The `Task` that the key `task` names."""
        if self._task is None:
            raise InputError(f"unknown task {self.task!r}: only a study file can name your own")
        return self._task

    @property
    def metrics(self) -> dict[str, Metric]:
        """The task's metrics. One that states no direction gets that of its name, if any."""
        return {name: metric.called(name) for name, metric in self.experiment.metrics.items()}

    @property
    def code_version(self) -> str:
        """Runs of another version are trained again. Only a user's own code counts by its hash."""
        own = f"+{self.own_code.sha256[:12]}" if self.own_code else ""
        return f"{self.experiment.version}{own}"

    @property
    def run_count(self) -> int:
        """The most runs that it can make."""
        sizes = [math.prod(map(len, self._axes(arm))) for arm in self.arms]
        points = sum(size + self.extra_searches for size in sizes if size > 1)
        return (len(sizes) * self.seeds + points * self.search_seeds) * max(1, len(self.lengths))

    @property
    def lengths(self) -> list[float]:
        budget = self.steps or self.passes
        return sorted(budget) if isinstance(budget, list) else []

    @property
    def conditions(self) -> list[str]:
        """The names of `arms`; with several lengths, each at each, such as `gaussian@800`."""
        return [at_length(arm, length) for length in self._budgets for arm in self.arms]

    @property
    def compared(self) -> list[Contrast]:
        return at_each_length(self.contrasts, self._budgets)

    @property
    def _budgets(self) -> Sequence[float | None]:
        return self.lengths or [None]

    def length_of(self, arm: str) -> float:
        """The condition's steps or passes; 0 if the task trains nothing."""
        budget = self.steps or self.passes or 0
        return float(arm.partition("@")[2]) if isinstance(budget, list) else budget

    @property
    def searched(self) -> dict[str, list[float]]:
        """The values to try for each setting that the study searches."""
        return {key: values for key in SEARCHED if (values := getattr(self, f"{key}s"))}

    def keys_of(self, arm: str) -> dict[str, JsonValue]:
        """What the study file says of the condition."""
        return self.arms[arm.partition("@")[0]]

    def _changes(self, arm: str) -> dict[str, JsonValue]:
        """The task's settings that the condition changes: all of its keys, but for its rate."""
        changes, task = dict(self.keys_of(arm)), self.experiment
        if task.trains and changes.pop(_OWN_RATE, None) and _OWN_RATE in task.settings.model_fields:
            raise InputError(f"{_OWN_RATE} in condition {arm} is ambiguous: rename that setting")
        return changes

    def _axes(self, arm: str) -> list[Sequence[Any]]:
        """For each field of `Point`, the values that the condition tries."""
        own, rates = self.keys_of(arm), self.learning_rates or [0.0]
        if _OWN_RATE in own:
            with validating(f"condition {arm}: {_OWN_RATE}"):
                rates = [TypeAdapter(Positive).validate_python(own[_OWN_RATE])]
        searched = {key: values for key, values in self.searched.items() if key not in own}
        return [rates, *(searched.get(key, [None]) for key in SEARCHED)]

    def grid(self, arm: str) -> list[Point]:
        """The points that the condition's search starts with."""
        rates, *axes = self._axes(arm)
        idle = self.experiment.idle_settings(self.arm_settings(arm)) if self._task else ()
        axes = [[None] if key in idle else axis for key, axis in zip(SEARCHED, axes, strict=True)]
        return [Point(rate, *values) for values in product(*axes) for rate in rates]

    @property
    def seeds_of_search(self) -> range:
        return range(self.seeds, self.seeds + self.search_seeds)

    def searches(self, arm: str) -> list[tuple[int, int]]:
        """Each run on the grid, as (index of the point, seed); none for a single point."""
        points = len(self.grid(arm))
        return [(at, seed) for at in range(points) for seed in self.seeds_of_search if points > 1]

    def arm_settings(self, arm: str | None = None, point: Point | None = None) -> Any:
        """The task's settings for a condition; the first's by default, for what all share."""
        changes = self._changes(arm or next(iter(self.arms)))
        first = {key: values[0] for key, values in self.searched.items()}
        searched = first | (point.settings if point else {})
        return self.experiment.settings.model_validate(self.settings | searched | changes)

    def recipe(self, arm: str, seed: int) -> Recipe | None:
        return self.experiment.recipe(self.arm_settings(arm), seed)


class OutsideStudy(_Design):
    """A study of runs that were trained elsewhere, for `primezeta study FILE --results RUNS`."""

    question: str
    primary_metric: str
    smallest_difference: dict[str, Positive]
    higher_is_better: Annotated[list[str], Listed] = Field(default=[])
    lower_is_better: Annotated[list[str], Listed] = Field(default=[])
    """These two list the metrics whose names do not tell, as `loss` and `accuracy` do."""
    contrasts: Annotated[list[Contrast], Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_verdicts(self)
        check_columns("metric", self.smallest_difference)
        for metric in (*self.higher_is_better, *self.lower_is_better):
            _check_known("judged metric", metric, self.smallest_difference)
            if metric in self.higher_is_better and metric in self.lower_is_better:
                raise InputError(f"{metric} is under both higher_is_better and lower_is_better")
        return self

    @property
    def arms(self) -> list[str]:
        return list(dict.fromkeys(name for c in self.contrasts for name in (c.arm, c.against)))

    conditions = arms

    @property
    def compared(self) -> list[Contrast]:
        return self.contrasts


Design: TypeAlias = Study | OutsideStudy


class AnyStudy(RootModel[Design]):
    """A study file."""


def at_length(arm: str, length: float | None) -> str:
    return arm if length is None else f"{arm}@{length}".removesuffix(".0")


def at_each_length(contrasts: list[Contrast], lengths: Sequence[float | None]) -> list[Contrast]:
    return [
        Contrast(arm=at_length(c.arm, length), against=at_length(c.against, length), role=c.role)
        for c in contrasts
        for length in lengths
    ]


def _check_verdicts(study: Design) -> None:
    if study.primary_metric not in study.smallest_difference:
        raise InputError(f"smallest_difference needs the primary metric, {study.primary_metric}")
    seen, arms = set(), study.arms
    for contrast in study.contrasts:
        pair = frozenset((contrast.arm, contrast.against))
        for arm in pair:
            _check_known("condition", arm, arms)
        if len(pair) == 1:
            raise InputError(f"a contrast sets {contrast.arm} against itself")
        if pair in seen:
            raise InputError(f"{contrast.arm} and {contrast.against} are contrasted twice")
        seen.add(pair)
    if all(contrast.role != "primary" for contrast in study.contrasts):
        raise InputError("at least one contrast must be primary")


def check_columns(kind: str, names: Collection[str], taken: Collection[str] = RUN_COLUMNS) -> None:
    if same := [name for name in taken if name in names]:
        raise InputError(f"a {kind} cannot be called {same[0]}, which every run has: rename it")


def _check_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise InputError(f"unknown {kind} {name!r}: {hint(kind, name, known)}")


def hint(kind: str, name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    advice = f"did you mean {close[0]}?" if close else f"the {kind}s are {', '.join(known)}"
    return printable(advice)
