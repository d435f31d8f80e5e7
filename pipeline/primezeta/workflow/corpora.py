"""A corpus in the workflow: its files in groups, each counted by one job."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from primezeta._util.file_checks import sha256_file
from primezeta.inputs.corpus.files import companions, list_files
from primezeta.inputs.corpus.reader import check_text_field
from primezeta.inputs.tokenizer.model_files import tokenizer_files
from primezeta.inputs.tokenizer.token_map import TokenMap
from primezeta.workflow.settings import CodebookSettings

_MOST_PART_BYTES = 2**26
_PARTS_OF_A_SMALL_CORPUS = 4


@dataclass(frozen=True)
class Part:
    files: tuple[Path, ...]
    size: int


@dataclass(frozen=True)
class PlannedCorpus:
    name: str
    """Follows from where the corpus is and how it is read, not from what it holds."""
    parts: dict[str, Part]
    """A part's name changes with any of its files. One whose name stays is not counted again."""
    vocabulary: int
    text_field: str | None
    tokenizer: tuple[str, str | None] | None
    """Its source and revision."""

    def most_pairs(self, part: str | None = None) -> int:
        """A generous guess at the distinct pairs in one part, or in all."""
        size = sum(self.parts[name].size for name in ([part] if part else self.parts))
        return min(self.vocabulary**2, size // 2)


def plan_corpus(entry: CodebookSettings, vocabulary: int, tokens: TokenMap | None) -> PlannedCorpus:
    files, field = list_files(entry.corpus), entry.text_field
    check_text_field(files, field)
    tokenizer = (tokens.source, tokens.commit) if tokens else None
    encoding = sorted(map(sha256_file, tokenizer_files(*tokenizer))) if tokenizer else None
    name = short_hash([sorted(entry.corpus), vocabulary, encoding, field])
    return PlannedCorpus(name, dict(_parts(files, entry.shards)), vocabulary, field, tokenizer)


def _parts(files: Sequence[Path], shards: int | None) -> Iterator[tuple[str, Part]]:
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
            yield short_hash(marks), Part(tuple(group), size)
            group, size = [], 0


def short_hash(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
