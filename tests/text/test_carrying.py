"""Vectors carried from one tokenizer to another, against a plain reading of the rule."""

import base64
import io
import re
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import sentencepiece
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from primezeta import InputError
from primezeta.inputs.carrying import carry_over
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from primezeta.inputs.weights.matrix import Matrix

BYTE_OF = {letter: byte for byte, letter in bytes_to_unicode().items()}
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
PROSE = [
    "0 The quick brown fox jumps over the lazy dog, and the dog is not minding it.",
    "0 Riemann wrote on the number of primes (below a bound) in Göttingen.",
    "0 Déjà vu: naïve façades of the nation. 素数",
    "0 Reading and writing, testing and resting; the other brothers were there.",
]


def trained(model, trainer, normalizer, pre_tokenizer, **options):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator(PROSE, trainer(show_progress=False, **options))
    return tokenizer


def byte_level(size, normalizer=None):
    words = pre_tokenizers.ByteLevel(add_prefix_space=True)
    options = {"vocab_size": size, "initial_alphabet": [*BYTE_OF]}
    return trained(models.BPE(), trainers.BpeTrainer, normalizer, words, **options)


def tiktoken_file(path):
    with path.open("wb") as file:
        for text, rank in byte_level(300).get_vocab().items():
            file.write(b"%s %d\n" % (base64.b64encode(bytes(map(BYTE_OF.get, text))), rank))
    (path.parent / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "PreTrainedTokenizerFast"}'
    )
    return path.parent


def sentencepiece_file(path, **options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE),
        model_writer=(model := io.BytesIO()),
        minloglevel=2,
        **options,
    )
    path.write_bytes(model.getvalue())
    return path


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    def file():
        return tmp_path_factory.mktemp("tokenizer") / "tokenizer.model"

    gpt = byte_level(340)
    gpt.add_special_tokens(["<|endoftext|>", "<|tool|>"])
    llama = trained(
        models.BPE(unk_token="<unk>", byte_fallback=True),
        trainers.BpeTrainer,
        None,
        pre_tokenizers.Metaspace(),
        vocab_size=360,
        special_tokens=["<unk>", "</s>", *BYTE_TOKENS],
    )
    llama = Tokenizer(llama.model)
    llama.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    # Whole scores, so that a tie is decided alike after any prefix.
    pieces = sorted(set(llama.get_vocab()) - {"<unk>", *BYTE_TOKENS})
    t5 = Tokenizer(models.Unigram([("<oov>", 0), *((p, -9 - len(p) % 3) for p in pieces)], 0))
    t5.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Strip()])
    t5.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    bert = trained(
        models.WordPiece(),
        trainers.WordPieceTrainer,
        normalizers.BertNormalizer(),
        pre_tokenizers.BertPreTokenizer(),
        vocab_size=110,
        special_tokens=["[UNK]", "[SEP]"],
    )
    sources = {
        "bytes": gpt,
        "bytes, lower case": byte_level(280, normalizers.Lowercase()),
        "bytes, tiktoken": tiktoken_file(file()),
        "llama": llama,
        "t5": t5,
        "bpe": sentencepiece_file(file(), model_type="bpe", vocab_size=350, byte_fallback=True),
        "unigram": sentencepiece_file(file(), vocab_size=70, hard_vocab_limit=False),
        "bert": bert,
    }
    return {name: read_tokenizer(source) for name, source in sources.items()}


def is_special(text):
    return re.fullmatch(r"<[^0].*>|\[.+\]", text)


def plain_bytes(kind, text):
    if kind.startswith("bytes"):
        return bytes(map(BYTE_OF.get, text))
    if text in BYTE_TOKENS:
        return bytes([BYTE_TOKENS.index(text)])
    if kind == "bert":
        text = text[2:] if text.startswith("##") else " " * bool(re.match("[0-9a-z]", text)) + text
    return text.replace("▁", " ").encode()


def vectors(tokens):
    """Of such unlike sizes that a sum in another order or in float32 has other bits."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(tokens.size, 9)) * 10.0 ** rng.integers(-6, 6, (tokens.size, 9))


def test_every_kind_of_tokenizer_is_carried_to_every_other(kinds):
    seen = set()
    for (model, theirs), (table, ours) in permutations(kinds.items(), 2):
        values = vectors(theirs).astype(np.float32)
        matrix = carry_over(Matrix.of("m", values), theirs, ours)
        rows = np.concatenate([matrix.rows(slice(at, at + 50)) for at in range(0, ours.size, 50)])
        assert rows.shape == matrix.shape == (ours.size, 9)
        ordinary = [text for text in theirs.texts if not is_special(text)]
        meant = {text: plain_bytes(model, text) for text in sorted(ordinary, key=len)}
        (before,) = theirs.as_read.encode(["0"])
        for token, text in enumerate(ours.texts):
            if is_special(text):
                continue
            data = plain_bytes(table, text)
            if same := [their for their in meant if meant[their] == data]:
                composed, pieces = False, [text if text in same else same[0]]
            elif re.fullmatch(r" ?[^\W\d]+[.,]?|[(),.:;]", word := data.decode(errors="replace")):
                # After a 0, which no token here joins, it is in the middle of a text.
                (ids,) = theirs.as_read.encode(["0" + word])
                pieces = [theirs.texts[n] for n in ids[len(before) :] if theirs.texts[n] in meant]
                pieces = pieces if set(pieces) - {"▁"} else []
                composed = bool(pieces)
            else:
                continue
            total = [0.0] * 9
            for piece in pieces:
                row = values[theirs.texts.index(piece)].tolist()
                total = [a + b for a, b in zip(total, row, strict=True)]
            expected = composed, [value / max(len(pieces), 1) for value in total]
            assert (matrix.composed[token], rows[token].tolist()) == expected, (model, table, text)
            if len(pieces) > 2:
                seen |= {("from", model), ("to", table)}
    assert len(seen) == 2 * len(kinds)


def sources(theirs, data, rows=None):
    """The model's tokens that go into a byte-level token's row, or into a special token's."""
    text = data if isinstance(data, str) else "".join(map(bytes_to_unicode().get, data))
    table = Tokenizer(models.BPE({text: 1}, []))
    table.pre_tokenizer = pre_tokenizers.ByteLevel()
    if isinstance(data, str):
        table.add_special_tokens([text])
    one_hot = Matrix.of("m", np.eye(theirs.size)[:rows])
    matrix = carry_over(one_hot, theirs, read_tokenizer(table))
    unused, row = matrix.rows(slice(0, 2))
    assert not unused.any()
    return {theirs.texts[n] for n in np.flatnonzero(row)}


@pytest.mark.parametrize(
    ("models", "data", "expected"),
    [
        (["llama", "bpe"], b"a\xf0\x9f", {"a", "<0xF0>", "<0x9F>"}),
        (["llama", "bpe"], "🙂".encode(), {"<0xF0>", "<0x9F>", "<0x99>", "<0x82>"}),
        (["llama", "bpe"], b"a", {"a"}),
        (["llama", "bpe", "t5", "unigram"], b"  ", {"▁"}),
        (["bytes", "bytes, tiktoken"], b"\xf0\x9f", {"ð", "Ł"}),
        (["bytes, lower case"], b"Q\xc0", {"q", "À"}),
        (["t5", "unigram"], "🙂z".encode() + b"\xf0", {"z"}),
        (["t5", "unigram", "bert"], " 🙂".encode(), set()),
        (["t5", "unigram", "bert"], b" \xe2\x80", set()),
        (["bert"], b" Q", {"q"}),
        (["bert"], b"Z, Q", {"##z", ",", "q"}),
        (["bert"], b"\n", set()),
        (["bytes"], "<|tool|>", {"<|tool|>"}),
        (["bytes"], "</s>", {"<|endoftext|>"}),
        (["llama", "bpe", "t5"], "<|endoftext|>", {"</s>"}),
        (["bert"], "<|endoftext|>", {"[SEP]"}),
        (["bytes", "llama", "bert"], "<|im_start|>", set()),
    ],
)
def test_broken_unknown_and_special_tokens(kinds, models, data, expected):
    for model in models:
        assert sources(kinds[model], data) == expected, model


def test_a_token_without_a_row_in_the_model_is_not_used(kinds):
    assert sources(kinds["bytes"], "<|tool|>", rows=-1) == set()


def test_the_same_tokens_keep_their_rows(kinds):
    for tokens in kinds.values():
        values = vectors(padded := tokens.resized(tokens.size + 3))
        matrix = Matrix.of("m", values)
        assert carry_over(matrix, tokens, padded) is matrix
        longer = carry_over(matrix, padded, tokens.resized(tokens.size + 5))
        assert not longer.composed.any()
        assert not longer.rows(slice(tokens.size, tokens.size + 5)).any()
        assert np.array_equal(longer.rows(slice(0, tokens.size)), values[:-3])


def test_no_row_is_read_until_one_is_asked_for(kinds):
    matrix = Matrix.of("m", vectors(kinds["t5"]))
    unread = replace(matrix, rows=lambda _: pytest.fail("read a row"))
    assert carry_over(unread, kinds["t5"], kinds["bert"]).shape == (kinds["bert"].size, 9)


def test_tokenizers_of_another_kind_are_refused(kinds):
    ends = Tokenizer(models.BPE({"a": 0, "a</w>": 1}, [], end_of_word_suffix="</w>"))
    for other in map(read_tokenizer, (ends, transformers.ByT5Tokenizer())):
        for theirs, ours in permutations((other, kinds["bytes"])):
            with pytest.raises(InputError, match="cannot be carried to or from the given"):
                carry_over(Matrix.of("m", vectors(theirs)), theirs, ours)
