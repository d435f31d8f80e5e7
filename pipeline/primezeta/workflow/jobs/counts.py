"""Count a corpus's adjacent pairs: a job for each group of files, and one that adds them up."""

import json
from pathlib import Path

from primezeta._util.atomic import atomic_path
from primezeta._util.terminal import announce, progress
from primezeta.errors import InputError
from primezeta.inputs.corpus.reader import has_fields
from primezeta.text import counting
from primezeta.text.encoder import open_encoder
from primezeta.workflow.checksum_files import covered_file


def count(plan: Path, corpus: str, part: str, out: Path, threads: int) -> None:
    """`plan` is the saved plan: a part may have more files than fit on a command line."""
    planned = json.loads(plan.read_bytes())["corpora"][corpus]
    encoder = open_encoder(*planned["tokenizer"]) if planned["tokenizer"] else None
    files = list(map(Path, planned["parts"][part]["files"]))
    vocabulary, text_field = planned["vocabulary"], planned["text_field"]
    # Only another part of the corpus may have the field.
    text_field = text_field if text_field and has_fields(files) else None
    counted = counting.count_corpus(files, vocabulary, encoder, text_field, threads)
    with atomic_path(out) as partial:
        counting.write_counts(partial, counted)


def merge(parts: list[Path], out: Path) -> None:
    counted = counting.merge(map(counting.read_counts, progress(parts, "Merging the counts")))
    if not len(counted.pairs.count):
        raise InputError("the corpus is empty: no document has two tokens or more")
    with atomic_path(out) as partial:
        counting.write_counts(partial, counted)
    for file in parts[0].parent.iterdir():
        if covered_file(file) not in parts:
            file.unlink()
    announce(
        f"Counted {counted.tokens:,} tokens in {counted.documents:,} document(s) "
        f"({counted.tokens - counted.encoded:,} tokens came as ids, and {counted.skipped:,} empty "
        f"documents were skipped): {len(counted.pairs.count):,} distinct "
        f"pairs, with counts_sha256 {counted.pairs.sha256}"
    )
