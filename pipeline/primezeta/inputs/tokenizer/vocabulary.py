"""The one reader of tokenizers: from a model's files to its tokens and the means to encode text."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
from pydantic import BaseModel, NonNegativeInt
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import ByteLevel

from primezeta._util.checksums import parse_json_object, read_limited, refuse_placeholder
from primezeta._util.validation import validating
from primezeta.errors import InputError
from primezeta.inputs.tokenizer.added_tokens import (
    AddedToken,
    AddedTokens,
    BatchEncode,
    finding_added,
    read_added_tokens,
    read_settings,
)
from primezeta.inputs.tokenizer.conversion import convert, names_a_class
from primezeta.inputs.tokenizer.model_files import HOW_TO_CONVERT, TOKENIZER, ModelFiles
from primezeta.tables.limits import MAX_TOKENS

_MAX_BYTES = 2**29
_BOM = b"\xef\xbb\xbf"
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
_TIKTOKEN_START = re.compile(rb"\s*[A-Za-z0-9+/]+=*[ \t]+\d+\s")
# A tiktoken file does not say how text is cut into words. This is the rule of cl100k_base and
# Llama 3, which transformers assumes too.
_TIKTOKEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class OtherLibrary(NamedTuple):
    """A tokenizer that the `tokenizers` library does not run."""

    encode: BatchEncode
    caveat: str | None = None


class Vocabulary(NamedTuple):
    texts: list[str | None]
    """Every token by id, added ones included, with None in the gaps."""
    added_from: int
    """From this id on there are only added tokens."""
    tokenizer: tokenizers.Tokenizer | OtherLibrary
    release_1_texts: list[str | None] | None = None
    """What release 1 read from the same files, if that differs. Its recipes hold that reading."""


class _NumberedToken(BaseModel):
    id: NonNegativeInt = 0


class _TokenizerFile(BaseModel):
    added_tokens: list[_NumberedToken] = []


def read_vocabulary(files: ModelFiles) -> Vocabulary:
    """A file's format is told from its content: tokenizer.model is either of two."""
    path = files.tokenizer
    content = read_limited(path, _MAX_BYTES).removeprefix(_BOM)
    refuse_placeholder(path, content)
    added = read_added_tokens(files)
    if _TIKTOKEN_START.match(content):
        return _read_tiktoken(path, content, added)
    if path.suffix == ".json" or content.startswith(b"{"):
        fields = parse_json_object(content, path)
        if isinstance(fields.get("model"), dict):
            with validating(path):
                listed = [token.id for token in _TokenizerFile.model_validate(fields).added_tokens]
            del fields
            with _reading(path, TOKENIZER):
                tokenizer = tokenizers.Tokenizer.from_str(_decode(content, path))
            _apply_switches(tokenizer, files)
            return _of_tokenizer_json(path, tokenizer, listed, added)
        if files.merges is None and not (path.name == "vocab.json" and names_a_class(files)):
            raise InputError(
                f"{path} is not a {TOKENIZER}, nor a vocab.json with a merges.txt beside it: give "
                "one of those, or the model's folder"
            )
        own = _read_bpe(path, fields, files.merges, added)
    else:
        own = _read_sentencepiece(path, content, added)
    return _as_its_class_reads_it(files, own) if names_a_class(files) else own


def _as_its_class_reads_it(files: ModelFiles, own: Vocabulary) -> Vocabulary:
    """A class may renumber the tokens (XLM-R), add some (T5) or cut words its own way (Qwen)."""
    with _reading(files.tokenizer, "tokenizer for its model"):
        converted = convert(files)
    ids = {} if converted is None else converted.get_vocab()
    # A class that expects another kind of file starts with a handful of default tokens.
    if converted is None or 2 * len(ids.keys() & own.texts) < own.added_from:
        return own
    if backend := getattr(converted, "backend_tokenizer", None):
        return _of_tokenizer(files.tokenizer, backend)

    def encode(texts: Sequence[str]) -> list[list[int]]:
        return [converted.encode(text, add_special_tokens=False, verbose=False) for text in texts]

    texts = _by_id(files.tokenizer, ids)
    return Vocabulary(texts, min(converted.vocab_size, len(texts)), OtherLibrary(encode))


def _apply_switches(tokenizer: tokenizers.Tokenizer, files: ModelFiles) -> None:
    """The classes of BERT and GPT-2, and their like, let the config overrule tokenizer.json."""
    settings = read_settings(files.tokenizer_config)
    if settings.get("tokenizer_class") in _GENERIC_CLASSES or not names_a_class(files):
        return
    for key, part, kind, attribute in (
        ("do_lower_case", tokenizer.normalizer, BertNormalizer, "lowercase"),
        ("add_prefix_space", tokenizer.pre_tokenizer, ByteLevel, "add_prefix_space"),
    ):
        if isinstance(part, kind) and isinstance(settings.get(key), bool):
            setattr(part, attribute, settings[key])


def _of_tokenizer_json(
    path: Path, tokenizer: tokenizers.Tokenizer, listed: Sequence[int], added: AddedTokens
) -> Vocabulary:
    """`listed` has the ids that the file gives its own added tokens."""
    base, own = tokenizer.get_vocab(with_added_tokens=False), _added_ids(tokenizer)
    if not added.from_tokenizer_config:
        # Where added_tokens.json repeats the file's own list, the file has the last word.
        numbered = {n: token for n, token in added.numbered.items() if token.content not in own}
        added = added._replace(numbered=numbered)
    _add(tokenizer, added)
    # The library renumbers an added token that a file puts after a gap. Other readers do not,
    # so the table gets a row for either id.
    texts = _by_id(path, base, _added_ids(tokenizer), [*listed, *added.numbered])

    # Release 1 took only tokenizer_config.json's list, and kept the ids that it gives.
    in_config = added.numbered.items() if added.from_tokenizer_config else ()
    earlier = _by_id(path, {token.content: n for n, token in reversed(in_config)} | base, own)
    added_from = 1 + max(base.values(), default=-1)
    return Vocabulary(texts, added_from, tokenizer, None if earlier == texts else earlier)


def _of_tokenizer(path: Path, tokenizer: tokenizers.Tokenizer) -> Vocabulary:
    base = tokenizer.get_vocab(with_added_tokens=False)
    texts = _by_id(path, base, _added_ids(tokenizer))
    return Vocabulary(texts, 1 + max(base.values(), default=-1), tokenizer)


def _added_ids(tokenizer: tokenizers.Tokenizer) -> dict[str, int]:
    return {token.content: n for n, token in tokenizer.get_added_tokens_decoder().items()}


def _add(tokenizer: tokenizers.Tokenizer, added: AddedTokens) -> None:
    known = _added_ids(tokenizer).keys() | {token.content for token in added.numbered.values()}
    tokens = [*added.numbered.values(), *(t for t in added.special if t.content not in known)]
    special = {token.content for token in added.special}
    tokenizer.add_tokens(
        [
            tokenizers.AddedToken(
                **token.model_dump(exclude_none=True, exclude={"special"}),
                special=token.special or token.content in special,
            )
            for token in tokens
        ]
    )
    tokenizer.encode_special_tokens = added.split_special


def _read_bpe(
    path: Path, ids: dict[str, Any], merges: Path | None, added: AddedTokens
) -> Vocabulary:
    """GPT-2's byte-level BPE. Only a tokenizer class can say that the files are another kind."""
    pairs = _read_merges(merges) if merges else []
    with _reading(path, f"vocab.json for {merges or 'a BPE'}"):
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, pairs))
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False)
    # The files do not mark special tokens, but no merge makes them.
    made = {left + right for left, right in pairs}
    tokenizer.add_special_tokens([t for t in ids if re.fullmatch("<.+>", t) and t not in made])
    _add(tokenizer, added)
    vocabulary = _of_tokenizer(path, tokenizer)
    if merges and not any(token.endswith("</w>") or token.startswith("▁") for token in ids):
        return vocabulary

    def refuse(_: Sequence[str]) -> list[list[int]]:
        raise InputError(
            f"{path} is not a byte-level BPE, and does not say how text is cut into words: to "
            f"encode text, give the model's folder or its {TOKENIZER}"
        )

    return vocabulary._replace(tokenizer=OtherLibrary(refuse))


def _read_merges(path: Path) -> list[tuple[str, str]]:
    content = read_limited(path, _MAX_BYTES)
    refuse_placeholder(path, content)
    pairs = []
    for number, line in enumerate(re.split(r"\r\n?|\n", _decode(content, path)), start=1):
        # XLM's files have a count after the two tokens.
        match re.findall(r"[^ \t]+", line):
            case [] | ["#version:", *_]:
                pass
            case [left, right] | [left, right, _]:
                pairs.append((left, right))
            case _:
                raise InputError(f"{path}: line {number} is not two tokens with a space between")
    return pairs


def _read_sentencepiece(path: Path, content: bytes, added: AddedTokens) -> Vocabulary:
    import sentencepiece

    model = sentencepiece.SentencePieceProcessor()
    try:
        model.LoadFromSerializedProto(content)
        pieces = model.id_to_piece(list(range(len(model))))
    except (RuntimeError, UnicodeDecodeError):
        raise InputError(
            f"{path} is not a {TOKENIZER}, a whole SentencePiece model, a tiktoken file or a "
            f"vocab.json with its merges.txt: {HOW_TO_CONVERT}"
        ) from None
    control = {
        n: AddedToken(content=piece, special=True)
        for n, piece in enumerate(pieces)
        if model.is_control(n) or model.is_unknown(n)
    }
    return _of_other_library(
        path,
        {piece: n for n, piece in enumerate(pieces)},
        added._replace(numbered=control | added.numbered),
        OtherLibrary(lambda texts: model.encode(list(texts))),
    )


def _read_tiktoken(path: Path, content: bytes, added: AddedTokens) -> Vocabulary:
    # tiktoken's own loader keeps a copy by file name, and would return that after an edit.
    ranks: dict[bytes, int] = {}
    for number, line in enumerate(content.splitlines(), start=1):
        if line.strip():
            try:
                token, rank = line.split()
                ranks[base64.b64decode(token, validate=True)] = int(rank)
            except ValueError:
                raise InputError(
                    f"{path}: line {number} is not tiktoken's token in base64, then its rank"
                ) from None
    if len(set(ranks.values())) < len(ranks) or min(ranks.values()) < 0:
        raise InputError(f"{path} gives a rank twice, or one below 0: it may be truncated")

    @cache
    def encoding() -> Any:
        import tiktoken

        if sum(len(token) == 1 for token in ranks) < 256:
            raise InputError(f"{path} lacks some of the 256 single bytes, so it cannot encode text")
        return tiktoken.Encoding(
            path.name, pat_str=_TIKTOKEN_WORDS, mergeable_ranks=ranks, special_tokens={}
        )

    # Spell each byte as byte-level BPE does: itself if it is visible, else a letter from U+0100 on.
    hidden = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
    letters = {byte: 0x100 + place for place, byte in enumerate(hidden)}
    ids = {token.decode("latin-1").translate(letters): rank for token, rank in ranks.items()}
    # transformers names the ids that the config skips, and the fingerprint is to be the same.
    skipped = range(1 + max(ranks.values()), _checked_rows(max(added.numbered, default=0), path))
    fillers = {n: AddedToken(content=f"<|reserved_token_{n}|>", special=True) for n in skipped}
    library = OtherLibrary(
        lambda texts: encoding().encode_ordinary_batch(list(texts)),
        f"{path} does not say how text is cut into words, so it is cut as cl100k_base and Llama 3 "
        f"do it. For a model that differs, give its {TOKENIZER}",
    )
    return _of_other_library(path, ids, added._replace(numbered=fillers | added.numbered), library)


def _of_other_library(
    path: Path, base: Mapping[str, int], added: AddedTokens, library: OtherLibrary
) -> Vocabulary:
    by_id = dict(added.numbered)
    ids = {token.content: n for n, token in by_id.items()}
    added_from = 1 + max(base.values())
    free = max(added_from, 1 + max(by_id, default=-1))
    for token in added.special:
        if token.content not in ids:
            ids[token.content] = base.get(token.content, free)
            by_id[ids[token.content]] = token
            free += token.content not in base
    whole = {n: token for n, token in by_id.items() if not (added.split_special and token.special)}
    library = library._replace(encode=finding_added(library.encode, whole))
    return Vocabulary(_by_id(path, base, ids), added_from, library)


def _by_id(
    path: Path,
    base: Mapping[str, int],
    added: Mapping[str, int] | None = None,
    kept_free: Sequence[int] = (),
) -> list[str | None]:
    ids = {**base, **(added or {})}
    if not ids:
        raise InputError(f"{path} has no tokens: train the tokenizer first")
    texts: list[str | None] = [None] * _checked_rows(1 + max([*ids.values(), *kept_free]), path)
    for text, token_id in ids.items():
        # `ids` comes in no fixed order, and two spellings may share an id.
        rival = texts[token_id]
        texts[token_id] = text if rival is None else min(text, rival)
    for text, token_id in (added or {}).items():
        texts[token_id] = text
    return texts


def _checked_rows(rows: int, path: Path) -> int:
    if rows > MAX_TOKENS:
        raise InputError(
            f"{path} needs {rows:,} rows, over the limit of 2^22 = {MAX_TOKENS:,} tokens"
        )
    return rows


def _decode(content: bytes, path: Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # `tokenizers` raises plain `Exception`, or a Rust panic.
        raise InputError(f"{path} is not a usable {kind}: {str(error)[:200]}") from None
