"""The one reader of corpora. It streams, so its memory does not grow with the corpus."""

import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from primezeta._util.checksums import refuse_placeholder
from primezeta._util.terminal import progress
from primezeta.errors import CodebookWarning, InputError
from primezeta.inputs.corpus import batches
from primezeta.inputs.corpus.batches import Batch, Block, Ids, Part, check_ids, text_blocks
from primezeta.inputs.corpus.encoding import encode_parts
from primezeta.inputs.corpus.files import companions, list_files
from primezeta.inputs.corpus.id_files import lists_ids, read_bin, read_listed_ids, read_npy
from primezeta.inputs.corpus.row_files import Reading, Text, read_json, read_parquet, read_rows
from primezeta.inputs.corpus.sniffing import Previewed
from primezeta.text.encoder import Encoder

__all__ = [
    "Corpus",
    "Reading",
    "check_text_field",
    "companions",
    "documents_in",
    "is_plain_text",
    "list_files",
    "read_corpus",
    "read_files",
    "read_parts",
]

Corpus: TypeAlias = str | os.PathLike[str] | Iterable[Any]
"""A file, folder or glob; several of those; or any iterable of sequences of ids."""

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_ID_ARRAYS = (".bin", ".npy")
_JSON = (".json", ".jsonl", ".ndjson", ".jsonlines")
_FORMS = (
    "a corpus is UTF-8 text, .jsonl or .json (each also as .gz or .zst), .parquet, .npy or .bin"
)
_LIKE_A_PATH = re.compile(r"\S*[./][\w*]\S*")
_MEBIBYTE = 1 << 20
# Progress is shown past this many bytes of text, or 64 times as many of ids: a second or two.
_QUIET_BYTES = 4 * _MEBIBYTE


def read_corpus(
    corpus: Corpus,
    vocabulary: int,
    encoder: Encoder | None = None,
    text_field: str | None = None,
    threads: int | None = None,
) -> Iterator[Batch]:
    """The ids of a corpus in any of its forms, each checked against `vocabulary`."""
    if isinstance(corpus, str | os.PathLike):
        corpus = [corpus]
    reading = Reading(vocabulary, encoder is not None, text_field)
    if by_column := isinstance(corpus, Mapping):
        # A tokenizer's output, or a slice of a data set.
        column = corpus[reading.field_among(corpus, f"the corpus, a {type(corpus).__name__},")]
        corpus = [column] if isinstance(column, str) else column
    if isinstance(corpus, bytes) or not isinstance(corpus, Iterable):
        raise InputError(
            f"a corpus is a path, paths or sequences of token ids, not {type(corpus).__name__}"
        )
    rest = iter(corpus)
    first = list(islice(rest, 1))
    items = chain(first, rest)
    if first and not by_column:
        if isinstance(first[0], str | os.PathLike):
            return read_files(_named_files(items), vocabulary, encoder, text_field, threads)
        if text_field is not None and not isinstance(first[0], Mapping | None):
            raise InputError(f"text_field is {text_field!r}, but the documents have no fields")
    if first and (isinstance(first[0], int) or getattr(first[0], "ndim", None) == 0):
        items = chain([corpus if hasattr(corpus, "__len__") else items])
    parts = read_rows(enumerate(items, start=1), "document", reading)
    return encode_parts((("the corpus", part) for part in parts), vocabulary, encoder, threads)


def _named_files(entries: Iterable[Any]) -> list[Path]:
    last = None
    try:
        return list_files(last := entry for entry in entries)
    except InputError as error:
        if not isinstance(last, str) or os.path.lexists(last) or _LIKE_A_PATH.fullmatch(last):
            raise
        raise InputError(
            f"{error}. In Python a string is a path: give text as "
            '[{"text": "a document"}, ...], with a tokenizer'
        ) from None


def read_files(
    files: Sequence[Path],
    vocabulary: int,
    encoder: Encoder | None = None,
    text_field: str | None = None,
    threads: int | None = None,
) -> Iterator[Batch]:
    """The ids in files that `list_files` gave. Without an encoder, plain text must list ids."""
    check_text_field(files, text_field)
    parts = read_parts(files, Reading(vocabulary, encoder is not None, text_field))
    return encode_parts(parts, vocabulary, encoder, threads)


def read_parts(files: Sequence[Path], reading: Reading) -> Iterator[tuple[Path, Part]]:
    """What the files hold, with text not yet encoded."""
    sizes = [file.stat().st_size if file.exists() else 0 for file in files]
    work = sum(
        size // 64 if file.suffix.lower() in _ID_ARRAYS else size
        for file, size in zip(files, sizes, strict=True)
    )
    done = 0
    warned: set[str] = set()

    def parts() -> Iterator[tuple[Path, Part]]:
        nonlocal done
        for file, size, before in zip(files, sizes, accumulate([0, *sizes]), strict=False):
            with _opened(file) as stream:
                for part in _parts_of(file, stream, reading, warned):
                    if isinstance(part, Batch):
                        check_ids(part.ids, reading.vocabulary, file)
                    # A pipe has no size, and no position either.
                    done = before + (size and stream.tell())
                    yield file, part

    unread = parts()
    if work > _QUIET_BYTES:
        for step in progress(range(sum(sizes) // _MEBIBYTE), "Reading the corpus, MiB"):
            while done < (step + 1) * _MEBIBYTE and (item := next(unread, None)):
                yield item
    yield from unread


def documents_in(parts: Iterable[Part]) -> Iterator[str | Ids]:
    """Whole documents, empty ones included, for a caller that can hold them."""
    texts: list[str] = []
    ids: list[Ids] = []
    for part in parts:
        if isinstance(part, Batch):
            *ended, rest = np.split(part.ids, part.ends)
            for piece in ended:
                yield np.concatenate([*ids, piece], dtype=np.int32, casting="unsafe")
                ids = []
            ids.append(rest)
        elif isinstance(part, Block):
            texts.append(part.text)
            if part.last:
                yield "".join(texts)
                texts = []
        else:
            yield from part


def is_plain_text(file: Path) -> bool:
    return _format(file)[0] not in _ID_ARRAYS and not _has_rows(file, None)


def check_text_field(files: Sequence[Path], text_field: str | None) -> None:
    """Refuse a field that would be ignored in every file of a whole corpus."""
    if text_field is None or not files:
        return
    # A pipe cannot be looked into without using it up.
    if not any(not file.is_file() or _has_rows(file, text_field) for file in files):
        others = ", nor has any other file of the corpus" if files[1:] else ""
        raise InputError(
            f"--text-field (text_field in a file) names {text_field!r}, but {files[0]} has no "
            f"fields{others}: leave it out, or save the rows as JSON Lines or Parquet"
        )


def _has_rows(file: Path, text_field: str | None) -> bool:
    suffix, compression = _format(file)
    if suffix in (*_JSON, ".parquet"):
        return True
    if suffix in _ID_ARRAYS or not file.is_file():
        return False
    with _opened(file) as stream, _decoded(file, stream, compression) as text:
        return text.is_json_lines(text_field)


@contextmanager
def _opened(file: Path) -> Iterator[BinaryIO]:
    try:
        with file.open("rb") as stream:
            if head := stream.peek():
                refuse_placeholder(file, head)
            yield stream
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror or error}") from None


def _format(file: Path) -> tuple[str, str | None]:
    """The ending that tells a file's format, and its compression."""
    compression = _COMPRESSIONS.get(file.suffix.lower())
    return (file.with_suffix("") if compression else file).suffix.lower(), compression


def _parts_of(file: Path, stream: BinaryIO, reading: Reading, warned: set[str]) -> Iterator[Part]:
    suffix, compression = _format(file)
    if compression and suffix in (*_ID_ARRAYS, ".parquet", ".tar"):
        raise InputError(f"{file} must be unpacked first: {_FORMS}")
    if suffix == ".npy":
        return read_npy(file, stream)
    if suffix == ".bin":
        return read_bin(file, stream, reading.vocabulary)
    if suffix == ".parquet":
        return read_parquet(file, stream, reading)
    return _text_parts(file, stream, reading, warned)


def _text_parts(file: Path, stream: BinaryIO, reading: Reading, warned: set[str]) -> Iterator[Part]:
    suffix, compression = _format(file)
    with _decoded(file, stream, compression) as text:
        if suffix in _JSON or text.is_json_lines(reading.text_field):
            yield from read_json(file, text, reading, lines=suffix != ".json")
        elif reading.takes_text:
            # Once for a corpus, which may have thousands of such files.
            if (doubt := _why_no_prose(text.start, suffix)) and doubt not in warned:
                warned.add(doubt)
                warnings.warn(f"{file} {doubt}", CodebookWarning, stacklevel=2)
            yield from text_blocks(_stretches(file, text))
        else:
            yield from read_listed_ids(file, _stretches(file, text))


def _why_no_prose(start: str, suffix: str) -> str | None:
    if lists_ids(start):
        return (
            "looks like a list of token ids, but with a tokenizer its digits are encoded as text. "
            "To have them read as ids, save them as .npy or .jsonl, or give no tokenizer"
        )
    if suffix in (".csv", ".tsv"):
        return (
            "is encoded as one text, with its header and all its columns. For a document a row, "
            "save it as JSON Lines or Parquet"
        )
    return None


@contextmanager
def _decoded(file: Path, stream: BinaryIO, compression: str | None) -> Iterator[Previewed]:
    if compression:
        import pyarrow as pa

        if not file.stat().st_size:
            raise InputError(f"{file} is truncated: it has no bytes")
        stream = pa.input_stream(stream, compression)
    with io.TextIOWrapper(stream, "utf-8-sig") as text:
        try:
            yield Previewed(text)
        except UnicodeDecodeError as error:
            problem = "is truncated, or is" if "end of data" in error.reason else "is"
            raise InputError(f"{file} {problem} not UTF-8 text: {_FORMS}") from None
        except OSError as error:
            if not compression:
                raise
            raise InputError(f"{file} is truncated or is not {compression}: {error}") from None


def _stretches(file: Path, text: Text) -> Iterator[str]:
    while stretch := text.read(batches.BLOCK_CHARACTERS):
        if "\0" in stretch:
            raise InputError(f"{file} is binary or UTF-16, not UTF-8 text: {_FORMS}")
        yield stretch
