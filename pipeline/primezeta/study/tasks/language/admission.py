"""How often a table's cells admit the next token. Nothing is trained."""

from pathlib import Path

from primezeta.api import load
from primezeta.errors import InputError
from primezeta.study.task import Metric, Run
from primezeta.study.tasks.language.corpus import read_documents
from primezeta.study.tasks.language.settings import TableSettings
from primezeta.study.tasks.language.tables import TableTask, copy_of
from primezeta.tables.arms import ARMS
from primezeta.tables.recipe import Recipe

_CELLS = (8, 16)
METRICS = {
    f"{name}{k}": Metric(f"{label} at {k}", lower_is_better=False, decimals=4)
    for k in _CELLS
    for name, label in (("admission", "admission"), ("excess", "admission over shuffled text"))
}


class Admission(TableTask[TableSettings]):
    settings = TableSettings
    metrics = METRICS
    trains = False

    def prepare_condition(self, settings: TableSettings, base: Path, data: Path) -> dict[str, str]:
        facts, copy = super().prepare_condition(settings, base, data), copy_of(settings, data)
        built = Recipe(**settings.table_options(0)) if settings.table in ARMS else None
        if not ((recipe := load(copy).recipe if copy.is_dir() else built) and recipe.has_roots):
            raise InputError(f"{settings.table} has no cells: `table` needs blocks that are roots")
        return facts

    def train(self, run: Run[TableSettings]) -> dict[str, float]:
        from primezeta.census.corpus import corpus_census

        book = load(str(run.codebook))
        assert book.roots is not None
        run.facts.update(table=book.recipe.key, table_sha256=book.digest)
        found = corpus_census(book.roots, read_documents(run.data, run.split), _CELLS).admission
        shares = {f"admission{item.k}": item.share for item in found}
        return shares | {f"excess{item.k}": item.share - item.shuffled for item in found}


TASK = Admission()
