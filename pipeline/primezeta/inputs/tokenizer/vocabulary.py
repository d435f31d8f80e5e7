"""The one reader of tokenizers: from a model's files to its tokens and the means to encode text."""

import base64
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, NoReturn

from tokenizers import AddedToken, Tokenizer, models
from tokenizers.implementations.base_tokenizer import BaseTokenizer
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import ByteLevel

from primezeta._util.file_checks import parse_json_object, read_limited, refuse_placeholder
from primezeta.errors import InputError
from primezeta.inputs.limits import checked_rows
from primezeta.inputs.tokenizer.added_tokens import (
    AddedTokens,
    BatchEncode,
    finding_added,
    read_added_tokens,
)
from primezeta.inputs.tokenizer.model_files import (
    FOR_A_CLASS,
    FORMATS,
    TOKENIZER,
    ModelFiles,
    in_folder,
)
from primezeta.inputs.tokenizer.transformers_calls import contained, load_from

_MAX_BYTES = 2**29
_GENERIC_CLASSES = ("PreTrainedTokenizerFast", "TokenizersBackend")
_TIKTOKEN_START = re.compile(rb"\s*[A-Za-z0-9+/]+=*[ \t]+\d+\s")
# A tiktoken file does not say how text is cut into words, so a published one is known by its
# number of tokens. The patterns are those that OpenAI, Meta and Qwen publish with the files.
_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_WORDS = _ENDINGS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
_SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT_2 = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA_3 = _WORDS + _SPACES
_O200K = (
    "".join(rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}{a}{_LOWER}{b}{_ENDINGS}?|" for a, b in ("*+", "+*"))
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*"
    + _SPACES
)
_TIKTOKEN_PATTERNS = {
    50_256: _GPT_2,  # r50k_base
    50_280: _GPT_2,  # p50k_base
    100_256: _WORDS + r"|\s++$" + _SPACES,  # cl100k_base
    128_000: _LLAMA_3,
    151_643: _LLAMA_3.replace("{1,3}", ""),  # Qwen
    199_998: _O200K,
}
_HIDDEN_BYTES = (*range(0x21), *range(0x7F, 0xA1), 0xAD)
BYTE_LETTERS = [0x100 + _HIDDEN_BYTES.index(n) if n in _HIDDEN_BYTES else n for n in range(256)]
"""Byte-level BPE spells a byte as itself if it is visible, else as a letter from U+0100 on."""


class Vocabulary(NamedTuple):
    texts: list[str | None]
    """Every token by id, added ones included, with None in the gaps."""
    added_from: int
    """From this id on there are only added tokens."""
    encode: BatchEncode
    engine: Any
    """What cuts words: a `Tokenizer`, a SentencePiece processor, tiktoken's ranks, or None."""
    added: Collection[str]
    """The special tokens, and the others that the engine does not make."""
    release_1_texts: list[str | None] | None = None
    """What release 1 read from the same files, if that differs. Its recipes hold that reading."""


def read_vocabulary(files: ModelFiles) -> Vocabulary:
    try:
        return _read(files)
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # `tokenizers` raises plain `Exception`, or a Rust panic.
        read = ", ".join(map(str, files.paths))
        raise InputError(f"{read}: not a usable tokenizer: {error!r:.200}") from None


def read_live(tokenizer: Any, revision: str | None) -> Vocabulary:
    """As its saved files are read, which leaves the object alone."""
    name = type(tokenizer).__name__
    if revision is not None:
        raise InputError(f"a revision needs a Hugging Face name, but the tokenizer is a {name}")
    bare = (Tokenizer, BaseTokenizer)
    if not isinstance(getattr(tokenizer, "backend_tokenizer", tokenizer), bare):
        if hasattr(tokenizer, "added_tokens_decoder"):
            return _of_loaded(tokenizer, name)  # It is written in Python, perhaps by the user.
        raise InputError(
            f"the tokenizer is a {name}: give a path, a Hugging Face name, a tokenizer of "
            "transformers or a `tokenizers.Tokenizer`"
        )
    with TemporaryDirectory() as folder:
        try:
            if isinstance(tokenizer, bare):
                tokenizer.save(f"{folder}/{TOKENIZER}", pretty=False)
            else:
                tokenizer.save_pretrained(folder)
        except Exception as error:  # As for a pre-tokenizer that is written in Python.
            raise InputError(f"the {name} cannot be saved, so give its ids: {error}") from None
        return read_vocabulary(in_folder(Path(folder)))


def _read(files: ModelFiles) -> Vocabulary:
    """A file's format is told from its content: tokenizer.model is either of two."""
    path, own = files.tokenizer, None
    content = _content(path)
    if path.name in FOR_A_CLASS:
        pass
    elif _TIKTOKEN_START.match(content):
        return _read_tiktoken(files, content)
    elif path.suffix != ".json" and not content.startswith(b"{"):
        own = _read_sentencepiece(files, content)
    elif isinstance((fields := parse_json_object(content, path)).get("model"), dict):
        listed = [token["id"] for token in fields.get("added_tokens", ())]
        del fields
        return _read_tokenizer_json(files, Tokenizer.from_str(content.decode()), listed)
    elif "merges.txt" in files.others:
        own = _read_bpe(files, fields)
    if files.names_a_class and (vocabulary := _as_its_class_reads_it(files, own)):
        return vocabulary
    if own and _is_renumbered(files, own):
        raise InputError(
            f"{path} numbers its tokens otherwise than its model does: give the model's whole "
            "folder or, for the file's own ids, copy it as tokenizer.model to an empty folder"
        )
    if own:
        return own
    raise InputError(
        f"{path} is no {FORMATS}, and comes with no tokenizer class of transformers that reads "
        "it: give one of those, or the folder to which the model's tokenizer was saved"
    )


def _is_renumbered(files: ModelFiles, own: Vocabulary) -> bool:
    """Whether the file is of fairseq's kind, as XLM-R's is, or its folder gives it other ids."""
    path, theirs = files.tokenizer, own.texts
    with suppress(InputError):
        if not files.others and (beside := in_folder(path.parent)).others:
            theirs = read_vocabulary(beside).texts
    is_moved = theirs[: len(own.texts)] != own.texts and set(own.texts) <= set(theirs)
    return is_moved or path.name == "sentencepiece.bpe.model"


def _content(path: Path) -> bytes:
    content = read_limited(path, _MAX_BYTES).removeprefix(b"\xef\xbb\xbf")
    refuse_placeholder(path, content)
    return content


def _as_its_class_reads_it(files: ModelFiles, own: Vocabulary | None) -> Vocabulary | None:
    """A class may renumber the tokens (XLM-R), add some (T5) or cut words its own way (Qwen)."""
    # The rest of the model's config has no say in its tokens, and need not be valid here.
    config = files.settings("config.json")
    config = {key: config[key] for key in ("model_type", "tokenizer_class") if config.get(key)}
    named = (config | files.settings("tokenizer_config.json")).get("tokenizer_class")
    with contained():
        from transformers.models.auto import tokenization_auto as auto

        name = named or auto.TOKENIZER_MAPPING_NAMES.get(config["model_type"])
        if name is None or auto.tokenizer_class_from_name(name.removesuffix("Fast")) is None:
            return None
    paths = {path.name: path for path in files.paths}
    read = load_from("AutoTokenizer", paths | {"config.json": config})
    # A class that expects another kind of file starts with a handful of default tokens.
    if own is None:
        if read.vocab_files_names and files.tokenizer.name not in read.vocab_files_names.values():
            return None
    elif 2 * len(read.get_vocab().keys() & own.texts) < own.added_from:
        return None
    return _of_loaded(read, files.tokenizer)


def _of_loaded(tokenizer: Any, source: object, free: Iterable[int] = ()) -> Vocabulary:
    """Of a tokenizer object from `tokenizers` or transformers. The `free` ids get a row as well."""
    if isinstance(backend := getattr(tokenizer, "backend_tokenizer", tokenizer), Tokenizer):
        base = backend.get_vocab(with_added_tokens=False)
        texts = _by_id(source, base, _added_ids(backend), free)
        # Many a tokenizer.json is saved with these on; they would cut, pad or jumble each document.
        backend.no_truncation()
        backend.no_padding()
        if hasattr(backend.model, "dropout"):
            backend.model.dropout = None
        batch = partial(backend.encode_batch_fast, add_special_tokens=False)
        added = _beside(base, backend.get_added_tokens_decoder())
        size = 1 + max(base.values(), default=-1)
        return Vocabulary(texts, size, lambda t: [item.ids for item in batch(t)], backend, added)
    texts = _by_id(source, tokenizer.get_vocab(), {})
    encode = partial(tokenizer.encode, add_special_tokens=False, verbose=False)
    size, engine = min(tokenizer.vocab_size, len(texts)), getattr(tokenizer, "sp_model", None)
    added = _beside(set(texts[:size]), tokenizer.added_tokens_decoder)
    return Vocabulary(texts, size, lambda t: [*map(encode, t)], engine, added)


def _beside(base: Collection[str | None], added: Mapping[int, AddedToken]) -> list[str]:
    return [token.content for token in added.values() if token.special or token.content not in base]


def _read_tokenizer_json(files: ModelFiles, tokenizer: Tokenizer, listed: list[int]) -> Vocabulary:
    """`listed` has the ids that the file gives its own added tokens."""
    settings = files.settings("tokenizer_config.json")
    # The classes of BERT and GPT-2, and their like, let the config overrule tokenizer.json.
    if settings.get("tokenizer_class") not in _GENERIC_CLASSES and files.names_a_class:
        for key, part, kind, attribute in (
            ("do_lower_case", tokenizer.normalizer, BertNormalizer, "lowercase"),
            ("add_prefix_space", tokenizer.pre_tokenizer, ByteLevel, "add_prefix_space"),
        ):
            if isinstance(part, kind) and isinstance(settings.get(key), bool):
                setattr(part, attribute, settings[key])
    own, added = _added_ids(tokenizer), read_added_tokens(files)
    if settings.get("added_tokens_decoder") is None:
        # Where added_tokens.json repeats the file's own list, the file has the last word.
        numbered = {n: token for n, token in added.numbered.items() if token.content not in own}
        added, in_config = added._replace(numbered=numbered), {}
    else:
        in_config = {token.content: n for n, token in reversed(added.numbered.items())}
    # The library renumbers an added token that a file puts after a gap. Other readers do not,
    # so the table gets a row for either id.
    read = _of_loaded(_with_added(tokenizer, added), files.tokenizer, [*listed, *added.numbered])
    if _added_ids(tokenizer) == own and in_config.items() <= own.items():
        return read
    # Release 1 took only tokenizer_config.json's list, and kept the ids that it gives.
    earlier = _by_id(files.tokenizer, in_config | tokenizer.get_vocab(with_added_tokens=False), own)
    return read._replace(release_1_texts=None if earlier == read.texts else earlier)


def _with_added(tokenizer: Tokenizer, added: AddedTokens) -> Tokenizer:
    own = _added_ids(tokenizer)
    tokenizer.add_tokens(
        [*added.numbered.values(), *(t for t in added.named if t.content not in own)]
    )
    tokenizer.encode_special_tokens = added.split_special
    return tokenizer


def _added_ids(tokenizer: Tokenizer) -> dict[str, int]:
    return {token.content: n for n, token in tokenizer.get_added_tokens_decoder().items()}


def _read_bpe(files: ModelFiles, ids: dict[str, Any]) -> Vocabulary:
    """GPT-2's byte-level BPE. Only a tokenizer class can say that the files are another kind."""
    pairs, merges = [], files.others["merges.txt"]
    for number, line in enumerate(_content(merges).splitlines(), start=1):
        # XLM's files have a count after the two tokens.
        match re.findall(r"[^ \t]+", line.decode()):
            case [] | ["#version:", *_]:
                pass
            case [left, right] | [left, right, _]:
                pairs.append((left, right))
            case _:
                raise InputError(f"{merges}: line {number} is not two tokens with a space between")
    tokenizer = Tokenizer(models.BPE(ids, pairs))
    tokenizer.pre_tokenizer = ByteLevel(add_prefix_space=False)
    # The files do not mark special tokens, but no merge makes them.
    made = {left + right for left, right in pairs}
    tokenizer.add_special_tokens([t for t in ids if re.fullmatch("<.+>", t) and t not in made])
    vocabulary = _of_loaded(_with_added(tokenizer, read_added_tokens(files)), files.tokenizer)
    if any(token.endswith("</w>") or token.startswith("▁") for token in ids):
        return vocabulary._replace(encode=lambda _: _cannot_encode(files), engine=None)
    return vocabulary


def _cannot_encode(files: ModelFiles, kind: str = "byte-level BPE") -> NoReturn:
    raise InputError(
        f"{files.tokenizer} is not a {kind}, and does not say how text is cut into words: give "
        f"the model's folder or its {TOKENIZER}, or give the corpus as ids"
    )


def _read_sentencepiece(files: ModelFiles, content: bytes) -> Vocabulary:
    import sentencepiece

    model = sentencepiece.SentencePieceProcessor()
    try:
        model.LoadFromSerializedProto(content)
        ids = {piece: n for n, piece in enumerate(model.id_to_piece(list(range(len(model)))))}
    except (RuntimeError, UnicodeDecodeError):
        raise InputError(f"{files.tokenizer} is truncated, or is no {FORMATS}") from None
    control = {piece: n for piece, n in ids.items() if model.is_control(n) or model.is_unknown(n)}
    return _of_other_library(files, ids, control, model, lambda texts: model.encode(list(texts)))


def _read_tiktoken(files: ModelFiles, content: bytes) -> Vocabulary:
    # tiktoken's own loader keeps a copy by file name, and would return that after an edit.
    path, ranks = files.tokenizer, {}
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

        # transformers cuts text as Llama 3 does, whatever the file.
        pattern = _TIKTOKEN_PATTERNS.get(len(ranks), files.names_a_class and _LLAMA_3)
        if not pattern or sum(len(token) == 1 for token in ranks) < 256:
            _cannot_encode(files, "published tiktoken file")
        return tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    ids = {token.decode("latin-1").translate(BYTE_LETTERS): rank for token, rank in ranks.items()}
    # transformers names the ids that the config skips, and the fingerprint is to be the same.
    last = checked_rows(max(read_added_tokens(files).numbered, default=0), path)
    gaps = {f"<|reserved_token_{n}|>": n for n in range(1 + max(ranks.values()), last)}
    return _of_other_library(
        files, ids, gaps, ids, lambda t: encoding().encode_ordinary_batch([*t])
    )


def _of_other_library(
    files: ModelFiles,
    base: dict[str, int],
    special: dict[str, int],
    engine: Any,
    encode: BatchEncode,
) -> Vocabulary:
    """`special` has the tokens of the vocabulary itself that are found whole in a text."""
    numbered, named, split_special = read_added_tokens(files)
    added = {n: AddedToken(text, special=True) for text, n in special.items()} | numbered
    ids = {token.content: n for n, token in added.items()}
    added_from = 1 + max(base.values())
    free = count(max(added_from, 1 + max(added, default=0)))
    for token in named:
        if (text := token.content) not in ids:
            ids[text] = base[text] if text in base else next(free)
            added[ids[text]] = token
    whole = {n: token for n, token in added.items() if not (split_special and token.special)}
    texts = _by_id(files.tokenizer, base, ids)
    return Vocabulary(texts, added_from, finding_added(encode, whole), engine, _beside(base, added))


def _by_id(
    source: object, base: Mapping[str, int], added: Mapping[str, int], free: Iterable[int] = ()
) -> list[str | None]:
    if not (ids := {**base, **added}):
        raise InputError(f"{source} has no tokens: train the tokenizer first")
    rows = checked_rows(1 + max([*ids.values(), *free]), source)
    texts: list[str | None] = [None] * rows
    for text, token_id in ids.items():
        # `ids` comes in no fixed order, and two spellings may share an id.
        rival = texts[token_id]
        texts[token_id] = text if rival is None else min(text, rival)
    for text, token_id in added.items():
        texts[token_id] = text
    return texts
