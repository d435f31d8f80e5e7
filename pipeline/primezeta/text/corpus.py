"""Read a corpus from the user's files, one document at a time."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from primezeta.errors import InputError
from primezeta.terminal import progress
from primezeta.text.encoder import Encoder

Document: TypeAlias = NDArray[np.integer[Any]]

_FORMS = "a corpus is UTF-8 text, or token ids as text, .json, .jsonl or .npy"
_SEPARATORS = ' \t\n,;"'
# As in 17, 17.0 and numpy.savetxt's 1.700e+01. "1,024" and "1.000" may hold thousands separators.
_ID = r"(?:0|[1-9][0-9]{0,14})(?:\.0)?|[0-9](?:\.[0-9]+)?[eE]\+0[0-9]"
_IN_WORD = f"[^{_SEPARATORS}]"
_NOT_AN_ID = re.compile(f"(?<!{_IN_WORD})(?!(?:{_ID})(?!{_IN_WORD})){_IN_WORD}+")
_WORD_END = re.compile(r"(?<=\w)\s")
# Encoding takes over 100 bytes a character, so a long text goes in pieces.
_PIECE_CHARACTERS = 1 << 17
_QUIET_BYTES = 1 << 22


def list_files(paths: Sequence[Path]) -> list[Path]:
    """The files given and all but the hidden ones under the folders given, each once."""
    return list({file.resolve(): file for path in paths for file in _files_in(path)}.values())


def read_documents(
    files: Sequence[Path], vocabulary: int, tokenizer: Encoder | None
) -> Iterator[Document]:
    """The ids in each document. Text is encoded by `tokenizer`, or else has to list ids."""
    by_file = len(files) >= 10 and sum(file.stat().st_size for file in files) > _QUIET_BYTES
    for file in progress(files, "Reading the corpus") if by_file else files:
        for document in _documents_in(file, tokenizer, quiet=by_file):
            yield checked_ids(document, vocabulary, str(file))


def checked_ids(document: ArrayLike, vocabulary: int, name: str) -> NDArray[np.integer[Any]]:
    """`document` as a flat array of ids that the table has."""
    try:
        ids = np.asarray(document)
    except ValueError:
        raise InputError(f"{name} must be a flat list of whole token ids, not nested") from None
    if ids.size == 0:
        return np.empty(0, np.intp)
    if ids.ndim != 1 or ids.dtype.kind not in "iu":
        raise InputError(
            f"{name} must be a flat list of whole token ids, not {ids.dtype} of shape {ids.shape}"
        )
    for extreme in (int(ids.min()), int(ids.max())):
        if not 0 <= extreme < vocabulary:
            raise InputError(
                f"{name} has token id {extreme}, and the table's ids are 0..{vocabulary - 1}"
            )
    return ids


def _files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"the corpus {path} does not exist")
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"the corpus folder {path} has no files")
    return files


def _documents_in(file: Path, tokenizer: Encoder | None, *, quiet: bool) -> Sequence[Any]:
    suffix = file.suffix.lower()
    if suffix == ".npy":
        return _array_documents(file)
    text = _read_text(file)
    if suffix == ".jsonl":
        return [_json_list(line, file) for line in text.split("\n") if line.strip()]
    if suffix == ".json":
        items = _json_list(text, file)
        return items if items and isinstance(items[0], list) else [items]
    if tokenizer is None:
        return [_listed_ids(text, file)]
    return [_encode(text, tokenizer, quiet=quiet)]


def _array_documents(file: Path) -> list[Document]:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except ValueError as error:
        raise InputError(f"{file} is not a NumPy array of token ids: {error}") from None
    if array.ndim != 2:
        return [array]
    # A single column is one document, not many of one token.
    return list(array.T if array.shape[1] == 1 else array)


def _read_text(file: Path) -> str:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text: {_FORMS}") from None
    if "\0" in text:
        raise InputError(f"{file} is binary or UTF-16, not UTF-8 text: {_FORMS}")
    return text


def _json_list(text: str, file: Path) -> list[Any]:
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None
    if not isinstance(items, list):
        raise InputError(f"{file} must hold lists of token ids; give text as plain text files")
    return items


def _listed_ids(text: str, file: Path) -> Document:
    if word := _NOT_AN_ID.search(text):
        line = 1 + text.count("\n", 0, word.start())
        raise InputError(
            f"{file}, line {line}: {word[0][:40]!r} is not a token id. List only plain whole "
            "numbers, or give --tokenizer if the file is text"
        )
    spaced = text.translate(dict.fromkeys(map(ord, _SEPARATORS), " ")).strip()
    numbers = np.fromstring(spaced, np.float64, sep=" ")
    ids = numbers.astype(np.int64)
    if (fractions := numbers[ids != numbers]).size:
        raise InputError(f"{file}: {fractions[0]} is not a token id. List only whole numbers")
    return ids


def _encode(text: str, tokenizer: Encoder, *, quiet: bool) -> Document:
    cuts = [0]
    while end := _WORD_END.search(text, cuts[-1] + _PIECE_CHARACTERS):
        cuts.append(end.start())
    pieces = [slice(start, stop) for start, stop in zip(cuts, [*cuts[1:], None], strict=True)]
    shown = not quiet and len(text) > _QUIET_BYTES
    encoded = []
    for piece in progress(pieces, "Encoding the corpus") if shown else pieces:
        try:
            ids = tokenizer.encode([text[piece]])[0]
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"the tokenizer cannot encode the corpus: {error}") from None
        encoded.append(np.array(ids, np.int32))
    return np.concatenate(encoded)
