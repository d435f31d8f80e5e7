"""The tokens that a model's settings add to its vocabulary, by the rules of transformers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from primezeta._util.checksums import parse_json_object, read_limited
from primezeta._util.validation import validating
from primezeta.inputs.tokenizer.model_files import ModelFiles

BatchEncode: TypeAlias = Callable[[Sequence[str]], list[list[int]]]

# New special tokens are numbered in this order, then any other `*_token`, then the extra ones.
_ROLES = tuple(f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))


class AddedToken(BaseModel):
    """A token that is found in the text as a whole, before the rest is cut into pieces."""

    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None
    special: bool = False


class AddedTokens(NamedTuple):
    numbered: dict[int, AddedToken]
    """Those with an id, in its order."""
    special: list[AddedToken]
    """Those that are only named. Most are in the vocabulary already."""
    from_tokenizer_config: bool
    """Whether `numbered` is tokenizer_config.json's list, rather than added_tokens.json."""
    split_special: bool
    """Whether special tokens in a text are cut up like other text."""


class _TokenizerConfig(BaseModel):
    added_tokens_decoder: dict[NonNegativeInt, AddedToken] | None = None
    split_special_tokens: bool | None = None


_IDS = TypeAdapter(dict[str, NonNegativeInt])
_NAMED = TypeAdapter(dict[str, str | AddedToken | None])
_EXTRA = TypeAdapter(list[str | AddedToken])


def read_settings(path: Path | None) -> dict[str, Any]:
    """The JSON object in one of a model's settings files; nothing if it has no such file."""
    return {} if path is None else parse_json_object(read_limited(path), path)


def read_added_tokens(files: ModelFiles) -> AddedTokens:
    fields = read_settings(files.tokenizer_config)
    with validating(files.tokenizer_config):
        config = _TokenizerConfig.model_validate(fields)
        named, extra = _special_tokens(fields)
    numbered = config.added_tokens_decoder
    # The two older files count only where the tokenizer's config has no list of its own.
    if numbered is None:
        with validating(files.special_tokens):
            renamed, more = _special_tokens(read_settings(files.special_tokens))
        named, extra = named | renamed, extra + more
    special = [
        AddedToken(content=token, special=True)
        if isinstance(token, str)
        else token.model_copy(update={"special": True})
        for token in (*(dict.fromkeys(_ROLES) | named).values(), *extra)
        if token
    ]
    if numbered is None:
        by_text = {token.content: token for token in special}
        with validating(files.added_tokens):
            ids = _IDS.validate_python(read_settings(files.added_tokens))
        numbered = {n: AddedToken(content=text, special=text in by_text) for text, n in ids.items()}
    return AddedTokens(
        dict(sorted(numbered.items())),
        special,
        config.added_tokens_decoder is not None,
        bool(config.split_special_tokens),
    )


def _special_tokens(
    fields: Mapping[str, Any],
) -> tuple[dict[str, str | AddedToken | None], list[str | AddedToken]]:
    named = {
        key: value
        for key, value in fields.items()
        if key in _ROLES or (key.endswith("_token") and isinstance(value, str | dict))
    }
    extra = fields.get("extra_special_tokens") or fields.get("additional_special_tokens") or []
    if isinstance(extra, dict):
        named, extra = named | extra, fields.get("additional_special_tokens") or []
    return _NAMED.validate_python(named), _EXTRA.validate_python(extra)


def finding_added(encode: BatchEncode, added: Mapping[int, AddedToken]) -> BatchEncode:
    """`encode` for a library that knows nothing of added tokens: it gets the text between them."""
    ids = {token.content: token_id for token_id, token in added.items() if token.content}
    if not ids:
        return encode
    finder = re.compile(f"({_any_of(ids)})")

    def encode_all(texts: Sequence[str]) -> list[list[int]]:
        # Text and added tokens alternate in each list, with text first and last.
        cuts = [finder.split(text) for text in texts]
        for parts in cuts:
            for at in range(1, len(parts), 2):
                token = added[ids[parts[at]]]
                if token.lstrip:
                    parts[at - 1] = parts[at - 1].rstrip()
                if token.rstrip:
                    parts[at + 1] = parts[at + 1].lstrip()
        between = iter(encode([text for parts in cuts for text in parts[::2]]))
        rows = []
        for parts in cuts:
            row = next(between)
            for content in parts[1::2]:
                row += [ids[content], *next(between)]
            rows.append(row)
        return rows

    return encode_all


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
