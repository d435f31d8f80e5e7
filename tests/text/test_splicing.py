"""A long text is encoded in blocks, and must get the ids that it has when encoded whole."""

import random
from functools import cache

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from primezeta import InputError
from primezeta.inputs.corpus import batches
from primezeta.inputs.corpus.reader import documents_in
from primezeta.text import splicing
from primezeta.text.encoder import Encoder, open_encoder
from primezeta.text.ids import read_corpus

_RANDOM = random.Random(0)
_WORDS = ["".join(_RANDOM.choices("abcdefgé", k=_RANDOM.randint(1, 9))) for _ in range(80)]
TEXTS = {
    "prose": "".join(w + _RANDOM.choice([" ", " ", "  ", ".\n\n"]) for w in _WORDS * 25),
    "no spaces": "".join(_RANDOM.choices(["的", "一是", "不了", "人", "。"], k=8000)),
    "a run": "b c" + "a" * 9001 + " b",
    "digits": "b " + "".join(_RANDOM.choices("0123456789", k=9001)),
    "blank": "ab" + " " * 7000 + "cd\n" + "\n" * 3000,
    "added tokens": "ab<end of text>" * 700,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(batches, "BLOCK_CHARACTERS", 2048)


@cache
def trained(kind):
    tokenizer = Tokenizer(models.BPE(unk_token="?", fuse_unk=True))
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["?"], show_progress=False)
    if kind == "prefix space":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    elif kind == "one word":
        steps = [normalizers.Strip(), normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    elif kind == "digits in threes":
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\d{1,3}| ?\w+|\s+"), "isolated")
    else:
        tokenizer.model = models.WordPiece(unk_token="?")
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(
            vocab_size=400, special_tokens=["?"], show_progress=False
        )
    tokenizer.train_from_iterator([text[:600] for text in TEXTS.values()], trainer)
    tokenizer.add_tokens(["<end of text>"])
    return open_encoder(tokenizer)


def in_blocks(text, encoder, longest=None):
    def encode(texts):
        assert longest is None or max(map(len, texts)) <= longest
        return encoder.encode(texts)

    (ids,) = documents_in(read_corpus([{"text": text}], 10**6, Encoder(encode)))
    return ids.tolist()


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("kind", ["prefix space", "one word", "digits in threes", "word pieces"])
def test_cuts_change_no_id(kind, name):
    encoder, text = trained(kind), TEXTS[name]
    longest = 3000 if name in ("prose", "no spaces") else None
    assert in_blocks(text, encoder, longest) == encoder.encode([text])[0]


def test_a_tokenizer_that_refuses_half_a_word_is_given_none():
    tokenizer = Tokenizer(models.WordLevel({"four": 0, "score": 1, "seven": 2}))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    assert in_blocks("four score\nseven " * 900, open_encoder(tokenizer)) == [0, 1, 2] * 900


def test_a_stretch_that_no_cut_leaves_alone_is_encoded_whole_up_to_a_limit(monkeypatch):
    def encode(texts):
        return [[len(word) for word in text.split() for _ in word] for text in texts]

    monkeypatch.setattr(splicing, "MAX_UNCUT_CHARACTERS", 12_000)
    around = "one three " * 2000
    text = f"{around}{'x' * 7000} {around}"
    assert in_blocks(text, Encoder(encode), 12_000) == encode([text])[0]
    with pytest.raises(InputError, match="limit of 12,000 characters"):
        in_blocks(around + "x" * 20_000, Encoder(encode))
