"""Zeta zeros beyond the pinned ones: certified by FLINT once, then cached on disk."""

import os
import sqlite3
import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from primezeta._util.terminal import announce, progress

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_NANO = 10**9
# Fewer zeros than this are over before a bar could be read.
_QUIET_COUNT = 16


def cache_file() -> Path:
    folder = os.environ.get("PRIMEZETA_CACHE") or platformdirs.user_cache_dir("primezeta")
    return Path(folder) / "zeros.sqlite"


def certified_ordinates(numbers: Sequence[int]) -> dict[int, str]:
    """These ordinates to 9 decimals. Each is cached as it is found, so a stopped run resumes."""
    path = cache_file()
    for _ in range(2):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # The arms of one build want the same zeros: one computes them, the others wait.
            return _through_cache(path, FileLock(path.with_suffix(".lock")), numbers)
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", 0) & 255 not in _DAMAGE:
                break
            with suppress(OSError):
                path.unlink()
    announce(f"warning: zeros cannot be cached in {path.parent}: set PRIMEZETA_CACHE to a folder")
    return _through_cache(":memory:", nullcontext(), numbers)


def _through_cache(
    path: Path | str, lock: AbstractContextManager[object], numbers: Sequence[int]
) -> dict[int, str]:
    with closing(sqlite3.connect(path, timeout=120, isolation_level=None)) as cache:
        cache.execute("PRAGMA synchronous = OFF")
        cache.execute("CREATE TABLE IF NOT EXISTS zeros (number INTEGER PRIMARY KEY, text, crc)")
        known = {n: text for n in numbers if (text := _cached(cache, n))}
        if missing := [n for n in numbers if n not in known]:
            with lock:
                known |= _certify_into(cache, missing)
    return known


def _certify_into(cache: sqlite3.Connection, numbers: list[int]) -> dict[int, str]:
    known = {n: text for n in numbers if (text := _cached(cache, n))}
    missing = [n for n in numbers if n not in known]
    shown = len(missing) >= _QUIET_COUNT
    for n in progress(missing, "Certifying zeta zeros") if shown else missing:
        known[n] = certify(n)
        cache.execute("REPLACE INTO zeros VALUES (?, ?, ?)", (n, known[n], _crc(n, known[n])))
    return known


def _cached(cache: sqlite3.Connection, number: int) -> str | None:
    row = cache.execute("SELECT text, crc FROM zeros WHERE number = ?", (number,)).fetchone()
    # SQLite would hand back a flipped bit; such a row is computed again.
    return str(row[0]) if row and row[1] == _crc(number, row[0]) else None


def _crc(number: int, text: str) -> int:
    return zlib.crc32(f"{number} {text}".encode())


def certify(number: int, precision: int = 80) -> str:
    """One ordinate, from an enclosure so narrow that all of it rounds to the same 9 decimals."""
    import flint

    with flint.ctx.workprec(precision):
        rounded = (flint.acb.zeta_zero(number).imag * _NANO + 0.5).floor().unique_fmpz()
    if rounded is None:
        return certify(number, 2 * precision)
    whole, decimals = divmod(int(rounded), _NANO)
    return f"{whole}.{decimals:09d}"
