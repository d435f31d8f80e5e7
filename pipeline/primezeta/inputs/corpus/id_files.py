"""Files of ids alone: arrays, the `.bin` files of training frameworks, and numbers as text."""

import codecs
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from primezeta._util.file_checks import HEAD_BYTES, refuse_placeholder
from primezeta.errors import InputError
from primezeta.inputs.corpus.batches import END_OF_DOCUMENT, Batch, Ids, check_ids, in_batches
from primezeta.inputs.corpus.files import companions

_LLM_C_HEADER_BYTES = 1024
_LLM_C_FORMATS = {20240520: (1, "<u2"), 20240801: (7, "<u4")}
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")
_MEGATRON_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}

_OTHER_FORMATS = {
    rb"PK\x03\x04": "a zip archive, as torch.save and numpy.savez write",
    rb"\x80(\x02\x8a\x0a|[\x04\x05]\x95.{4}\0{4})": "a pickle",
    rb".{4}\0{4}\{\"": "safetensors",
    rb"PAR1|ARROW1|\x89HDF|GGUF": "Parquet, Arrow, HDF5 or GGUF",
    rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY": "compressed",
    rb"LITPKDS": "lit-gpt's packed data, with a header of 24 bytes and padding at its end",
    rb"[A-Z]{6}": "another program's format, with a header",
    # A date as a whole number, then a header that is mostly zeros.
    rb"..[\x34\x35]\x01.{252}\0{768}": "llm.c's model, tokenizer or evaluation data",
}
# Fewer ids than half of this can spell text by chance.
_FEWEST_TEXT_BYTES = 16
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\ufffd]")

_SEPARATORS = ' \t\n,;"'
# As in 17, 17.0 and numpy.savetxt's 1.700e+01. "1,024" and "1.000" may hold thousands separators.
_ID = r"(?:0|[1-9][0-9]{0,14})(?:\.0)?|[0-9](?:\.[0-9]+)?[eE]\+0[0-9]"
_IN_WORD = f"[^{_SEPARATORS}]"
_NOT_AN_ID = re.compile(f"(?<!{_IN_WORD})(?!(?:{_ID})(?!{_IN_WORD})){_IN_WORD}+")
_QUOTED_THOUSANDS = re.compile(r'"[0-9]{1,3}(,[0-9]{3})+"')
_TWO_IDS = re.compile(f"[0-9][{_SEPARATORS}]+[0-9]")
_LONGEST_ID = 100


def read_npy(file: Path, stream: BinaryIO) -> Iterator[Batch]:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except ValueError as error:
        raise InputError(
            f"{file} is truncated, or is not a NumPy array of token ids: {error}"
        ) from None
    if array.size == 0:
        return iter([END_OF_DOCUMENT])
    if array.ndim not in (1, 2) or array.dtype.kind not in "iu":
        raise InputError(
            f"{file} must hold whole token ids in one or two dimensions, not {array.dtype} of "
            f"shape {array.shape}"
        )
    # A single column is one document, not many of one token.
    length = array.size if array.shape[-1] == 1 else array.shape[-1]
    ends = np.arange(length, array.size + 1, length)
    if not array.flags.c_contiguous:
        return in_batches(lambda start, stop: array.flat[start:stop], array.size, ends)
    return _stored(stream, array.offset, array.dtype, ends)


def read_bin(file: Path, stream: BinaryIO, vocabulary: int) -> Iterator[Batch]:
    size = file.stat().st_size
    if indexes := companions(file):
        kind, ends = _megatron_index(indexes[0])
        _check_size(file, size, int(ends[-1]) * kind.itemsize, indexes[0].name)
        return _stored(stream, 0, kind, ends)
    head = stream.read(HEAD_BYTES)
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return read_npy(file, stream)
    magic, version, count = struct.unpack_from("<3I", head.ljust(12, b"\0"))
    if magic not in _LLM_C_FORMATS:
        _refuse_other_formats(file, head, size)
        return _headerless(file, stream, size, vocabulary)
    known, code = _LLM_C_FORMATS[magic]
    kind = np.dtype(code)
    _check_size(file, size, _LLM_C_HEADER_BYTES + count * kind.itemsize, "its llm.c header")
    if version != known:
        raise InputError(f"{file} has llm.c's header of version {version}; only {known} is known")
    return _stored(stream, _LLM_C_HEADER_BYTES, kind, np.array([count]))


def read_listed_ids(file: Path, stretches: Iterable[str]) -> Iterator[Batch]:
    line, held = 1, ""
    for stretch in stretches:
        text = held + stretch
        cut = 1 + max(map(text.rfind, _SEPARATORS))
        cut = cut if len(text) - cut <= _LONGEST_ID else len(text)
        yield Batch(_listed_ids(text[:cut], file, line))
        line, held = line + text.count("\n"), text[cut:]
    yield Batch(_listed_ids(held, file, line))
    yield END_OF_DOCUMENT


def lists_ids(start: str) -> bool:
    """Whether a text that begins so has nothing but ids, and two at least."""
    whole_words = start[: 1 + max(map(start.rfind, _SEPARATORS))]
    return bool(_TWO_IDS.search(start)) and not _NOT_AN_ID.search(whole_words)


def _refuse_other_formats(file: Path, head: bytes, size: int) -> None:
    """Any bytes make ids, and a large vocabulary has most of them."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(head)
    kinds = [what for start, what in _OTHER_FORMATS.items() if re.match(start, head, re.DOTALL)]
    if len(head) >= _FEWEST_TEXT_BYTES and not _CONTROL_CHARACTER.search(text):
        kinds = ["text"]
    # litdata starts a chunk with its number of items, and then the offset of each and of the end.
    items, first = struct.unpack_from("<2I", head.ljust(8, b"\0"))
    index = file.with_name("index.json")
    if (first == 4 * (items + 2) and size in np.fromfile(file, "<u4", 1, offset=first - 4)) or (
        index.is_file() and file.name.startswith("chunk-")
    ):
        kinds = ["a chunk of litdata, with a header"]
    if kinds:
        raise InputError(
            f"{file} is {kinds[0]}, not bare token ids: give it the ending of its format, or save "
            "its ids as .npy"
        )


def _stored(stream: BinaryIO, offset: int, kind: np.dtype[Any], ends: Ids) -> Iterator[Batch]:
    # Read, not mapped: mapped pages would count as the job's memory.
    def read(start: int, stop: int) -> Ids:
        return np.frombuffer(stream.read((stop - start) * kind.itemsize), kind, stop - start)

    stream.seek(offset)
    return in_batches(read, int(ends[-1]), ends)


def _check_size(file: Path, size: int, promised: int, by: str) -> None:
    if size != promised:
        problem = "is truncated" if size < promised else "is too long"
        raise InputError(f"{file} {problem}: it has {size:,} bytes, and {by} gives {promised:,}")


def _headerless(file: Path, stream: BinaryIO, size: int, vocabulary: int) -> Iterator[Batch]:
    """nanoGPT's format, in which only the vocabulary tells the width of an id."""
    bits = 16 if vocabulary <= 1 << 16 else 32
    kind = np.dtype(f"<u{bits // 8}")
    reading = f"a .bin without a header or an index holds {bits}-bit ids for {vocabulary:,} tokens"
    if size % kind.itemsize:
        raise InputError(f"{file} is truncated: its {size:,} bytes end within an id ({reading})")
    for batch in _stored(stream, 0, kind, np.array([size // kind.itemsize])):
        if _are_halves(batch.ids):
            raise InputError(
                f"{file} seems to hold {2 * bits}-bit ids, not {bits}-bit ones: every second "
                f"value is 0 or nearly so ({reading}). Check the tokenizer, or save them as .npy"
            )
        check_ids(batch.ids, vocabulary, file, f" ({reading})")
        yield batch


def _are_halves(values: Ids) -> bool:
    """Whether these look like the low and high halves of ids twice as wide."""
    # No vocabulary has ids whose high half passes 63. A few values can be that small by chance.
    if len(values) < 4 or len(values) % 2 or values[1:4096:2].max() >= 64:
        return False
    low, high = int(values[::2].max()), int(values[1::2].max())
    return low > 1024 * high and high < (64 if len(values) >= 32 else 1)


def _megatron_index(index: Path) -> tuple[np.dtype[Any], Ids]:
    """The type of the ids, and where each document ends. A document may have many sequences."""
    data = index.read_bytes()
    refuse_placeholder(index, data)
    header = data[: _MEGATRON_HEADER.size].ljust(_MEGATRON_HEADER.size, b"\0")
    magic, version, code, sequences, documents = _MEGATRON_HEADER.unpack(header)
    if magic != b"MMIDIDX\0\0" or version != 1:
        raise InputError(f"{index} is truncated, or is not a Megatron index of version 1")
    if len(data) < (needed := len(header) + 12 * sequences + 8 * documents):
        _check_size(index, len(data), needed, "its header")
    if code not in _MEGATRON_TYPES:
        raise InputError(f"{index} has type code {code}, which is not one of whole token ids")
    kind = np.dtype(_MEGATRON_TYPES[code])
    lengths = np.frombuffer(data, "<i4", sequences, len(header))
    offsets = np.frombuffer(data, "<i8", sequences, len(header) + 4 * sequences)
    marks = np.frombuffer(data, "<i8", documents, len(header) + 12 * sequences)
    starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    if (lengths < 0).any() or not np.array_equal(offsets, starts[:-1] * kind.itemsize):
        raise InputError(f"{index} is damaged: its sequences do not follow one another")
    if not marks[1:].any():
        # GPT-NeoX marks no documents when it merges data sets. Each sequence is one.
        marks = np.arange(sequences + 1)
    if len(marks) < 2 or marks[0] != 0 or marks[-1] != sequences or (np.diff(marks) < 0).any():
        raise InputError(f"{index} is damaged or empty: its documents do not cover its sequences")
    return kind, starts[marks[1:]]


def _listed_ids(text: str, file: Path, first_line: int) -> Ids:
    if word := _NOT_AN_ID.search(text) or _QUOTED_THOUSANDS.search(text):
        line = first_line + text.count("\n", 0, word.start())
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
