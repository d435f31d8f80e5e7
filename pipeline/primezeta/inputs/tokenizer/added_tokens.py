"""The tokens that a model's settings add to its vocabulary.

They are part of a fingerprint, so they are not left to transformers, whose version 5 passes over
some that its earlier versions took.
"""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tokenizers import AddedToken

from primezeta.inputs.tokenizer.model_files import ModelFiles

BatchEncode: TypeAlias = Callable[[Sequence[str]], list[list[int]]]

# New special tokens are numbered in this order, then any other `*_token`, then the extra ones.
_ROLES = tuple(f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class AddedTokens(NamedTuple):
    numbered: dict[int, AddedToken]
    """Those with an id, in its order."""
    named: list[AddedToken]
    """The special tokens that have no id in the settings. Most are in the vocabulary already."""
    split_special: bool
    """Whether special tokens in a text are cut up like other text."""


def read_added_tokens(files: ModelFiles) -> AddedTokens:
    config = files.settings("tokenizer_config.json")
    settings, listed = [config], config.get("added_tokens_decoder")
    # The two older files count only where the tokenizer's config has no list of its own.
    if listed is None:
        settings.append(files.settings("special_tokens_map.json"))
        listed = {n: text for text, n in files.settings("added_tokens.json").items()}
    roles: dict[str, Any] = dict.fromkeys(_ROLES)
    extra: list[Any] = []
    for fields in settings:
        named = {key: value for key, value in fields.items() if key.endswith("_token")}
        roles |= {key: value for key, value in named.items() if not isinstance(value, bool | int)}
        if isinstance(more := fields.get("extra_special_tokens"), dict):
            roles, more = roles | more, None
        extra += more or fields.get("additional_special_tokens") or []
    special = [_token(token) for token in (*roles.values(), *extra) if token]
    texts = {token.content for token in special}
    numbered = {int(n): _token(listed[n], texts) for n in sorted(listed, key=int)}
    texts -= {token.content for token in numbered.values()}
    unnumbered = [token for token in special if token.content in texts]
    return AddedTokens(numbered, unnumbered, bool(config.get("split_special_tokens")))


def _token(written: str | dict[str, Any], special: Container[str] | None = None) -> AddedToken:
    """It is special if it says so, if it is among `special`, or if that is not given."""
    fields = {"content": written} if isinstance(written, str) else written
    given = {flag: fields[flag] for flag in _FLAGS if fields.get(flag) is not None}
    if special is None or fields["content"] in special:
        given["special"] = True
    return AddedToken(fields["content"], **given)


def finding_added(encode: BatchEncode, added: Mapping[int, AddedToken]) -> BatchEncode:
    """`encode` for a library that knows nothing of added tokens: it gets the text between them."""
    ids = {token.content: token_id for token_id, token in added.items() if token.content}
    if not ids:
        return encode
    finder = re.compile(f"({'|'.join(map(re.escape, sorted(ids, key=len, reverse=True)))})")

    def encode_all(texts: Sequence[str]) -> list[list[int]]:
        # Text and added tokens alternate in each list, with text first and last.
        cuts = [finder.split(text) for text in texts]
        for parts in cuts:
            for at in range(1, len(parts), 2):
                if added[ids[parts[at]]].lstrip:
                    parts[at - 1] = parts[at - 1].rstrip()
                if added[ids[parts[at]]].rstrip:
                    parts[at + 1] = parts[at + 1].lstrip()
        between = iter(encode([text for parts in cuts for text in parts[::2]]))
        return [
            [n for at, part in enumerate(parts) for n in ([ids[part]] if at % 2 else next(between))]
            for parts in cuts
        ]

    return encode_all
