"""What a task gives the instrument, and what the instrument gives a task."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Generic, Literal, Self, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, field_validator

from primezeta._util.validation import as_typed
from primezeta.errors import InputError
from primezeta.tables.recipe import Recipe

_LOWER = "loss|nll|perplexity|ppl|bpb|bpc|error|err|mse|rmse|mae|wer|cer|ece"
_HIGHER = "accuracy|acc|top|precision|recall|f1|auc|auroc|bleu|rouge|reward"
_OCCASION = "val|valid|validation|dev|eval|test|train|final|best|last|mean|epoch|step|rate"
_USUAL = re.compile(rf"(?:.*_)?(?:({_LOWER})|{_HIGHER})\d*(?:_(?:\d+|{_OCCASION}))*")
_REVERSED = re.compile(r"^1?_|(^|_)(neg|negative|minus|inv|inverse|one|in|per)_")


@dataclass(frozen=True)
class Metric:
    label: str
    lower_is_better: bool | None = None
    """None leaves it to the metric's name. A verdict needs one or the other to say."""
    decimals: int = 3

    @property
    def direction(self) -> str:
        return "lower is better" if self.lower_is_better else "higher is better"

    def called(self, name: str) -> Self:
        """With the direction of a usual name, such as `eval/loss`, unless it has its own."""
        words = re.sub(r"[\W_]+", "_", name.lower()).rstrip("_")
        usual = not _REVERSED.search(words) and _USUAL.fullmatch(words)
        if usual and self.lower_is_better is None:
            return replace(self, lower_is_better=bool(usual[1]))
        return self


def _device(value: object) -> str:
    name = str(value).strip().lower()
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise ValueError(f"should be cpu, cuda, cuda:N or mps, not {value!r}")
    return name


class TaskSettings(BaseModel):
    """Base of a task's settings: the study's `settings`, with a condition's laid over them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    device: Annotated[str, BeforeValidator(_device)] = "cpu"

    _as_typed = field_validator("*", mode="wrap")(as_typed)


Listed = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Lets one name stand for a list of it."""

Settings = TypeVar("Settings", bound=TaskSettings)
Split: TypeAlias = Literal["validation", "test"]
Value: TypeAlias = str | int | float | None


class DivergedError(Exception):
    """Training left the finite numbers. The run is recorded as diverged."""


def is_finite(value: float) -> bool:
    """`nan_to_num` writes infinity as the largest float, and sums of those would overflow."""
    return abs(value) < 1e300


@dataclass
class Run(Generic[Settings]):
    """One training run. Everything random in it must follow from `seed`, in any condition."""

    settings: Settings
    seed: int
    learning_rate: float
    steps: int
    split: Split
    """What to measure on. A search run has `validation` and must not look at the test data."""
    device: str = "cpu"
    data: Path = Path()
    """The folder that `Task.prepare` filled."""
    codebook: Path | None = None
    """The folder of `Task.recipe` or `Task.table_from_data`."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    """Text to keep with the run, such as digests; each key becomes a column of the results.

    The report gives a `caution` before its verdicts.
    """

    def record(self, step: int, value: float) -> None:
        """Add a point to the learning curve. A value that is not finite ends the run."""
        if not float(step).is_integer():
            raise InputError(f"`run.record` counts in whole steps, and was given {step}")
        self.check(step, value)
        self.curve.append((int(step), float(value)))

    def check(self, step: int, loss: float) -> None:
        """End the run as diverged unless `loss` is finite."""
        if not is_finite(loss):
            raise DivergedError(f"the loss was {loss} at step {step}")


class Diagnostic(BaseModel):
    """A table of measurements that need no training. The keys of a row are its headings."""

    title: str
    note: str
    rows: list[dict[str, Value]]
    caution: str = ""
    """A finding that the report must give before its verdicts."""
    least_learning: dict[str, float] = {}
    """For a metric, the test value that a model has to beat to have learned more than barely."""


class Task(ABC, Generic[Settings]):
    """A kind of experiment. Its module is imported whenever a study file is read."""

    settings: type[Settings] = TaskSettings  # type: ignore[assignment]
    metrics: Mapping[str, Metric]
    curve_label = "value"
    """What `Run.record` is given."""
    curve_axis = "step"
    """What the first argument of `Run.record` counts."""
    shared_settings: tuple[str, ...] = ()
    """Settings that no condition may change, such as those that `prepare` reads."""
    trains = True
    """If not, a study of it has no steps and no learning rates."""
    version = 1
    """Raise it when a change to primezeta changes what this task's runs give: they train again."""

    @abstractmethod
    def train(self, run: Run[Settings]) -> dict[str, float]:
        """Train, and return every metric; a search run may return the primary one alone."""

    def recipe(self, settings: Settings, seed: int) -> Recipe | None:
        """The codebook that the pipeline must build for this run, if any."""
        return None

    def implied_settings(self, settings: Settings, base: Path) -> dict[str, JsonValue]:
        """Settings that the study file leaves to its data. They are fixed with the design."""
        return {}

    def table_from_data(self, settings: Settings, seed: int, data: Path) -> Path | None:
        """Save a codebook that depends on what `prepare` made, if the run has one; its folder."""
        return None

    def sources(self, settings: Settings, base: Path) -> list[Path]:
        """The files that `prepare` reads. `base` is the folder of the study file."""
        return []

    def prepare(self, settings: Settings, base: Path, data: Path) -> dict[str, str]:
        """Fill `data` once for all runs, and return facts about it for the report."""
        return {}

    def condition_sources(self, settings: Settings, base: Path) -> list[Path]:
        """The files that `prepare_condition` reads."""
        return []

    def prepare_condition(self, settings: Settings, base: Path, data: Path) -> dict[str, str]:
        """After `prepare`, add to `data` what one condition needs, and return facts about it."""
        return {}

    def steps_in_a_pass(self, settings: Settings, data: Path) -> int:
        """The steps that show the training data once. A study's `passes` needs it."""
        raise NotImplementedError

    def at_length(self, settings: Settings, steps: int) -> Settings:
        """In a study of several lengths, the settings for a run of so many steps."""
        return settings

    def idle_settings(self, settings: Settings) -> tuple[str, ...]:
        """Those that change nothing in this condition, and so are not searched."""
        return ()

    def memory_mb(self, settings: Settings, data: Path) -> int:
        """What a run asks a scheduler for, beside room for `sources`. `data` may not exist yet."""
        return 2500 if settings.device == "cpu" else 5000

    def diagnose(
        self, settings: Settings, data: Path, codebooks: Mapping[str, Path]
    ) -> list[Diagnostic]:
        """Measure what needs no training. `codebooks` has each table of seed 0, by recipe key."""
        return []
