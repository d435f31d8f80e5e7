"""A causal language model on real text, started from a codebook, a matrix or Gaussian rows."""

from collections.abc import Mapping
from pathlib import Path

from primezeta.study.task import Diagnostic, Metric, Run
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.study.tasks.language.table_task import TableTask
from primezeta.study.tasks.language.tokenizer import located

METRICS = {
    "loss": Metric("held-out loss (nats)"),
    "top1": Metric("top-1", lower_is_better=False, decimals=4),
    "top8": Metric("top-8", lower_is_better=False, decimals=4),
    "transfer_loss": Metric("transfer loss (nats)"),
    "transfer_top1": Metric("transfer top-1", lower_is_better=False, decimals=4),
    "transfer_top8": Metric("transfer top-8", lower_is_better=False, decimals=4),
}


class LanguageModelling(TableTask[LanguageSettings]):
    settings = LanguageSettings
    metrics = METRICS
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
        from primezeta.study.tasks.language.given import table_width

        facts = super().prepare_condition(settings, base, data)
        if settings.model is None:
            settings.check_tie(table_width(settings, data), settings.width)
            return facts
        from primezeta.study.tasks.language.transformers_model import prepare_model

        return facts | prepare_model(settings, base, data, table_width(settings, data))

    def steps_in_a_pass(self, settings: LanguageSettings, data: Path) -> int:
        from primezeta.study.tasks.language.corpus import read_tokens

        windows = (len(read_tokens(data, "train")) - 1) // settings.context
        return -(-windows // settings.batch)

    def train(self, run: Run[LanguageSettings]) -> dict[str, float]:
        from primezeta.study.tasks.language.training import train

        return train(run)

    def diagnose(
        self, settings: LanguageSettings, data: Path, codebooks: Mapping[str, Path]
    ) -> list[Diagnostic]:
        from primezeta.study.tasks.language.diagnostics import diagnose

        return diagnose(settings, data, codebooks)


TASK = LanguageModelling()
