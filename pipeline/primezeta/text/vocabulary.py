"""Read the tokens out of a tokenizer's files, and the embedding's shape out of a model's config."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt, PositiveInt
from tokenizers import Tokenizer

from primezeta.errors import InputError
from primezeta.files.checksums import parse_json_object, read_limited
from primezeta.files.validation import validating
from primezeta.limits import MAX_TOKENS
from primezeta.text.model_files import TOKENIZER, ModelFiles

_MAX_TOKENIZER_BYTES = 2**29
_TEXT_CONFIG_KEYS = ("text_config", "llm_config", "language_config")


class _AddedToken(BaseModel):
    content: str
    id: NonNegativeInt = 0


class _AddedTokens(BaseModel):
    added_tokens: list[_AddedToken] = []


class _TokenizerConfig(BaseModel):
    added_tokens_decoder: dict[NonNegativeInt, _AddedToken] = {}


class _ModelConfig(BaseModel):
    vocab_size: PositiveInt | None = None
    # Architectures have their own names for the hidden width,
    hidden_size: PositiveInt | None = None
    n_embd: PositiveInt | None = None
    n_embed: PositiveInt | None = None
    d_model: PositiveInt | None = None
    dim: PositiveInt | None = None
    emb_dim: PositiveInt | None = None
    # and ALBERT, ELECTRA, OPT and RemBERT embed in fewer dimensions than that.
    embedding_size: PositiveInt | None = None
    word_embed_proj_dim: PositiveInt | None = None
    input_embedding_size: PositiveInt | None = None

    @property
    def width(self) -> int | None:
        hidden = (
            self.hidden_size or self.n_embd or self.n_embed or self.d_model or self.dim
        ) or self.emb_dim
        narrow = self.embedding_size or self.word_embed_proj_dim or self.input_embedding_size
        # The smaller of the two, because OLMo's `embedding_size` is its padded vocabulary.
        return min(filter(None, (hidden, narrow)), default=None)


def _read_json(path: Path) -> dict[str, Any]:
    return parse_json_object(read_limited(path), path)


def _check_rows(rows: int, path: Path) -> None:
    if rows > MAX_TOKENS:
        raise InputError(
            f"{path} needs {rows:,} rows, over the limit of 2^22 = {MAX_TOKENS:,} tokens"
        )


def read_embedding_shape(config: Path) -> tuple[int, int | None]:
    """The rows (0 if not stated) and the width of the input embedding that a config describes."""
    fields = _read_json(config)
    # A multimodal model describes its language model in a section of its own.
    sections = [fields[key] for key in _TEXT_CONFIG_KEYS if isinstance(fields.get(key), dict)]
    with validating(config):
        model = _ModelConfig.model_validate(sections[0] if sections else fields)
        outer = _ModelConfig.model_validate({"vocab_size": fields.get("vocab_size")})
    rows = model.vocab_size or outer.vocab_size or 0
    _check_rows(rows, config)
    return rows, model.width


def read_texts(files: ModelFiles) -> list[str | None]:
    """Every token by id, added ones included, with None in the gaps."""
    ids, added = _read_tokenizer_json(files.tokenizer)
    if files.tokenizer_config:
        # transformers adds these on loading, and some models list them nowhere else.
        with validating(files.tokenizer_config):
            config = _TokenizerConfig.model_validate(_read_json(files.tokenizer_config))
        for token_id, token in config.added_tokens_decoder.items():
            if token.content not in ids:
                ids[token.content] = token_id
    if not ids:
        raise InputError(f"{files.tokenizer} has no tokens: train the tokenizer first")

    # The library renumbers an added token that the file puts after a gap. Other readers do not,
    # so the table gets a row for either id.
    rows = 1 + max([*ids.values(), *(token.id for token in added)])
    _check_rows(rows, files.tokenizer)
    texts: list[str | None] = [None] * rows
    for text, token_id in ids.items():
        # `ids` comes in no fixed order, and two spellings may share an id.
        rival = texts[token_id]
        texts[token_id] = text if rival is None else min(text, rival)
    for token in added:
        if token.content in ids:
            texts[ids[token.content]] = token.content
    return texts


def _read_tokenizer_json(path: Path) -> tuple[dict[str, int], list[_AddedToken]]:
    if path.suffix == ".model":
        raise InputError(f"{path} is a SentencePiece model: give the model's {TOKENIZER}")
    content = read_limited(path, _MAX_TOKENIZER_BYTES)
    fields = parse_json_object(content, path)
    if not isinstance(fields.get("model"), dict):
        raise InputError(f"{path} is not a {TOKENIZER}: give that file, or the model's folder")
    with validating(path):
        added = _AddedTokens.model_validate(fields).added_tokens
    del fields
    try:
        tokenizer = Tokenizer.from_str(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except BaseException as error:
        # The library raises plain `Exception`, and a Rust panic is not even that.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        raise InputError(f"{path} is not a usable {TOKENIZER}: {str(error)[:200]}") from None
    return tokenizer.get_vocab(with_added_tokens=True), added
