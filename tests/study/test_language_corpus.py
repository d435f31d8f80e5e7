import hashlib
import json

import numpy as np
import pytest
import yaml

from census.helpers import word_tokenizer
from primezeta.errors import InputError
from primezeta.inputs.corpus import batches
from primezeta.study.source import open_study
from primezeta.study.tasks.language import TASK, corpus
from primezeta.study.tasks.language.corpus import read_documents
from study.helpers import design

SPLITS = ("train", "validation", "test", "transfer")
DOCUMENTS = [[1 + (number * at) % 250 for at in range(30)] for number in range(1, 25)]
TEXTS = [" ".join(f"w{token}" for token in ids) for ids in DOCUMENTS]


def study(base, files, tokens=300, **settings):
    for name, text in files.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_text(text)
    word_tokenizer([f"w{token}" for token in range(1, tokens)]).save(str(base / "words.json"))
    settings = {"corpus": "texts", "scale": 1, "tied_head": False, "context": 2} | settings
    content = design({"other": {"freeze": True}}, task="language_model", settings=settings)
    content |= {"primary_metric": "loss", "smallest_difference": {"loss": 0.1}}
    (base / "a.yaml").write_text(yaml.safe_dump(content))
    return open_study(base / "a.yaml")


def prepare(base, files, **settings):
    facts = TASK.prepare(study(base, files, **settings).study.arm_settings(), base, base / "data")
    return facts, {s: [ids.tolist() for ids in read_documents(base / "data", s)] for s in SPLITS}


def rows(field, values):
    return "".join(json.dumps({field: value}) + "\n" for value in values)


def as_files():
    return {f"texts/doc{number}.txt": text for number, text in enumerate(TEXTS)}


@pytest.mark.filterwarnings("ignore:.*are left out. README.md")
def test_a_study_of_release_1_keeps_its_splits_hash_and_fingerprint(tmp_path):
    stray = {"texts/README.md": "w1", "texts/.ipynb_checkpoints/doc8-checkpoint.txt": "w1"}
    settings = {"tokenizer": "words.json", "max_documents": 12}
    facts, splits = prepare(tmp_path, as_files() | stray, **settings)
    numbers = {split: list(map(DOCUMENTS.index, splits[split])) for split in SPLITS}
    assert numbers == {
        "train": [0, 2, 4, 6, 8, 12, 14, 16, 20],
        "validation": [10],
        "test": [18],
        "transfer": [23],
    }
    assert (
        facts["Text SHA-256"] == "4ec39e1ada8bcfc44396d5bc28ef63ec2f7878416a1a5931292cd36cdc62caf9"
    )

    file = open_study(tmp_path / "a.yaml")
    assert file.study.sha256 == "924baa6e84c81fdf108cf16af84ec3728f81817aff5825422aee804994856e93"
    kept = [f"texts/doc{n}.txt" for n in sorted(n for split in numbers.values() for n in split)]
    digests = [hashlib.sha256((tmp_path / n).read_bytes()) for n in [*kept, "words.json"]]
    joined = "".join(digest.hexdigest() for digest in digests)
    assert file.data_sha256 == hashlib.sha256(joined.encode()).hexdigest()


@pytest.mark.parametrize("most", [None, 12])
def test_the_same_documents_give_the_same_splits_in_every_form(tmp_path, most):
    given = {"tokenizer": "words.json", "max_documents": most}
    _, expected = prepare(tmp_path / "files", as_files(), **given)
    shards = {f"texts/{n}.jsonl": rows("body", [*TEXTS[6 * n : 6 * n + 6], None]) for n in range(4)}
    _, splits = prepare(tmp_path / "shards", shards, **given, text_field="body")
    assert splits == expected

    ids = {"texts/a.jsonl": rows("input_ids", DOCUMENTS)}
    facts, splits = prepare(tmp_path / "ids", ids, max_documents=most)
    assert splits == expected
    assert facts["Tokenizer"] == "none; token ids were used as they are"
    assert "Text SHA-256" not in facts


def test_a_repeated_document_is_in_one_split_only(tmp_path):
    _, expected = prepare(tmp_path / "once", {"texts/a.jsonl": rows("input_ids", DOCUMENTS)})
    files = {f"texts/{n}.jsonl": "\n".join(map(str, DOCUMENTS[n:])) for n in range(4)}
    assert prepare(tmp_path / "often", files)[1] == expected


def test_one_file_is_cut_into_pieces_that_lose_no_token(tmp_path):
    ids = np.random.default_rng(0).permutation(np.arange(1, 3001))
    ids.astype("<u2").tofile(tmp_path / "train.bin")
    text = {"input.txt": " ".join(f"w{token}" for token in ids)}
    for name in ("input.txt", "train.bin"):
        _, splits = prepare(tmp_path, text, tokens=3001, corpus=name, tokenizer="words.json")
        joined = {split: np.concatenate(pieces) for split, pieces in splits.items()}
        assert sorted(np.concatenate(list(joined.values()))) == sorted(ids)
        assert np.array_equal(joined["transfer"], ids[-len(joined["transfer"]) :])
        assert len(joined["train"]) == pytest.approx(0.72 * 3000, rel=0.02)
    assert "BPE" in prepare(tmp_path, {}, corpus="input.txt", vocabulary=300)[0]["Tokenizer"]


def test_a_large_tokenizer_sets_the_vocabulary_unless_the_file_does(tmp_path):
    given = {"tokens": 5000, "tokenizer": "words.json"}
    assert study(tmp_path, {}, **given).study.arm_settings().vocabulary == 5000
    with pytest.raises(InputError, match="vocabulary: 5000"):
        prepare(tmp_path, as_files(), **given, vocabulary=4096)


def test_only_the_documents_that_are_kept_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "MAX_HELD", 300)
    monkeypatch.setattr(batches, "BLOCK_CHARACTERS", 50)
    files = {"texts/a.jsonl": rows("input_ids", DOCUMENTS)}
    assert prepare(tmp_path, files, max_documents=4)[1]["transfer"] == DOCUMENTS[-1:]
    with pytest.raises(InputError, match="limit of 300 characters or ids: set `max_documents`"):
        prepare(tmp_path, files)


def test_an_index_is_among_the_sources(tmp_path):
    settings = study(tmp_path, {"texts/a.bin": "", "texts/a.idx": ""}).study.arm_settings()
    assert [path.name for path in TASK.sources(settings, tmp_path)] == ["a.bin", "a.idx"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"texts/a.txt": "w1 w2 w3", "texts/b.jsonl": "[1]"}, "name the ids' `tokenizer`"),
        ({"texts/a.txt": ""}, "too few tokens"),
        ({"texts/a.jsonl": "[1, 5000]"}, "token id 5000"),
    ],
)
def test_an_unusable_corpus_is_refused(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        prepare(tmp_path, files)
