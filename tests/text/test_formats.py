"""Every format of tokenizer gives the tokens and the ids that transformers gives."""

import base64
import io
import json
import pickle
import shutil
from pathlib import Path

import pytest
import regex
import sentencepiece
import transformers
from huggingface_hub import hf_hub_download
from tiktoken_ext import openai_public
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from primezeta import InputError, VerificationError, construct, load
from primezeta.inputs.tokenizer import vocabulary
from primezeta.inputs.tokenizer.model_files import tokenizer_files
from primezeta.inputs.tokenizer.token_map import fingerprint, read_tokenizer
from primezeta.text.encoder import open_encoder
from store.helpers import edit_json

PROSE = [
    "The quick brown fox jumps over the lazy dog, and the dog doesn't mind.",
    "In 1859 Riemann wrote on the number of primes below 1000000.",
    "Déjà vu: naïve façades. 素数は無限にある。",
]
TEXTS = [*PROSE, "", "Two  spaces,\ta tab\n\nand a new line 🙂", "a<img>b<img>", "a <pad> b</s>"]


def write(folder, **settings):
    for name, fields in settings.items():
        (folder / f"{name}.json").write_text(json.dumps(fields))
    return folder


def assert_agrees(source, reference, texts=TEXTS):
    assert open_encoder(source).encode(texts) == [
        reference.encode(text, add_special_tokens=False) for text in texts
    ]
    by_id = {token: text for text, token in reference.get_vocab().items()}
    assert read_tokenizer(source).sha256 == fingerprint([*map(by_id.get, range(max(by_id) + 1))])


def trained_bpe():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=300, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(PROSE, trainer)
    return tokenizer


def save_json(folder):
    trained_bpe().save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


def save_pair(folder):
    trained_bpe().model.save(str(folder))
    return folder / "vocab.json"


def save_tiktoken(folder):
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    ranks = sorted((rank, text) for text, rank in trained_bpe().get_vocab().items())
    lines = [b"%s %d\n" % (base64.b64encode(bytes(map(byte_of.get, t))), n) for n, t in ranks]
    (folder / "tokenizer.model").write_bytes(b"".join(lines))
    return folder / "tokenizer.model"


def save_sentencepiece(folder):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE),
        model_writer=model,
        model_type="bpe",
        vocab_size=90,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    return folder / "tokenizer.model"


IMG = {"content": "<img>", "special": True}


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_config": {"added_tokens_decoder": {"300": IMG}}},
        {"tokenizer_config": {"added_tokens_decoder": {"305": IMG}, "pad_token": "<pad>"}},
        {"tokenizer_config": {"additional_special_tokens": ["<img>"], "eos_token": "</s>"}},
        {
            "tokenizer_config": {
                "image_token": "<img>",
                "pad_token": "<pad>",
                "add_bos_token": False,
            }
        },
        {"tokenizer_config": {"extra_special_tokens": {"image_token": "<img>"}}},
        {"added_tokens": {"<img>": 301, "<pad>": 300}},
        {
            "special_tokens_map": {
                "pad_token": {"content": "<pad>", "lstrip": True, "rstrip": True},
                "eos_token": "</s>",
                "additional_special_tokens": ["<img>"],
            }
        },
    ],
)
def test_tokens_that_only_the_settings_add(tmp_path, settings):
    save_json(tmp_path)
    write(tmp_path, **settings)
    assert len(open_encoder(tmp_path).encode(["a<img>b<img>"])[0]) == 4
    assert_agrees(tmp_path, transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path))
    assert sorted(tokenizer_files(tmp_path)) == sorted(tmp_path.iterdir())


def test_special_tokens_are_cut_up_if_the_settings_say_so(tmp_path):
    save_json(tmp_path)
    whole = open_encoder(write(tmp_path, tokenizer_config={"pad_token": "<img>"}))
    write(tmp_path, tokenizer_config={"pad_token": "<img>", "split_special_tokens": True})
    assert_agrees(tmp_path, transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path))
    assert open_encoder(tmp_path).encode(TEXTS) != whole.encode(TEXTS)


@pytest.mark.parametrize("name", ["GPT2Tokenizer", "PreTrainedTokenizerFast"])
def test_the_config_may_ask_for_a_leading_space(tmp_path, name):
    save_json(tmp_path)
    settings = {"tokenizer_class": name, "add_prefix_space": True, "eos_token": "<|endoftext|>"}
    write(tmp_path, tokenizer_config=settings)
    assert_agrees(tmp_path, transformers.AutoTokenizer.from_pretrained(tmp_path))


def test_the_config_may_keep_capitals(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "The"]
    ids = {word: n for n, word in enumerate(words)}
    transformers.BertTokenizer(ids, do_lower_case=True).save_pretrained(tmp_path)
    assert open_encoder(tmp_path).encode(["The"]) == [[5]]
    edit_json(tmp_path / "tokenizer_config.json", lambda file: file.update(do_lower_case=False))
    assert_agrees(tmp_path, transformers.AutoTokenizer.from_pretrained(tmp_path))


def test_another_kind_of_bpe_gives_its_tokens_but_is_not_guessed_at(tmp_path):
    write(tmp_path, vocab={"a": 0, "b</w>": 1, "ab</w>": 2})
    (tmp_path / "merges.txt").write_text("a b</w> 17\n")
    assert read_tokenizer(tmp_path).texts == ["a", "b</w>", "ab</w>"]
    with pytest.raises(InputError, match="not a byte-level BPE"):
        open_encoder(tmp_path).encode(["ab"])


def test_dropout_truncation_and_padding_are_off(tmp_path):
    path = save_json(tmp_path)
    plain = open_encoder(path)
    edit_json(path, lambda file: file["model"].update(dropout=0.9))
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=3)
    tokenizer.save(str(path))
    for encoder in (open_encoder(path), open_encoder(tokenizer)):
        assert encoder.encode(TEXTS) == plain.encode(TEXTS)


@pytest.mark.parametrize(
    "names",
    [
        ("vocab.json", "merges.txt"),
        ("my-vocab.json", "my-merges.txt"),
        ("encoder.json", "vocab.bpe"),
    ],
)
def test_a_bpe_pair_is_read_from_either_file_or_the_folder(tmp_path, names):
    save_pair(tmp_path)
    for usual, name in zip(("vocab.json", "merges.txt"), names, strict=True):
        (tmp_path / usual).rename(tmp_path / name)
    for source in (tmp_path, *tmp_path.iterdir()):
        assert_agrees(source, transformers.PreTrainedTokenizerFast(tokenizer_object=trained_bpe()))


def test_a_tiktoken_file_is_read_as_transformers_converts_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    # Older versions of tiktoken need another package to read a local file.
    monkeypatch.setattr("tiktoken.load.read_file", lambda path: Path(path).read_bytes())
    save_tiktoken(tmp_path)
    settings = {"added_tokens_decoder": {"302": IMG}, "tokenizer_class": "PreTrainedTokenizerFast"}
    write(tmp_path, tokenizer_config=settings)
    reference = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    if reference.backend_tokenizer.pre_tokenizer is None:
        pytest.skip("this transformers drops the spaces of a tiktoken file, as 5.0 does")
    assert_agrees(tmp_path, reference)


def test_a_tiktoken_file_that_nobody_published_gives_tokens_but_is_not_guessed_at(tmp_path):
    assert read_tokenizer(save_tiktoken(tmp_path)).size == 300
    with pytest.raises(InputError, match="does not say how text is cut into words"):
        open_encoder(tmp_path).encode(["a"])


@pytest.mark.parametrize(
    ("name", "tokens"), [("r50k_base", 50_256), ("cl100k_base", 100_256), ("o200k_base", 199_998)]
)
def test_a_published_tiktoken_file_is_cut_by_its_own_pattern(monkeypatch, name, tokens):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
    patterns = getattr(openai_public, name)()["pat_str"], vocabulary._TIKTOKEN_PATTERNS[tokens]
    for text in [*TEXTS, "camelCase DON'T a/\n/b 12345 x\n  ", " \r\n\n a\t"]:
        theirs, ours = (regex.findall(pattern, text) for pattern in patterns)
        assert ours == theirs


def test_tokenizers_that_only_a_class_can_read(tmp_path):
    byt5 = transformers.ByT5Tokenizer()
    byt5.save_pretrained(tmp_path / "byt5")
    assert_agrees(tmp_path / "byt5", byt5)
    write(tmp_path, config={"model_type": "bert", "vocab_size": 7, "num_hidden_layers": 1})
    with pytest.raises(InputError, match="no tokenizer class of transformers that reads it"):
        read_tokenizer(tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\ndog\n")
    assert open_encoder(tmp_path).encode(["The dog barks"]) == [[5, 6, 1]]


def test_special_tokens_that_transformers_5_passes_over_keep_their_ids(tmp_path):
    save_json(tmp_path)
    key = "additional_special_tokens"
    write(tmp_path, tokenizer_config={key: ["<pad>"]}, special_tokens_map={key: ["<img>"]})
    assert read_tokenizer(tmp_path).texts[300:] == ["<pad>", "<img>"]


def test_a_sentencepiece_model_keeps_its_ids_and_finds_added_tokens(tmp_path):
    path = save_sentencepiece(tmp_path)
    model = sentencepiece.SentencePieceProcessor(str(path))
    assert read_tokenizer(path).texts == [model.id_to_piece(n) for n in range(90)]
    assert open_encoder(path).encode(PROSE) == model.encode(PROSE)
    write(tmp_path, added_tokens={"<img>": 90}, special_tokens_map={"pad_token": "<pad>"})
    assert read_tokenizer(tmp_path).texts[90:] == ["<img>", "<pad>"]
    assert open_encoder(tmp_path).encode(["the<img></s>dog<pad>", ""]) == [
        [*model.encode("the"), 90, 2, *model.encode("dog"), 91],
        [],
    ]


def test_a_file_whose_model_renumbers_it_is_not_read_alone(tmp_path):
    path = save_sentencepiece(tmp_path)
    pieces = read_tokenizer(path).texts
    write(tmp_path, tokenizer_config={"pad_token": "<pad>"})
    for beside in (pieces, ["other"], ["<pad>", *pieces]):
        ids = {piece: n for n, piece in enumerate(beside)}
        assert read_tokenizer(path).texts == pieces
        Tokenizer(models.WordLevel(ids, "<unk>")).save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "fairseq").mkdir()
    alone = shutil.copy(path, tmp_path / "fairseq/sentencepiece.bpe.model")
    for source in (path, alone, alone.parent):
        with pytest.raises(InputError, match="numbers its tokens otherwise than its model"):
            read_tokenizer(source)


def test_a_tokenizers_own_code_is_not_run(tmp_path):
    path = save_sentencepiece(tmp_path)
    pieces = read_tokenizer(path).texts
    (tmp_path / "own.py").write_text("raise SystemExit")
    code = {"auto_map": {"AutoTokenizer": ["own.Own", None]}}
    for settings in ({"tokenizer_class": "Own"}, {"tokenizer_class": "Own"} | code):
        assert read_tokenizer(write(tmp_path, tokenizer_config=settings)).texts == pieces


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("XLMRobertaTokenizer", "sentencepiece.bpe.model"),
        ("LlamaTokenizer", "tokenizer.model"),
        ("GPTSw3Tokenizer", "spiece.model"),
    ],
)
def test_a_tokenizer_class_has_its_say(tmp_path, name, file):
    save_sentencepiece(tmp_path).rename(tmp_path / file)
    write(tmp_path, tokenizer_config={"tokenizer_class": name})
    assert_agrees(tmp_path, transformers.AutoTokenizer.from_pretrained(tmp_path))


@pytest.mark.parametrize(
    ("save", "settings"),
    [
        (save_json, {}),
        (save_tiktoken, {"tokenizer_class": "PreTrainedTokenizerFast"}),
        (save_pair, {}),
        (save_pair, {"tokenizer_class": "GPT2Tokenizer"}),
    ],
)
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_bom_line_ends_and_empty_lines_change_nothing(tmp_path, save, settings, newline):
    save(write(tmp_path, tokenizer_config=settings))
    tokens, encoder = read_tokenizer(tmp_path), open_encoder(tmp_path)
    for path in tmp_path.iterdir():
        path.write_text(path.read_text("utf-8") + "\n\n", encoding="utf-8-sig", newline=newline)
    assert read_tokenizer(tmp_path) == tokens
    assert open_encoder(tmp_path).encode(TEXTS) == encoder.encode(TEXTS)


@pytest.mark.parametrize(
    ("save", "name", "damage", "message"),
    [
        (save_sentencepiece, "tokenizer.model", lambda b: b[:500], "is truncated, or is no"),
        (save_tiktoken, "tokenizer.model", lambda b: b[:-6], "line 300 is not"),
        (save_tiktoken, "tokenizer.model", lambda b: b[:-2], "gives a rank twice"),
        (save_tiktoken, "tokenizer.model", lambda b: b + b"AAAA 9999999999", "over the limit"),
        (save_pair, "merges.txt", lambda b: b + b"alone\n", "line 46 is not two tokens"),
        (save_pair, "merges.txt", lambda b: b + b"no such\n", "out of vocabulary"),
        (save_pair, "merges.txt", lambda _: b"", "is empty"),
        (save_pair, "vocab.json", lambda b: b[:500], "is truncated"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, save, name, damage, message):
    save(tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_tokenizer(tmp_path)


def test_files_that_leave_a_doubt_are_refused(tmp_path):
    save_pair(tmp_path)
    (tmp_path / "merges.txt").unlink()
    with pytest.raises(InputError, match=r"vocab\.json is no .* with its merges\.txt"):
        read_tokenizer(tmp_path)
    (tmp_path / "vocab.json").unlink()
    for name in ("de.model", "en.model"):
        save_sentencepiece(tmp_path).rename(tmp_path / name)
    with pytest.raises(InputError, match=r"both de\.model and en\.model could be"):
        read_tokenizer(tmp_path)


def live_tokenizers(folder):
    plain = trained_bpe()
    plain.add_tokens(["<img>"])
    plain.model.dropout = 0.9
    plain.enable_truncation(3)
    yield plain
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=trained_bpe(), eos_token="</s>")
    wrapped.pad_token = "<pad>"  # It gets an id only when the saved files are read.
    wrapped(PROSE, truncation=True, max_length=3)
    yield wrapped
    yield transformers.ByT5Tokenizer()
    yield transformers.GPTSw3Tokenizer(str(save_sentencepiece(folder)))


@pytest.mark.filterwarnings("ignore:the corpus has only")
def test_a_live_tokenizer_is_read_as_its_saved_files_are_and_left_alone(tmp_path):
    for number, live in enumerate(live_tokenizers(tmp_path)):
        (saved := tmp_path / str(number)).mkdir()
        before = pickle.dumps(live)
        tokens, ids = read_tokenizer(live), open_encoder(live).encode(TEXTS)
        book = construct(None, 3, "context", corpus={"text": PROSE}, tokenizer=live)
        assert pickle.dumps(live) == before
        if isinstance(live, Tokenizer):
            live.save(str(saved / "tokenizer.json"))
        else:
            live.save_pretrained(saved)
        assert (tokens.sha256, tokens.warnings) == (read_tokenizer(saved).sha256, [])
        assert ids == open_encoder(saved).encode(TEXTS)
        pickle.loads(pickle.dumps(book)).save(saved / "book")
        for given in (live, saved):
            again = load(saved / "book", rebuild=True, corpus={"text": PROSE}, tokenizer=given)
            assert again.digest == book.digest
    with pytest.raises(VerificationError, match="the given GPTSw3Tokenizer is not the tokenizer"):
        load(tmp_path / "0/book", tokenizer=live)


def test_an_object_that_is_no_usable_tokenizer_is_refused():
    custom = trained_bpe()
    custom.pre_tokenizer = pre_tokenizers.PreTokenizer.custom(object())
    for given, revision, cause in [
        (custom, None, "cannot be saved"),
        ({"a": 0}, None, "is a dict: give a path"),
        (trained_bpe(), "main", "a revision needs a Hugging Face name"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_tokenizer(given, revision)


def from_the_hub(name):
    try:
        return tokenizer_files(name)
    except InputError as error:
        if "cannot be reached" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "google-t5/t5-small",
        "google-bert/bert-base-uncased",
    ],
)
def test_real_tokenizers_agree_with_transformers(name):
    folder = from_the_hub(name)[0].parent
    texts = [*TEXTS, "a <mask> [MASK] <|endoftext|> <|im_start|>user <extra_id_3>"]
    assert_agrees(folder, transformers.AutoTokenizer.from_pretrained(folder), texts)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("openai-community/gpt2", ["vocab.json", "merges.txt"]),
        ("google-t5/t5-small", ["spiece.model", "config.json"]),
    ],
)
def test_real_older_files_have_the_converted_fingerprint(tmp_path, name, files):
    converted = from_the_hub(name)[0].parent
    for file in files:
        shutil.copy(hf_hub_download(name, file), tmp_path)
    older, newer = read_tokenizer(tmp_path), read_tokenizer(converted)
    assert (older.size, older.sha256) == (newer.size, newer.sha256)
    texts = [*PROSE, "a<|endoftext|>b"]
    assert open_encoder(tmp_path).encode(texts) == open_encoder(converted).encode(texts)
