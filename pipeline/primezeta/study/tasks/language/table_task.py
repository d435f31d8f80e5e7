"""What the tasks that start from a corpus and a table have in common."""

from pathlib import Path
from typing import TypeVar

from pydantic import JsonValue

from primezeta.inputs.corpus.files import companions, list_files
from primezeta.store.layout import TENSORS
from primezeta.study.task import Task
from primezeta.study.tasks.language.documents import find_files
from primezeta.study.tasks.language.settings import CorpusSettings, TableSettings
from primezeta.study.tasks.language.tokenizer import local_files, located, rows_needed
from primezeta.tables.recipe import Recipe

Settings = TypeVar("Settings", bound=TableSettings)


class TableTask(Task[Settings]):
    shared_settings = tuple(key for key in CorpusSettings.model_fields if key != "device")

    def recipe(self, settings: Settings, seed: int) -> Recipe | None:
        recipe = settings.recipe(seed)
        return None if recipe and recipe.needs else recipe

    def table_from_data(self, settings: Settings, seed: int, data: Path) -> Path | None:
        from primezeta.study.tasks.language.given import copied_codebook
        from primezeta.study.tasks.language.tables import save_table

        if settings.is_given:
            return copied_codebook(settings, data)
        recipe = settings.recipe(seed)
        return save_table(recipe, data) if recipe and recipe.needs else None

    def sources(self, settings: Settings, base: Path) -> list[Path]:
        # The packaged speeches are pinned, and reinstalling them must not start a study again.
        corpus = find_files(settings, base).read
        files = [path for file in corpus for path in (file, *companions(file)) if settings.corpus]
        if settings.tokenizer is not None:
            files += local_files(settings.tokenizer, base)
        return files + (_files_of(settings.vectors, base) if settings.vectors else [])

    def condition_sources(self, settings: Settings, base: Path) -> list[Path]:
        return _files_of(settings.table, base) if settings.is_given else []

    def implied_settings(self, settings: Settings, base: Path) -> dict[str, JsonValue]:
        if settings.tokenizer is None or "vocabulary" in settings.model_fields_set:
            return {}
        # A tokenizer that fits the default leaves it, and so the study's hash, alone.
        rows = rows_needed(settings.tokenizer, base)
        return {"vocabulary": rows} if rows > settings.vocabulary else {}

    def prepare(self, settings: Settings, base: Path, data: Path) -> dict[str, str]:
        from primezeta.study.tasks.language.corpus import prepare_corpus
        from primezeta.study.tasks.language.given import forget_tables
        from primezeta.study.tasks.language.tables import prepare_vectors

        forget_tables(data)
        return prepare_corpus(settings, base, data) | prepare_vectors(settings, base, data)

    def prepare_condition(self, settings: Settings, base: Path, data: Path) -> dict[str, str]:
        from primezeta.study.tasks.language.given import copy_table

        return copy_table(settings, base, data) if settings.is_given else {}


def _files_of(name: str, base: Path) -> list[Path]:
    """None for a model on Hugging Face."""
    path = base / located(name, base)
    if (path / TENSORS).is_file():
        # A later build adds receipts and stages to a codebook's folder, and changes no value.
        return [path / TENSORS]
    return list_files([path]) if path.exists() else []
