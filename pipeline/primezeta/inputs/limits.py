"""The largest vocabulary that is read, and so the most rows that a table can have."""

from primezeta.errors import InputError

MAX_TOKENS = 2**22


def checked_rows(rows: int, source: object) -> int:
    if rows > MAX_TOKENS:
        raise InputError(
            f"{source} needs {rows:,} rows, over the limit of 2^22 = {MAX_TOKENS:,} tokens"
        )
    return rows
