"""What the tasks that start from a corpus and a table have in common."""

from pathlib import Path
from typing import TypeVar

from pydantic import JsonValue

from primezeta._util.atomic import remove
from primezeta.inputs.corpus.files import companions, list_files
from primezeta.inputs.tokenizer.model_files import tokenizer_files
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.planning import plan_tables
from primezeta.store.layout import TENSORS
from primezeta.study.task import Task
from primezeta.study.tasks.language import corpus, tables
from primezeta.study.tasks.language.documents import corpus_files
from primezeta.study.tasks.language.settings import CorpusSettings, TableSettings, located
from primezeta.tables.arms import ARMS
from primezeta.tables.data import Data
from primezeta.tables.recipe import Recipe

Settings = TypeVar("Settings", bound=TableSettings)


class TableTask(Task[Settings]):
    shared_settings = tuple(key for key in CorpusSettings.model_fields if key != "device")

    def recipe(self, settings: Settings, seed: int) -> Recipe | None:
        if settings.table not in ARMS or Recipe(**(options := settings.table_options(seed))).takes:
            return None
        return plan_tables(Data(), [options.pop("arm")], **options).recipes[0]

    def table_from_data(self, settings: Settings, seed: int, data: Path) -> Path | None:
        if settings.takes:
            return tables.build_from_data(settings, seed, data)
        return copy if (copy := tables.copy_of(settings, data)).is_dir() else None

    def sources(self, settings: Settings, base: Path) -> list[Path]:
        # The packaged speeches are pinned, and reinstalling them must not start a study again.
        texts = corpus_files(settings, base)
        files = [path for file in texts for path in (file, *companions(file)) if settings.corpus]
        if settings.tokenizer and (base / settings.tokenizer).exists():
            found = tokenizer_files(base / settings.tokenizer)
            # Stored studies hold the fingerprint of a tokenizer.json without the files beside it.
            files += found[:1] if corpus.whole_tokenizer(found) else found
        return files + (_files_of(settings.vectors, base) if settings.vectors else [])

    def condition_sources(self, settings: Settings, base: Path) -> list[Path]:
        return _files_of(settings.table, base) if settings.is_given else []

    def implied_settings(self, settings: Settings, base: Path) -> dict[str, JsonValue]:
        if settings.tokenizer is None or "vocabulary" in settings.model_fields_set:
            return {}
        # A tokenizer that fits the default leaves it, and so the study's hash, alone.
        rows = corpus.rows_needed(read_tokenizer(located(settings.tokenizer, base)))
        return {"vocabulary": rows} if rows > settings.vocabulary else {}

    def prepare(self, settings: Settings, base: Path, data: Path) -> dict[str, str]:
        remove(data / tables.GIVEN)
        facts = corpus.prepare_corpus(settings, base, data)
        return facts | (tables.copy_vectors(settings, base, data) if settings.vectors else {})

    def prepare_condition(self, settings: Settings, base: Path, data: Path) -> dict[str, str]:
        return tables.copy_table(settings, base, data) if settings.is_given else {}


def _files_of(name: str, base: Path) -> list[Path]:
    """A table's or a checkpoint's files. A model on Hugging Face has none."""
    path = base / located(name, base)
    if path.is_dir() and not (path / TENSORS).is_file():
        return list_files(["**"], path)
    # A later build adds receipts and stages to a codebook's folder, and changes no value.
    return [file for file in (path, path / TENSORS) if file.is_file()]
