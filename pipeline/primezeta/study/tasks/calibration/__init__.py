"""Accuracy and calibration of a classifier on scikit-learn's handwritten digits."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from primezeta.study.task import Metric, Run, Task
from primezeta.study.tasks.activations import ActivationSettings

TRAINING_POOL = 600


class CalibrationSettings(ActivationSettings):
    width: PositiveInt = 64
    layers: PositiveInt = 2
    batch: PositiveInt = 64
    examples: Annotated[int, Field(ge=1, le=TRAINING_POOL)] = 300
    shuffled_labels: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of training labels that are drawn at random, for a positive control."""


METRICS = {
    "nll": Metric("NLL (nats)"),
    "accuracy": Metric("accuracy", lower_is_better=False, decimals=4),
    "ece": Metric("ECE", decimals=4),
    "overconfidence": Metric("confidence − accuracy", decimals=4),
}


class Calibration(Task[CalibrationSettings]):
    settings = CalibrationSettings
    metrics = METRICS
    curve_label = "ECE on the validation images"

    def prepare(self, settings: CalibrationSettings, base: Path, data: Path) -> dict[str, str]:
        from primezeta.study.tasks.calibration.digits import prepare_digits

        return prepare_digits(data)

    def train(self, run: Run[CalibrationSettings]) -> dict[str, float]:
        from primezeta.study.tasks.calibration.training import train

        return train(run)


TASK = Calibration()
