"""The one reader of corpora. It streams, so its memory does not grow with the corpus."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from primezeta._util.file_checks import HEAD_BYTES, refuse_placeholder
from primezeta._util.terminal import progress
from primezeta.errors import InputError
from primezeta.inputs.corpus import batches
from primezeta.inputs.corpus.batches import Batch, Block, Ids, Part, check_ids, check_text
from primezeta.inputs.corpus.files import COMPRESSIONS, format_of, is_held_out_file, list_files
from primezeta.inputs.corpus.id_files import lists_ids, read_bin, read_listed_ids, read_npy
from primezeta.inputs.corpus.row_files import read_csv, read_json, read_table
from primezeta.inputs.corpus.rows import Reading as Reading
from primezeta.inputs.corpus.rows import read_rows, rows_in

Corpus: TypeAlias = str | os.PathLike[str] | Iterable[Any]
"""A file, folder or glob; several of those; or any iterable of sequences of ids."""

# An object, or a list of objects, strings or ids. Prose may start "[1] " or "[[Link]]".
_LIKE_JSON = re.compile(r'\s*(\[\s*)?(\{\s*"|\[\s*("|\d+\s*(,\s*\d|\]\s*[,\]]|\]\s*\n\s*\[)))')
_MASK = re.compile(r"(?<![a-z])masks?(?![a-z])")
_MEBIBYTE = 1 << 20


def corpus_parts(corpus: Corpus, reading: Reading) -> Iterator[tuple[object, Part]]:
    """What a corpus in any of its forms holds, each part with a name for messages."""
    if isinstance(corpus, str | os.PathLike):
        corpus = [corpus]
    if isinstance(corpus, bytes) or not isinstance(corpus, Iterable):
        raise InputError(
            f"a corpus is a path, paths or sequences of token ids, not {type(corpus).__name__}"
        )
    rest = iter(rows_in(corpus, f"the corpus, a {type(corpus).__name__},", reading))
    first = list(islice(rest, 1))
    rows = chain(first, rest)
    if first and not isinstance(corpus, Mapping):
        if isinstance(first[0], str | os.PathLike):
            check_text_field(files := list_files(rows), reading.text_field)
            return read_parts(files, reading)
        if (field := reading.text_field) is not None and not isinstance(first[0], Mapping | None):
            raise InputError(f"text_field is {field!r}, but the documents have no fields")
    return (("the corpus", part) for part in read_rows(enumerate(rows, 1), "document", reading))


def read_parts(files: Sequence[Path], reading: Reading) -> Iterator[tuple[Path, Part]]:
    """What the files that `list_files` gave hold, with text not yet encoded."""
    sizes = [file.stat().st_size if file.exists() else 0 for file in files]
    done = 0

    def parts() -> Iterator[tuple[Path, Part]]:
        nonlocal done
        for file, size, before in zip(files, sizes, accumulate([0, *sizes]), strict=False):
            with _opened(file) as (stored, stream):
                for part in _parts_of(file, stream, reading):
                    if isinstance(part, Batch):
                        check_ids(part.ids, reading.vocabulary, file)
                    # A pipe has no size, and no position either.
                    done = before + (size and stored.tell())
                    yield file, part

    total = sum(sizes) // _MEBIBYTE
    return progress(parts(), "Reading the corpus, MiB", total, lambda: done // _MEBIBYTE)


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
    """Whether a file is one document of text. A pipe is not looked into, which would use it up."""
    if format_of(file) != "text" or not file.is_file():
        return False
    with _opened(file) as (_, stream):
        return not _LIKE_JSON.match(_start_of(stream))


def has_fields(files: Sequence[Path]) -> bool:
    return not all(format_of(file) == "ids" or is_plain_text(file) for file in files)


def check_text_field(files: Sequence[Path], text_field: str | None) -> None:
    """Refuse a field that would be ignored in every file of a whole corpus."""
    if text_field is not None and files and not has_fields(files):
        raise InputError(
            f"--text-field (text_field in a file) names {text_field!r}, but the corpus has no "
            "fields: leave it out, or save the rows as JSON Lines or Parquet"
        )


@contextmanager
def _opened(file: Path) -> Iterator[tuple[io.BufferedReader, io.BufferedReader]]:
    """The file as it is stored, and as it is unpacked."""
    kind = COMPRESSIONS.get(file.suffix.lower())
    if kind and (format_of(file) in ("ids", "table") or file.stem.lower().endswith(".tar")):
        raise InputError(f"{file} must be unpacked first: only text may be compressed")
    try:
        with file.open("rb") as stored:
            if (head := stored.peek()) or kind:
                refuse_placeholder(file, head)
            yield stored, io.BufferedReader(_unpacking(stored, kind)) if kind else stored
    except InputError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{file} cannot be read: {error.strerror}") from None
        if not kind or isinstance(error, MemoryError):
            raise
        raise InputError(f"{file} is truncated or is not {kind}: {error}") from None


def _unpacking(stored: io.BufferedReader, kind: str) -> Any:
    if kind != "zstd":
        return import_module(kind).open(stored)
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    # Large dumps are packed with `zstd --long=31`.
    return zstd.open(stored, options={zstd.DecompressionParameter.window_log_max: 31})


def _start_of(stream: io.BufferedReader) -> str:
    return stream.peek()[:HEAD_BYTES].decode("utf-8-sig", "replace").replace("\r", "\n")


def _parts_of(file: Path, stream: io.BufferedReader, reading: Reading) -> Iterator[Part]:
    if is_held_out_file(file):
        reading = reading._replace(takes_held_out=True)
    if (kind := format_of(file)) == "ids" and _MASK.search(file.stem.lower()):
        raise InputError(
            f"{file} is named as a mask, not as ids. To count ids without their padding, save "
            "both as the columns `input_ids` and `attention_mask` of a Parquet file"
        )
    if file.suffix.lower() == ".npy":
        return read_npy(file, stream)
    if kind == "ids":
        return read_bin(file, stream, reading.vocabulary)
    if kind == "table":
        return read_table(file, stream, reading)
    if kind == "csv" and (reading.takes_text or reading.text_field):
        return read_csv(file, _text_of(file, stream, by_line=True), reading)
    if kind == "json" or _LIKE_JSON.match(start := _start_of(stream)):
        return read_json(file, _text_of(file, stream), reading)
    if not reading.takes_text:
        return read_listed_ids(file, _text_of(file, stream))
    if lists_ids(start):
        raise InputError(
            f"{file} starts with nothing but numbers, which may be token ids or text: save it as "
            'JSON Lines, under "input_ids" or "text", or give no tokenizer to have it read as ids'
        )
    return batches.text_blocks(_text_of(file, stream))


def _text_of(file: Path, stream: io.BufferedReader, *, by_line: bool = False) -> Iterator[str]:
    text, line = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape"), 1
    for piece in text if by_line else iter(partial(text.read, batches.BLOCK_CHARACTERS), ""):
        if "\0" in piece:
            raise InputError(f"{file} is binary or UTF-16, not UTF-8 text or any format of ids")
        check_text(piece, file, line)
        line += piece.count("\n")
        yield piece
    text.detach()  # Or it would close the file, whose position is still asked for.
