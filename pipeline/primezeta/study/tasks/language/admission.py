"""How often a table's cells admit the next token. Nothing is trained."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from primezeta.api import load
from primezeta.errors import InputError
from primezeta.study.task import Metric, Run
from primezeta.study.tasks.language.corpus import read_documents
from primezeta.study.tasks.language.settings import TableSettings
from primezeta.study.tasks.language.table_task import TableTask
from primezeta.study.tasks.language.tables import copy_of
from primezeta.tables.arms import ARMS
from primezeta.tables.recipe import Recipe

_NO_CELLS = "{} has no cells: set `table` to an arm, or a codebook, whose blocks are roots"
_CELLS = (8, 16)
METRICS = {
    f"{name}{k}": Metric(f"{label} at {k}", lower_is_better=False, decimals=4)
    for k in _CELLS
    for name, label in (("admission", "admission"), ("excess", "admission over shuffled text"))
}


class AdmissionSettings(TableSettings):
    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        if not (
            self.is_given or (self.table in ARMS and Recipe(**self.table_options(0)).has_roots)
        ):
            raise InputError(_NO_CELLS.format(self.table))
        return self


class Admission(TableTask[AdmissionSettings]):
    settings = AdmissionSettings
    metrics = METRICS
    trains = False

    def prepare_condition(
        self, settings: AdmissionSettings, base: Path, data: Path
    ) -> dict[str, str]:
        facts, copy = super().prepare_condition(settings, base, data), copy_of(settings, data)
        if settings.is_given and not (copy.is_dir() and load(copy).recipe.has_roots):
            raise InputError(_NO_CELLS.format(settings.table))
        return facts

    def train(self, run: Run[AdmissionSettings]) -> dict[str, float]:
        from primezeta.census.corpus import corpus_census

        book = load(str(run.codebook))
        assert book.roots is not None
        run.facts.update(table=book.recipe.key, table_sha256=book.digest)
        found = corpus_census(book.roots, read_documents(run.data, run.split), _CELLS).admission
        shares = {f"admission{item.k}": item.share for item in found}
        return shares | {f"excess{item.k}": item.share - item.shuffled for item in found}


TASK = Admission()
