"""Ordinates of the zeta zeros as 9-decimal text: pinned, certified, or from the user's file."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal
from functools import cache
from pathlib import Path

from primezeta.errors import DamagedFileError, InputError
from primezeta.tables.limits import MAX_ORDINATE, MAX_ZERO_NUMBER

PINNED_FILE = Path(__file__).with_name("data") / "ordinates.txt"
MAX_FILE_BYTES = 2**28

_NUMBER = r"(\d{1,20}(?:\.\d*)?(?:[eE][+-]?\d{1,2})?)"
_ROW = re.compile(rf"(?:{_NUMBER}[\s,;:|]+)?{_NUMBER}")
_DECIMAL_COMMA = re.compile(r"(?:\d+[\s;]+)?\d+,\d+")
_EMPTY_CELL = re.compile(r"\d+(\.0*)? *[,;|\t][\s,;|]*|\d+\.\s*")
_MISSING = re.compile(
    r"(\d+[\s,;:|]+)?(-?nan|-?inf|n/?a|null|none|#(n/a|name\?|(value|ref|num|div/0)!))[\s,;|]*",
    re.IGNORECASE,
)
# A decimal, perhaps mistyped, or a whole number in the place of a value.
_LIKE_AN_ORDINATE = re.compile(r"\d[.,]\w?\d|[a-z]\.\d|(=|[:,;|\t] ?|\d )(?<!\d:)\s*\d+$")


@cache
def pinned_ordinates() -> tuple[str, ...]:
    """The first 512 ordinates, checked against the pin that ships beside them."""
    content = PINNED_FILE.read_bytes()
    pin = PINNED_FILE.with_name("SHA256SUMS").read_text().split()[0]
    if hashlib.sha256(content).hexdigest() != pin:
        raise DamagedFileError(f"{PINNED_FILE} does not match its digest: reinstall primezeta")
    return tuple(content.decode().split())


def zeta_ordinates(numbers: Sequence[int]) -> dict[int, str]:
    """The ordinates of these zeros (counted from 1), by number."""
    if numbers and not 1 <= min(numbers) <= max(numbers) <= MAX_ZERO_NUMBER:
        raise InputError("zero numbers must be from 1 to the limit of 10^8")
    pinned = pinned_ordinates()
    known = {number: pinned[number - 1] for number in numbers if number <= len(pinned)}
    if further := [number for number in numbers if number not in known]:
        from primezeta.tables.sources.zeta.certified import certified_ordinates

        known |= certified_ordinates(further)
    return {number: known[number] for number in numbers}


def format_ordinates(ordinates: Mapping[int, str]) -> str:
    """One `<number> <ordinate>` a line, which `read_ordinates` reads back."""
    return "".join(f"{number} {ordinate}\n" for number, ordinate in ordinates.items())


def ordinates_fingerprint(ordinates: Mapping[int, str]) -> str:
    """The same for every spelling of a file that holds these ordinates."""
    return hashlib.sha256(format_ordinates(ordinates).encode()).hexdigest()


def read_ordinates(path: str | Path) -> dict[int, str]:
    """Read one ordinate a line, each with or without its zero's number before it."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 256 MiB for a file of ordinates")
        with Path(path).open(encoding="utf-8-sig") as lines:
            return parse_ordinates(lines, str(path))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: unpack it or save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read the ordinates in {path}: {error.strerror}") from None


def parse_ordinates(lines: Iterable[str], source: str) -> dict[int, str]:
    """The rows of a file of ordinates. Titles above them, comments and empty rows are skipped."""
    ordinates: dict[int, str] = {}
    last_number, last_value, numbered = 0, Decimal(0), None
    doubtful_title, only_counts = None, True
    for line_number, line in enumerate(lines, start=1):
        line = line.replace('"', "").lstrip()
        cells = line.partition("#")[0]
        text = cells.strip().strip(",;| \t")
        if _MISSING.fullmatch(line):
            raise InputError(f"{source}, line {line_number}: {line.strip()!r} is not an ordinate")
        if text.startswith("version https://git-lfs"):
            raise InputError(f"{source} is a Git LFS pointer, not the file: run `git lfs pull`")
        row = _ROW.fullmatch(text)
        if not text or (not ordinates and row is None and _is_title(text)):
            if _LIKE_AN_ORDINATE.search(text[:1000]):
                doubtful_title = doubtful_title or f"line {line_number}: {text[:40]!r}"
            continue
        try:
            if _EMPTY_CELL.fullmatch(cells):
                raise ValueError("looks like a zero's number whose ordinate is missing")
            if _DECIMAL_COMMA.fullmatch(text):
                raise ValueError("seems to have a decimal comma: write the ordinate with a point")
            if row is None or (row[1] and not float(row[1]).is_integer()):
                raise ValueError("is not an ordinate, nor a zero's number and an ordinate")
            if numbered not in (None, row[1] is not None):
                raise ValueError("differs from the rows above: number all of them, or none")
            numbered = row[1] is not None
            number, value = int(Decimal(row[1] or last_number + 1)), Decimal(row[2])
            if number < 1:
                raise ValueError("has number 0, but zeros count from 1")
            if not 0 < value <= MAX_ORDINATE:
                raise ValueError(f"is not above 0 and within the limit of {MAX_ORDINATE:,}")
            if number <= last_number or value <= last_value:
                raise ValueError("does not follow the row above: numbers and ordinates must rise")
        except ValueError as problem:
            raise InputError(f"{source}, line {line_number}: {text[:40]!r} {problem}") from None
        ordinates[number] = f"{value.quantize(Decimal('1e-9'), ROUND_HALF_UP):f}"
        last_number, last_value = number, value
        only_counts = only_counts and text == str(number)
    if doubtful_title and not _starts_at_zero_one(ordinates, numbered):
        raise InputError(
            f"{source}, {doubtful_title} could be a title or an ordinate: write the number alone, "
            "or begin the line with #"
        )
    if not ordinates:
        raise InputError(f"{source} holds no ordinates")
    if only_counts:
        raise InputError(
            f"{source} only counts from 1, as if its column of ordinates were missing: if these "
            "are the ordinates, write them as 1.0, 2.0 and so on"
        )
    return ordinates


def _starts_at_zero_one(ordinates: Mapping[int, str], numbered: bool | None) -> bool:
    """Whether the rows themselves show that no ordinate came before them."""
    return 1 in ordinates and (numbered or ordinates[1].startswith("14.1"))


def _is_title(text: str) -> bool:
    # A mistyped first ordinate must not pass for a title: every later zero would be renumbered.
    return not re.search(r"\d[.,]\d{4}|^\d+[.,]\d", text) and any(c.isalpha() for c in text)
