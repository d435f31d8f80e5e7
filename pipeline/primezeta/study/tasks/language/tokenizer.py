"""A study's tokenizer: the one that it names, or a BPE that it trains."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from primezeta._util.atomic import write_atomically
from primezeta.errors import InputError
from primezeta.inputs.corpus.files import entry_path
from primezeta.inputs.tokenizer.model_files import find_model_files, tokenizer_files
from primezeta.inputs.tokenizer.token_map import TokenMap, read_tokenizer
from primezeta.text.encoder import Encoder, encoder_of, open_encoder

_PIECE = 1 << 20


class StudyTokenizer(NamedTuple):
    encoder: Encoder
    description: str


def rows_needed(source: str, base: Path) -> int:
    return _rows(read_tokenizer(located(source, base)))


def local_files(source: str, base: Path) -> list[Path]:
    """The files that fingerprint a tokenizer. One on Hugging Face has none."""
    if not (base / source).exists():
        return []
    main = find_model_files(str(base / source), None).tokenizer
    # Release 1 read only a tokenizer.json, and its studies hold the fingerprint of that alone.
    is_whole = main.suffix == ".json" and not main.name.endswith(("vocab.json", "encoder.json"))
    return [main] if is_whole else tokenizer_files(str(base / source), None)


def open_given(source: str, vocabulary: int, base: Path, data: Path) -> StudyTokenizer:
    tokens = read_tokenizer(located(source, base))
    if (rows := _rows(tokens)) > vocabulary:
        raise InputError(f"{source} needs `vocabulary: {rows}` or more, not {vocabulary}")
    file = find_model_files(tokens.source, tokens.commit).tokenizer
    if file.suffix == ".json" and not file.name.endswith(("vocab.json", "encoder.json")):
        write_atomically(data / "tokenizer.json", file.read_text(encoding="utf-8-sig"))
    origin = f"{source} at {tokens.commit}" if tokens.commit else source
    return StudyTokenizer(
        open_encoder(tokens.source, tokens.commit), f"{origin}, {tokens.tokens:,} tokens"
    )


def train_bpe(texts: Sequence[str], vocabulary: int, data: Path) -> StudyTokenizer:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary, initial_alphabet=alphabet, show_progress=False
    )
    # The library needs over 100 bytes a character for the text in hand.
    pieces = (text[at : at + _PIECE] for text in texts for at in range(0, len(text), _PIECE))
    tokenizer.train_from_iterator(pieces, trainer)
    write_atomically(data / "tokenizer.json", tokenizer.to_str())
    return StudyTokenizer(
        encoder_of(tokenizer),
        f"byte-level BPE trained on the training split, {tokenizer.get_vocab_size():,} tokens",
    )


def located(source: str, base: Path) -> str:
    """A path from the study file's folder, or else a name on Hugging Face."""
    path = base / entry_path(source)
    return str(path) if path.exists() or source.startswith((".", "/", "~")) else source


def _rows(tokens: TokenMap) -> int:
    """A study's model is its own, so it has a row for every token, and no spare ones."""
    used = (at for at, text in enumerate(tokens.texts) if text is not None)
    return 1 + max((*used, *tokens.left_out), default=0)
