"""Tell JSON Lines from plain text where a file's name does not, as in `shard_0.gz`."""

import json
import re
from io import StringIO
from typing import TextIO

from primezeta.inputs.corpus import batches, row_files

_START_OF_A_ROW = re.compile(r'\s*(\{\s*"|\[\s*[0-9])')


class Previewed:
    """A text whose start can be looked at before it is read. Pipes cannot be rewound."""

    def __init__(self, text: TextIO) -> None:
        self.start = text.read(batches.BLOCK_CHARACTERS)
        if _START_OF_A_ROW.match(self.start):
            self.start += text.readline(row_files.MAX_JSON_CHARACTERS + 1)
        self._start, self._rest = StringIO(self.start), text

    def read(self, size: int, /) -> str:
        start = self._start.read(size)
        return start + self._rest.read(size - len(start))

    def readline(self, size: int, /) -> str:
        line = self._start.readline(size)
        return line if line.endswith("\n") else line + self._rest.readline(size - len(line))

    def is_json_lines(self, text_field: str | None) -> bool:
        """Whether it starts with two rows, or with one that has a document's field."""
        if not _START_OF_A_ROW.match(self.start):
            return False
        rows = []
        for line in self.start.lstrip().split("\n", 64)[:64]:
            try:
                rows += [json.loads(line)] if line.strip() else []
            except (ValueError, RecursionError):
                break
        if rows and isinstance(rows[0], dict):
            return len(rows) > 1 or not rows[0].keys().isdisjoint({"text", "input_ids", text_field})
        return len(rows) > 1
