"""The one reader of corpora. It streams, so its memory does not grow with the corpus."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeAlias

import numpy as np

from primezeta.errors import InputError
from primezeta.terminal import progress
from primezeta.text import batches
from primezeta.text.batches import Batch, Block, Ids, Part, check_ids, text_blocks
from primezeta.text.corpus_files import companions, list_files
from primezeta.text.encoder import Encoder
from primezeta.text.encoding import encode_parts
from primezeta.text.id_files import read_bin, read_listed_ids, read_npy
from primezeta.text.row_files import Reading, read_json, read_parquet, read_rows

__all__ = [
    "Corpus",
    "Reading",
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
    if isinstance(corpus, bytes | dict) or not isinstance(corpus, Iterable):
        raise InputError(
            f"a corpus is a path, paths or sequences of token ids, not {type(corpus).__name__}"
        )
    rest = iter(corpus)
    first = list(islice(rest, 1))
    items = chain(first, rest)
    if first and isinstance(first[0], str | os.PathLike):
        return read_files(list_files(items), vocabulary, encoder, text_field, threads)
    if first and (isinstance(first[0], int) or getattr(first[0], "ndim", None) == 0):
        items = chain([corpus if hasattr(corpus, "__len__") else items])
    reading = Reading(vocabulary, encoder is not None, text_field)
    parts = read_rows(enumerate(items, start=1), "document", reading)
    return encode_parts((("the corpus", part) for part in parts), vocabulary, encoder, threads)


def read_files(
    files: Sequence[Path],
    vocabulary: int,
    encoder: Encoder | None = None,
    text_field: str | None = None,
    threads: int | None = None,
) -> Iterator[Batch]:
    """The ids in files that `list_files` gave. Without an encoder, plain text must list ids."""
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

    def parts() -> Iterator[tuple[Path, Part]]:
        nonlocal done
        for file, size, before in zip(files, sizes, accumulate([0, *sizes]), strict=False):
            try:
                with file.open("rb") as stream:
                    for part in _parts_of(file, stream, reading):
                        if isinstance(part, Batch):
                            check_ids(part.ids, reading.vocabulary, file)
                        # A pipe has no size, and no position either.
                        done = before + (size and stream.tell())
                        yield file, part
            except OSError as error:
                raise InputError(f"{file} cannot be read: {error.strerror or error}") from None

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
    return _format(file)[0] not in (*_ID_ARRAYS, *_JSON, ".parquet")


def _format(file: Path) -> tuple[str, str | None]:
    """The ending that tells a file's format, and its compression."""
    compression = _COMPRESSIONS.get(file.suffix.lower())
    return (file.with_suffix("") if compression else file).suffix.lower(), compression


def _parts_of(file: Path, stream: BinaryIO, reading: Reading) -> Iterator[Part]:
    suffix, compression = _format(file)
    if compression and suffix in (*_ID_ARRAYS, ".parquet", ".tar"):
        raise InputError(f"{file} must be unpacked first: {_FORMS}")
    if suffix == ".npy":
        return read_npy(file, stream)
    if suffix == ".bin":
        return read_bin(file, stream, reading.vocabulary)
    if suffix == ".parquet":
        return read_parquet(file, stream, reading)
    return _text_parts(file, stream, suffix, compression, reading)


def _text_parts(
    file: Path, stream: BinaryIO, suffix: str, compression: str | None, reading: Reading
) -> Iterator[Part]:
    if compression:
        import pyarrow as pa

        if not file.stat().st_size:
            raise InputError(f"{file} is truncated: it has no bytes")
        stream = pa.input_stream(stream, compression)
    with io.TextIOWrapper(stream, "utf-8-sig") as text:
        try:
            if suffix in _JSON:
                yield from read_json(file, text, reading, lines=suffix != ".json")
            elif reading.takes_text:
                yield from text_blocks(_stretches(file, text))
            else:
                yield from read_listed_ids(file, _stretches(file, text))
        except UnicodeDecodeError as error:
            problem = "is truncated, or is" if "end of data" in error.reason else "is"
            raise InputError(f"{file} {problem} not UTF-8 text: {_FORMS}") from None
        except OSError as error:
            if not compression:
                raise
            raise InputError(f"{file} is truncated or is not {compression}: {error}") from None


def _stretches(file: Path, text: TextIO) -> Iterator[str]:
    while stretch := text.read(batches.BLOCK_CHARACTERS):
        if "\0" in stretch:
            raise InputError(f"{file} is binary or UTF-16, not UTF-8 text: {_FORMS}")
        yield stretch
