"""A corpus in the workflow: its files in groups, each counted by one job."""

import glob
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from primezeta._util.checksums import sha256_file
from primezeta.inputs.corpus.files import companions, list_files
from primezeta.inputs.corpus.reader import check_text_field
from primezeta.inputs.tokenizer.token_map import TokenMap, tokenizer_files
from primezeta.workflow import origins

DESCRIPTION = "corpus.json"
"""The file in a corpus's folder that tells its jobs what to read."""

_MOST_PART_BYTES = 2**26
_PARTS_OF_A_SMALL_CORPUS = 4


@dataclass(frozen=True)
class Part:
    name: str
    """Changes with any of its files. A part whose name stays is not counted again."""
    files: tuple[Path, ...]
    size: int


@dataclass(frozen=True)
class PlannedCorpus:
    name: str
    """Follows from where the corpus is and how it is read, not from what it holds."""
    parts: tuple[Part, ...]
    vocabulary: int
    text_field: str | None
    tokenizer: tuple[str, str | None] | None
    """Its source and revision."""

    @property
    def folder(self) -> Path:
        return Path("counts", self.name)

    @property
    def counts(self) -> Path:
        return self.folder / "counts.parquet"

    @property
    def part_files(self) -> list[Path]:
        return [self.folder / "parts" / f"{part.name}.parquet" for part in self.parts]

    @property
    def origin(self) -> str:
        return origins.of_counts(_name([part.name for part in self.parts]))

    def part(self, name: str) -> Part:
        return next(part for part in self.parts if part.name == name)

    def most_pairs(self, parts: Sequence[Part] = ()) -> int:
        """A generous guess at the distinct pairs in these parts, or in all."""
        return min(self.vocabulary**2, sum(part.size for part in parts or self.parts) // 2)


def absolute_entry(entry: str) -> str:
    """A file, folder or glob, as seen from any folder."""
    here = str(Path.cwd())
    return str(Path(here if os.path.lexists(entry) else glob.escape(here), entry))


def plan_corpus(
    entries: Sequence[str],
    vocabulary: int,
    tokens: TokenMap | None,
    text_field: str | None,
    shards: int | None,
) -> PlannedCorpus:
    files = [file.absolute() for file in list_files(entries)]
    check_text_field(files, text_field)
    tokenizer = (tokens.source, tokens.commit) if tokens else None
    encoding = sorted(map(sha256_file, tokenizer_files(*tokenizer))) if tokenizer else None
    name = _name([sorted(map(absolute_entry, entries)), vocabulary, encoding, text_field])
    return PlannedCorpus(name, tuple(_parts(files, shards)), vocabulary, text_field, tokenizer)


def _parts(files: Sequence[Path], shards: int | None) -> Iterator[Part]:
    total = sum(file.stat().st_size for file in files)
    # A power of two, so that a small change in the total seldom regroups the files.
    share = 2 ** (total // _PARTS_OF_A_SMALL_CORPUS).bit_length() // 2
    enough = total / shards if shards else min(_MOST_PART_BYTES, share)
    group, size = [], 0
    for number, file in enumerate(files, start=1):
        group.append(file)
        size += file.stat().st_size
        if size >= enough > 0 or number == len(files):
            # Hashing a large corpus for every command would take as long as counting it.
            read = [(path, path.stat()) for file in group for path in (file, *companions(file))]
            marks = [(str(path), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in read]
            yield Part(_name(marks), tuple(group), size)
            group, size = [], 0


def _name(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
