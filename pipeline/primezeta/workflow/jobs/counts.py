"""Count a corpus's adjacent pairs: a job for each group of files, and one that adds them up."""

from pathlib import Path

from pydantic import TypeAdapter

from primezeta._util.terminal import announce, progress_if_long
from primezeta.errors import InputError
from primezeta.text import counting
from primezeta.text.encoder import open_encoder
from primezeta.workflow import origins
from primezeta.workflow.checksum_files import check_output, recorded_path
from primezeta.workflow.corpora import DESCRIPTION, PlannedCorpus


def count(out: Path, threads: int) -> None:
    corpus = _described_in(out.parents[1])
    encoder = open_encoder(*corpus.tokenizer) if corpus.tokenizer else None
    files = corpus.part(out.stem).files
    counted = counting.count_files(files, corpus.vocabulary, encoder, corpus.text_field, threads)
    with recorded_path(out, origins.of_counts(out.stem)) as partial:
        counting.write_counts(partial, counted)


def merge(out: Path) -> None:
    corpus = _described_in(out.parent)

    def read(path: Path) -> counting.Counted:
        check_output(path, origins.of_counts(path.stem))
        return counting.read_counts(path)

    parts = [out.parent / file.relative_to(corpus.folder) for file in corpus.part_files]
    counted = counting.merge(map(read, progress_if_long(parts, "Merging the counts")))
    if not len(counted.pairs.count):
        raise InputError("the corpus is empty: no document has two tokens or more")
    with recorded_path(out, corpus.origin) as partial:
        counting.write_counts(partial, counted)
    announce(
        f"Counted {counted.tokens:,} tokens in {counted.documents:,} document(s) "
        f"({counted.skipped:,} empty or null ones skipped): {len(counted.pairs.count):,} distinct "
        f"pairs, with counts_sha256 {counted.pairs.sha256}"
    )


def _described_in(folder: Path) -> PlannedCorpus:
    return TypeAdapter(PlannedCorpus).validate_json((folder / DESCRIPTION).read_bytes())
