"""A small causal transformer on real text, started from a codebook or from Gaussian rows."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from primezeta.recipe import Recipe
from primezeta.study.task import Diagnostic, Metric, Run, Task
from primezeta.study.tasks.language.documents import find_files
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.study.tasks.language.tables import prepare_vectors, save_table, vector_files
from primezeta.study.tasks.language.tokenizer import local_files, rows_needed
from primezeta.text.corpus import companions

METRICS = {
    "loss": Metric("held-out loss (nats)"),
    "top1": Metric("top-1", lower_is_better=False, decimals=4),
    "top8": Metric("top-8", lower_is_better=False, decimals=4),
    "transfer_loss": Metric("transfer loss (nats)"),
    "transfer_top1": Metric("transfer top-1", lower_is_better=False, decimals=4),
    "transfer_top8": Metric("transfer top-8", lower_is_better=False, decimals=4),
}


class LanguageModelling(Task[LanguageSettings]):
    settings = LanguageSettings
    metrics = METRICS
    curve_label = "validation loss (nats)"
    shared_settings = (
        "corpus",
        "text_field",
        "max_documents",
        "transfer_share",
        "tokenizer",
        "vocabulary",
        "vectors",
        "context",
        "evaluation_tokens",
    )

    def recipe(self, settings: LanguageSettings, seed: int) -> Recipe | None:
        recipe = settings.recipe(seed)
        return None if recipe and recipe.needs else recipe

    def table_from_data(self, settings: LanguageSettings, seed: int, data: Path) -> Path | None:
        recipe = settings.recipe(seed)
        return save_table(recipe, data) if recipe and recipe.needs else None

    def sources(self, settings: LanguageSettings, base: Path) -> list[Path]:
        # The packaged speeches are pinned, and reinstalling them must not start a study again.
        corpus = find_files(settings, base).read
        files = [path for file in corpus for path in (file, *companions(file)) if settings.corpus]
        if settings.tokenizer is not None:
            files += local_files(settings.tokenizer, base)
        return files + vector_files(settings, base)

    def implied_settings(self, settings: LanguageSettings, base: Path) -> dict[str, JsonValue]:
        if settings.tokenizer is None or "vocabulary" in settings.model_fields_set:
            return {}
        # A tokenizer that fits the default leaves it, and so the study's hash, alone.
        rows = rows_needed(settings.tokenizer, base)
        return {"vocabulary": rows} if rows > settings.vocabulary else {}

    def prepare(self, settings: LanguageSettings, base: Path, data: Path) -> dict[str, str]:
        from primezeta.study.tasks.language.corpus import prepare_corpus

        return prepare_corpus(settings, base, data) | prepare_vectors(settings, base, data)

    def train(self, run: Run[LanguageSettings]) -> dict[str, float]:
        from primezeta.study.tasks.language.training import train

        return train(run)

    def diagnose(
        self, settings: LanguageSettings, data: Path, codebooks: Mapping[str, Path]
    ) -> list[Diagnostic]:
        from primezeta.study.tasks.language.diagnostics import diagnose

        return diagnose(data, codebooks) if codebooks else []


TASK = LanguageModelling()
