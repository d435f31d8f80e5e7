"""Which files of a folder are counted, and what `datasets` itself writes."""

import gzip
import warnings

import datasets
import numpy as np
import pytest
import torch

from census.helpers import word_tokenizer
from primezeta import CodebookWarning, InputError
from primezeta.inputs.corpus.files import list_files
from primezeta.inputs.corpus.reader import documents_in
from primezeta.text.counting import count_corpus
from primezeta.text.encoder import open_encoder
from primezeta.text.ids import read_corpus

ENCODER = open_encoder(word_tokenizer([f"w{token}" for token in range(1, 100)]))
PADDED = {
    "input_ids": [[5, 7, 9, 0, 0], [0, 0, 0, 4, 0], [0, 0, 0, 0, 0]],
    "attention_mask": [[1, 1, 1, 0, 0], [0, 0, 0, 1, 1], [0, 0, 0, 0, 0]],
}


def create(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("w1 w2" * (1 if name.endswith(".py") else 2))


def listed(folder, entry):
    return " ".join(str(file.relative_to(folder)) for file in list_files([entry], folder))


def read(corpus, **options):
    return [ids.tolist() for ids in documents_in(read_corpus(corpus, 100, **options))]


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("train.bin", "val.bin prepare.py readme.md input.txt meta.pkl train_log.txt"),
        ("train.bin", "input.txt"),
        ("web_train_01.bin web_train_02.bin", "web_val_00.bin"),
        ("wiki.train.raw", "wiki.valid.raw wiki.test.raw"),
        ("wikiTrain.txt", "wikiValid.txt PTBTest.txt"),
        ("europarl.txt latest.txt", "newstest2014.txt evals/a.txt valsplit.txt"),
        ("childes.train", "childes.dev childes.test"),
        ("data/train-00000-of-00001.parquet", "data/validation-00000-of-00001.parquet README.md"),
        ("train/a.jsonl.gz", "Test/a.jsonl.gz dataset_infos.json"),
        ("contest.txt interval.txt", "Held-Out.txt holdout/a.txt eval2.txt TestSet.txt LICENSE"),
        ("a.jsonl b.txt c", "train.py run.sh config.yaml tokenizer.json notes.txt"),
        ("a.md training.md", "README.md prepare.py"),
    ],
)
def test_held_out_and_stray_files_stay_out_unless_asked_for(tmp_path, wanted, others):
    create(tmp_path, f"{wanted} {others}")
    for entry in (".", "*", "**/*"):
        with pytest.warns(CodebookWarning, match="left out") as caught:
            assert listed(tmp_path, entry) == wanted
        assert all(name in str(caught[0].message) for name in others.split())
    with warnings.catch_warnings(action="error"):
        assert sorted(listed(tmp_path, "**").split()) == sorted(f"{wanted} {others}".split())
        assert [listed(tmp_path, name) for name in others.split()] == others.split()


def test_a_held_out_split_is_read_where_the_entry_spells_it(tmp_path):
    create(tmp_path, "a/val_0.bin a/val_1.bin b/test/test-0.txt dev/train.txt dev/val.txt")
    assert listed(tmp_path, "a/val*") == "a/val_0.bin a/val_1.bin"
    assert listed(tmp_path, "b/test") == listed(tmp_path, "*/test/*") == "b/test/test-0.txt"
    with pytest.warns(CodebookWarning):
        assert listed(tmp_path, "dev") == "dev/train.txt"
    for entry in ("a", "a/*.bin", "b"):
        with pytest.raises(InputError, match="held-out or stray files"):
            listed(tmp_path, entry)


def test_a_folder_is_refused_if_most_of_it_would_be_left_out(tmp_path):
    create(tmp_path, "a.txt a.md b.md c.md d.md")
    with pytest.raises(InputError, match=r"mostly held-out or stray files: a\.md.*\*\* for all"):
        listed(tmp_path, ".")
    assert listed(tmp_path, "*.md") == "a.md b.md c.md d.md"


@pytest.mark.parametrize(
    "names",
    [
        "a.jsonl a.jsonl.gz",
        "a.txt.gz a.txt.zst",
        "a a.xz",
        "a.jsonl a.parquet",
        "a.jsonl a_text_document.bin",
    ],
)
def test_one_text_in_two_forms_is_refused(tmp_path, names):
    create(tmp_path, names)
    named = [] if names.endswith(("parquet", "bin")) else [names.split()]
    for entries in (["."], ["a*"], *named):
        with pytest.raises(InputError, match="counted twice"):
            list_files(entries, tmp_path)


def test_a_file_is_read_once_under_all_its_links(tmp_path):
    create(tmp_path, "a.txt")
    (tmp_path / "b.txt").hardlink_to(tmp_path / "a.txt")
    (tmp_path / "c.txt").symlink_to("a.txt")
    assert listed(tmp_path, ".") == "a.txt"


@pytest.mark.filterwarnings("ignore::primezeta.CodebookWarning")
def test_what_datasets_saves_is_read_without_its_other_splits(tmp_path):
    train = datasets.Dataset.from_dict({"text": ["w1 w2", "w3, w4\nw5"], "id": [1, 2]})
    test = datasets.Dataset.from_dict({"text": ["w9 w9"], "id": [3]})
    expected = ENCODER.encode(list(train["text"]))
    splits = datasets.DatasetDict(train=train, test=test)
    splits.save_to_disk(tmp_path / "disk", num_shards={"train": 2, "test": 1})
    # This leaves a copy of the rows in the folder.
    datasets.load_from_disk(tmp_path / "disk").map(lambda _: {"id": 0})
    assert list(tmp_path.glob("disk/train/cache-*.arrow"))
    assert read(tmp_path / "disk", encoder=ENCODER) == expected
    assert read(tmp_path / "disk/test", encoder=ENCODER) == [[9, 9]]
    for kind in ("json", "csv", "parquet"):
        for name, split in splits.items():
            getattr(split, f"to_{kind}")(tmp_path / kind / f"data/{name}-00000-of-00001.{kind}")
        create(tmp_path / kind, "README.md dataset_infos.json .gitattributes")
        assert read(tmp_path / kind, encoder=ENCODER) == expected


@pytest.mark.filterwarnings("ignore::primezeta.CodebookWarning")
@pytest.mark.parametrize("kind", [int, bool])
def test_padding_is_not_counted_in_any_form(tmp_path, kind):
    columns = PADDED | {"attention_mask": [list(map(kind, m)) for m in PADDED["attention_mask"]]}
    rows = datasets.Dataset.from_dict(columns)
    rows.save_to_disk(tmp_path / "disk")
    rows.to_json(tmp_path / "a.jsonl")
    rows.to_parquet(tmp_path / "b.parquet")
    tensors = {name: torch.tensor(column) for name, column in columns.items()}
    for corpus in (columns, tensors, rows, rows.with_format("numpy"), *tmp_path.iterdir()):
        for field in (None, "input_ids"):
            assert read(corpus, text_field=field) == [[5, 7, 9], [4, 0], []]
    assert read(rows[0]) == [[5, 7, 9]]
    assert read(rows.rename_column("input_ids", "ids"), text_field="ids")[0] == [5, 7, 9]
    for ids, mask in [("Input_IDs", "Attention_Mask"), ("input_ids", "input_mask")]:
        assert read(rows.rename_columns({"input_ids": ids, "attention_mask": mask}))[0] == [5, 7, 9]
    assert read(columns | {"labels": [[1], [2], [3]]}, text_field="labels") == [[1], [2], [3]]


def test_an_additive_mask_is_not_read_as_its_opposite(tmp_path):
    columns = {"input_ids": [[5, 7, 0]], "attention_mask": [[0, 0, -10000]]}
    datasets.Dataset.from_dict(columns).to_parquet(tmp_path / "a.parquet")
    for corpus in (columns, tmp_path / "a.parquet"):
        with pytest.raises(InputError, match="1 for a token and 0 for padding"):
            read(corpus)


def test_padding_without_a_mask_is_counted_and_pointed_out(tmp_path):
    ids = np.array([[5, 7, 9] + [0] * 9] * 8)
    np.save(tmp_path / "ids.npy", ids)
    for corpus in (ids, tmp_path / "ids.npy"):
        with pytest.warns(CodebookWarning, match="give an `attention_mask`"):
            assert read(corpus) == ids.tolist()
    with warnings.catch_warnings(action="error"):
        assert read({"input_ids": ids, "attention_mask": ids > 0}) == [[5, 7, 9]] * 8


def test_held_out_rows_stay_out_unless_their_file_is_named_for_them(tmp_path):
    splits = ["train", "Test", None, "validation", "web"]
    columns = {"input_ids": [[1], [2], [3], [4], [5]], "split": splits}
    rows = datasets.Dataset.from_dict(columns | {"text": ["w1", "w2", "w3", "w4", "w5"]})
    for kind in ("json", "csv", "parquet"):
        getattr(rows, f"to_{kind}")(tmp_path / f"all.{kind}")
    rows.to_json(tmp_path / "train_dev_test.jsonl")
    cases = [(corpus, ENCODER) for corpus in (rows, *tmp_path.iterdir())]
    for corpus, encoder in [*cases, (columns, None), (tmp_path / "all.parquet", None)]:
        with pytest.warns(CodebookWarning, match="are held out") as caught:
            assert read(corpus, encoder=encoder) == [[1], [3], [5]]
        assert sum(warning.category is CodebookWarning for warning in caught) == 2
    for name in ("test.parquet", "valid/0.parquet"):
        rows.select([1]).to_parquet(tmp_path / name)
        assert read(tmp_path / name) == [[2]]


def test_what_release_2_counted_can_be_counted_again(tmp_path):
    """The digests are release 2's, of the whole folder and of the padded rows."""
    for name, ids in {"train.bin": b"\5\0\7\0\5\0", "val.bin": b"\7\0\7\0"}.items():
        (tmp_path / name).write_bytes(ids)
    (tmp_path / "a.jsonl").write_text("[1, 2]")
    (tmp_path / "copy.jsonl.gz").write_bytes(gzip.compress(b"[1, 2]"))
    assert count_corpus(tmp_path / "**", 100).pairs.sha256.startswith("ee0c199445bad3f0")
    assert count_corpus(PADDED["input_ids"], 100).pairs.sha256.startswith("0262b11ecd7ae682")
