"""How often a table's cells admit the next token. Nothing is trained."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from primezeta.errors import InputError
from primezeta.study.task import Metric, Run
from primezeta.study.tasks.language.settings import GAUSSIAN, TableSettings
from primezeta.study.tasks.language.table_task import TableTask

_CELLS = (8, 16)
METRICS = {
    f"{name}{k}": Metric(f"{label} at {k}", lower_is_better=False, decimals=4)
    for k in _CELLS
    for name, label in (("admission", "admission"), ("excess", "admission over shuffled text"))
}


class AdmissionSettings(TableSettings):
    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        if self.table == GAUSSIAN:
            raise InputError("Gaussian rows have no cells: set `table` to an arm or a codebook")
        return self


class Admission(TableTask[AdmissionSettings]):
    settings = AdmissionSettings
    metrics = METRICS
    trains = False

    def prepare_condition(
        self, settings: AdmissionSettings, base: Path, data: Path
    ) -> dict[str, str]:
        facts = super().prepare_condition(settings, base, data)
        if settings.is_given and self.table_from_data(settings, 0, data) is None:
            raise InputError(f"{settings.table} is not a codebook's folder or archive")
        return facts

    def train(self, run: Run[AdmissionSettings]) -> dict[str, float]:
        from primezeta.census.corpus import corpus_census
        from primezeta.loading import load
        from primezeta.study.tasks.language.corpus import read_documents

        assert run.codebook
        book = load(run.codebook)
        run.facts.update(table=book.recipe.key, table_sha256=book.digest)
        found = corpus_census(book.roots, read_documents(run.data, run.split), _CELLS).admission
        shares = {f"admission{item.k}": item.share for item in found}
        return shares | {f"excess{item.k}": item.share - item.shuffled for item in found}


TASK = Admission()
