"""A causal language model on real text, started from a codebook, a matrix or Gaussian rows."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from primezeta.errors import InputError
from primezeta.study.task import Diagnostic, Metric, Run
from primezeta.study.tasks.language.corpus import training_text
from primezeta.study.tasks.language.settings import (
    BY_HAND,
    MAX_PARAMETERS,
    TRAINED_TABLE,
    LanguageSettings,
    located,
)
from primezeta.study.tasks.language.tables import TableTask, table_width


class LanguageModelling(TableTask[LanguageSettings]):
    settings = LanguageSettings
    metrics = {  # noqa: RUF012
        "loss": Metric("held-out loss (nats)"),
        "top1": Metric("top-1", decimals=4),
        "top8": Metric("top-8", decimals=4),
        "transfer_loss": Metric("transfer loss (nats)"),
        "transfer_top1": Metric("transfer top-1", decimals=4),
        "transfer_top8": Metric("transfer top-8", decimals=4),
        "parameters": Metric("trainable parameters", lower_is_better=True, decimals=0),
        "bytes": Metric("bytes", lower_is_better=True, decimals=0),
    }
    curve_label = "validation loss (nats)"
    shared_settings = (*TableTask.shared_settings, "context", "evaluation_tokens")

    def condition_sources(self, settings: LanguageSettings, base: Path) -> list[Path]:
        files = super().condition_sources(settings, base)
        if isinstance(settings.model, str):
            path = base / located(settings.model, base)
            files += filter(Path.is_file, [path, path / "config.json"])
        return files

    def prepare_condition(
        self, settings: LanguageSettings, base: Path, data: Path
    ) -> dict[str, str]:
        if settings.table == BY_HAND and not find_spec("sklearn"):
            raise InputError(f"{BY_HAND} needs scikit-learn: install primezeta's `study` extra")
        facts = super().prepare_condition(settings, base, data)
        if settings.model is None:
            settings.check_tie(table_width(settings, data), settings.width)
            return facts
        from primezeta.study.tasks.language.transformers_model import prepare_model

        return facts | prepare_model(settings, base, data, table_width(settings, data))

    def steps_in_a_pass(self, settings: LanguageSettings, data: Path) -> int:
        windows = (len(training_text(settings, data)) - 1) // settings.context
        return -(-windows // settings.batch)

    def at_length(self, settings: LanguageSettings, steps: int) -> LanguageSettings:
        """A table that had counted more than its run reads would know what Gaussian rows cannot."""
        read = steps * settings.batch * settings.context + 1
        tokens = min(read, settings.training_tokens or read)
        return settings.model_copy(update={"training_tokens": tokens})

    def idle_settings(self, settings: LanguageSettings) -> tuple[str, ...]:
        return ("table_rate",) if settings.freeze and settings.table != TRAINED_TABLE else ()

    def memory_mb(self, settings: LanguageSettings, data: Path) -> int:
        width, layers, tokens = settings.width, settings.layers, settings.batch * settings.context
        # Until a given model has been prepared, which builds it once, it may be a large one.
        body = MAX_PARAMETERS // 4 if settings.model else 12 * layers * width**2
        if (sizes := settings.config_file(data).with_suffix(".sizes")).exists():
            body, width, layers = json.loads(sizes.read_bytes())
        # A parameter has a gradient and two moments, and each activation and logit a few copies.
        values = 6 * (body + settings.vocabulary * (8 * settings.blocks + 2 * width))
        values += tokens * (4 * settings.vocabulary + 40 * width * layers)
        stored = sum(file.stat().st_size for file in data.rglob("*.np[yz]"))
        return super().memory_mb(settings, data) + ((4 * values + 4 * stored) >> 20)

    def train(self, run: Run[LanguageSettings]) -> dict[str, float]:
        from primezeta.study.tasks.language.training import train

        return train(run)

    def diagnose(
        self, settings: LanguageSettings, data: Path, codebooks: Mapping[str, Path]
    ) -> list[Diagnostic]:
        from primezeta.study.tasks.language.diagnostics import diagnose

        return diagnose(settings, data, codebooks)


TASK = LanguageModelling()
