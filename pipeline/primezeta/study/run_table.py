"""Reading a CSV or Parquet file with a row for each run."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from primezeta._util.checksums import read_limited, refuse_placeholder
from primezeta.errors import DamagedFileError, InputError
from primezeta.study.design import MAX_RUNS, hint
from primezeta.study.task import is_finite

_TITLE_LINES = 100
_NO_VALUE = re.compile(r"|[-+]?(nan|inf|infinity)|#?n/?a|null|none|diverged", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SEED = re.compile(r"(-?\d{1,100})([.,]0{1,2})?")


def normal(name: str) -> str:
    """Names match whatever their letter case, and whichever of space, - and _ joins their words."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class RunTable:
    path: Path
    header: list[str]
    rows: list[list[str]]
    places: list[str]
    """Where each row is, such as "line 7"."""

    def has(self, name: str) -> bool:
        return normal(name) in map(normal, self.header)

    def column(self, name: str) -> list[str]:
        at = self._index(name)
        return [row[at] for row in self.rows]

    def with_column(self, name: str, cells: Sequence[str]) -> "RunTable":
        at, pairs = self._index(name), zip(self.rows, cells, strict=True)
        return replace(self, rows=[[*row[:at], cell, *row[at + 1 :]] for row, cell in pairs])

    def keeping(self, wanted: Sequence[bool]) -> "RunTable":
        rows, places = list(compress(self.rows, wanted)), list(compress(self.places, wanted))
        return replace(self, rows=rows, places=places)

    def seeds(self) -> list[int]:
        seeds = []
        for place, cell in zip(self.places, self.column("seed"), strict=True):
            if not (found := _SEED.fullmatch(cell)):
                raise InputError(f"{self.path}, {place}: seed {cell!r:.40} is not a whole number")
            if abs(seed := int(found[1])) >= 2**63:
                raise InputError(
                    f"{self.path}, {place}: seed {seed} needs over 63 bits: renumber it"
                )
            seeds.append(seed)
        return seeds

    def numbers(self, name: str) -> list[float | None]:
        """None for a cell that is empty or not finite."""
        cells = [cell.replace("−", "-") for cell in self.column(name)]
        # Only a cell that cannot be in thousands shows that the comma is a decimal mark.
        commas = [cell for cell in cells if "," in cell]
        is_decimal = not any("." in c for c in cells) and not all(map(_GROUPED.fullmatch, commas))
        values: list[float | None] = []
        for place, cell in zip(self.places, cells, strict=True):
            where = f"{self.path}, {place}: {name} {cell!r:.40}"
            if _NO_VALUE.fullmatch(cell):
                values.append(None)
            elif not _NUMBER.fullmatch(cell):
                raise InputError(f"{where} is not a plain number, such as 1234.5")
            elif "," in cell and not is_decimal:
                raise InputError(f"{where} is ambiguous: write a decimal point, and no commas")
            else:
                value = float(cell.replace(",", "."))
                values.append(value if is_finite(value) else None)
        return values

    def is_numeric(self, name: str) -> bool:
        try:
            return any(value is not None for value in self.numbers(name))
        except InputError:
            return False

    def _index(self, name: str) -> int:
        found = [at for at, other in enumerate(self.header) if normal(other) == normal(name)]
        if len(found) > 1:
            raise InputError(f"{self.path} has the column {name!r} {len(found)} times: keep one")
        if not found:
            advice = hint("column", name, self.header[:100])
            raise InputError(f"{self.path} has no column {name!r}: {advice}")
        return found[0]


def read_run_table(path: Path) -> RunTable:
    content = read_limited(path)
    refuse_placeholder(path, content)
    table = _parquet(path, content) if content.startswith(b"PAR1") else _csv(path, content)
    if not table.rows:
        raise InputError(f"{path} has a header and no runs")
    return table


def _check_count(path: Path, rows: int) -> None:
    if rows > MAX_RUNS:
        raise InputError(f"{path} is over the limit of {MAX_RUNS:,} runs a study")


def _parquet(path: Path, content: bytes) -> RunTable:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        _check_count(path, file.metadata.num_rows)
        table = file.read()
        columns = [column.to_pylist() for column in table.columns]
    except (pa.ArrowException, OSError) as error:
        raise DamagedFileError(f"{path} is truncated or damaged: {error}") from None
    # A float's text reads back as the same float.
    rows = [["" if v is None else str(v).strip() for v in r] for r in zip(*columns, strict=True)]
    places = [f"row {n + 1}" for n in range(len(rows))]
    filled = [any(cell not in ("", "nan") for cell in row) for row in rows]
    return RunTable(path, table.column_names, rows, places).keeping(filled)


def _csv(path: Path, content: bytes) -> RunTable:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text or Parquet: save it as CSV in UTF-8") from None
    lines = io.StringIO(text, newline=None)
    rows, places = [], []
    try:
        above, separator, header = _find_header(path, lines)
        width = max(at + 1 for at, name in enumerate(header) if name)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for row in ([cell.strip() for cell in cells] for cells in reader):
            if not any(row) or (row[0].startswith("#") and not any(row[1:])):
                continue
            place = f"line {above + reader.line_num}"
            # Files that were joined end to end repeat their header, and its byte order mark.
            names = [cell.lstrip("\ufeff").strip('"') for cell in row]
            if _is_header(names):
                if list(map(normal, names)) != list(map(normal, header)):
                    raise InputError(
                        f"{path}, {place} is a second header that differs from the first: give "
                        "all the runs the same columns, in the same order"
                    )
                continue
            if len(row) < width or any(row[width:]):
                raise InputError(f"{path}, {place} has {len(row)} cells, and the header {width}")
            rows.append(row)
            places.append(place)
            _check_count(path, len(rows))
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}") from None
    return RunTable(path, header, rows, places)


def _is_header(cells: Sequence[str]) -> bool:
    return {"arm", "seed"} <= set(map(normal, cells))


def _find_header(path: Path, lines: io.StringIO) -> tuple[int, str, list[str]]:
    """Read past any title. Returns the header's line number, its separator and its names."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), start=1):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if _is_header(cells):
                return number, separator, [cell.strip() for cell in cells]
    raise InputError(f"{path} has no header with the columns `arm` and `seed`, between commas")
