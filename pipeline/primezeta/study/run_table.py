"""Reading a CSV or Parquet file with a row for each run."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from primezeta._util.file_checks import read_limited, refuse_placeholder
from primezeta.errors import DamagedFileError, InputError
from primezeta.study.design import MAX_RUNS, hint
from primezeta.study.task import is_finite

_TITLE_LINES = 100
_NO_VALUE = re.compile(r"|[-+]?(nan|inf|infinity)|#?n/?a|null|none|diverged", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SEED = re.compile(r"(-?\d{1,100})([.,]0{1,2})?")
# What trackers put before a column's name. Not any prefix will do: `train/loss` is not `loss`.
_SECTION = re.compile(r"^(h?params|parameters|config|metrics|summary|tags|sys|run|job|trial)[./:_]")


def normal(name: str) -> str:
    """Names match whatever their letter case, and whichever of space, - and _ joins their words."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def bare(column: str) -> str:
    """The name without its tracker's section: `seed` for MLflow's `params.seed`."""
    return _SECTION.sub("", normal(column))


@dataclass(frozen=True)
class RunTable:
    path: Path
    header: list[str]
    rows: dict[str, list[str]]
    """The cells of each row, by its place, such as "line 7"."""

    def has(self, name: str) -> bool:
        return normal(name) in map(bare, self.header)

    def column(self, name: str) -> dict[str, str]:
        exact = [at for at, other in enumerate(self.header) if normal(other) == normal(name)]
        found = exact or [at for at, other in enumerate(self.header) if bare(other) == normal(name)]
        if len(found) > 1:
            names = ", ".join(repr(self.header[at]) for at in found)
            raise InputError(f"{self.path} has the column {name!r} {len(found)} times ({names})")
        if not found:
            advice = hint("column", name, self.header[:100])
            raise InputError(f"{self.path} has no column {name!r}: {advice}")
        return {place: row[found[0]] for place, row in self.rows.items()}

    def only(self, places: Iterable[str]) -> "RunTable":
        return replace(self, rows={place: self.rows[place] for place in places})

    def seeds(self) -> dict[str, int]:
        seeds = {}
        for place, cell in self.column("seed").items():
            if not (found := _SEED.fullmatch(cell)) or abs(int(found[1])) >= 2**63:
                problem = "needs over 63 bits: renumber it" if found else "is not a whole number"
                raise InputError(f"{self.path}, {place}: seed {cell!r:.40} {problem}")
            seeds[place] = int(found[1])
        return seeds

    def numbers(self, name: str) -> dict[str, float | None]:
        """None for a cell that is empty or not finite."""
        cells = {place: cell.replace("−", "-") for place, cell in self.column(name).items()}
        # Only a cell that cannot be in thousands shows that the comma is a decimal mark.
        commas = [cell for cell in cells.values() if "," in cell]
        is_decimal = "." not in "".join(cells.values()) and not all(map(_GROUPED.fullmatch, commas))
        values: dict[str, float | None] = dict.fromkeys(cells)
        for place, cell in cells.items():
            if _NO_VALUE.fullmatch(cell):
                continue
            where = f"{self.path}, {place}: {name} {cell!r:.40}"
            if not _NUMBER.fullmatch(cell):
                raise InputError(f"{where} is not a plain number, such as 1234.5")
            if "," in cell and not is_decimal:
                raise InputError(f"{where} is ambiguous: write a decimal point, and no commas")
            if is_finite(value := float(cell.replace(",", "."))):
                values[place] = value
        return values


def read_run_table(path: Path) -> RunTable:
    content = read_limited(path)
    refuse_placeholder(path, content)
    try:
        header, rows = (_parquet if content.startswith(b"PAR1") else _csv)(path, content)
    except (pa.ArrowException, OSError) as error:
        raise DamagedFileError(f"{path} is truncated or damaged: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text or Parquet: save it as CSV in UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV: {error}") from None
    if not 0 < len(rows) <= MAX_RUNS:
        problem = f"is over the limit of {MAX_RUNS:,} runs" if rows else "has a header and no runs"
        raise InputError(f"{path} {problem}")
    return RunTable(path, header, rows)


def _parquet(path: Path, content: bytes) -> tuple[list[str], dict[str, list[str]]]:
    file = pq.ParquetFile(pa.BufferReader(content))
    if file.metadata.num_rows > MAX_RUNS:
        raise InputError(f"{path} is over the limit of {MAX_RUNS:,} runs")
    table = file.read()
    # A float's text reads back as the same float.
    columns = [["" if v is None else str(v).strip() for v in c.to_pylist()] for c in table.columns]
    rows = enumerate(zip(*columns, strict=True), start=1)
    return table.column_names, {f"row {n}": list(row) for n, row in rows if set(row) - {"", "nan"}}


def _csv(path: Path, content: bytes) -> tuple[list[str], dict[str, list[str]]]:
    lines = io.StringIO(content.decode("utf-8-sig"), newline=None)
    separator = _separator(path, list(islice(lines, _TITLE_LINES)))
    lines.seek(0)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header = [name.strip() for name in next(filter(_is_header, reader), ["arm", "seed"])]
    width, rows = max(at + 1 for at, name in enumerate(header) if name), dict[str, list[str]]()
    for cells in reader:
        # Files that were joined end to end repeat their header, and its byte order mark.
        row = [cell.lstrip("\ufeff").strip('" \t') for cell in cells]
        place = f"line {reader.line_num}"
        if _is_header(row):
            if list(map(normal, row)) != list(map(normal, header)):
                raise InputError(
                    f"{path}, {place} is a second header that differs from the first: give all "
                    "the runs the same columns, in the same order"
                )
        elif any(row[1:]) or (any(row) and not row[0].startswith("#")):
            if len(row) < width or any(row[width:]):
                raise InputError(f"{path}, {place} has {len(row)} cells, and the header {width}")
            rows[place] = row
        if len(rows) > MAX_RUNS:
            break
    return header, rows


def _is_header(cells: Iterable[str]) -> bool:
    return {"arm", "seed"} <= set(map(bare, cells))


def _separator(path: Path, lines: list[str]) -> str:
    """The one that makes a header of some line. A title may stand above that."""
    widest: list[str] = []
    for line, separator in product(lines, ",;\t|"):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if _is_header(cells):
            return separator
        widest = max(widest, cells, key=len)
    raise InputError(f"{path} needs the columns `arm` and `seed`, and has {widest!r:.1000}")
