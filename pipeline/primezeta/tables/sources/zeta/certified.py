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
        if len(known := _cached(cache, numbers)) == len(numbers):
            return known
        with lock:
            known = _cached(cache, numbers)
            for n in progress([n for n in numbers if n not in known], "Certifying zeta zeros"):
                known[n] = text = certify(n)
                cache.execute("REPLACE INTO zeros VALUES (?, ?, ?)", (n, text, _crc(n, text)))
    return known


def _cached(cache: sqlite3.Connection, numbers: Sequence[int]) -> dict[int, str]:
    rows = (cache.execute("SELECT * FROM zeros WHERE number = ?", (n,)).fetchone() for n in numbers)
    # SQLite would hand back a flipped bit; such a row is computed again.
    return {n: text for n, text, crc in filter(None, rows) if crc == _crc(n, text)}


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
