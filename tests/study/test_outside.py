"""`primezeta study FILE --results RUNS`."""

from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import yaml

from primezeta.errors import InputError
from primezeta.study.outside import read_results
from primezeta.study.publish import publish
from primezeta.study.results import Results
from study.helpers import design, finish, save

STUDY = """
question: Which?
primary_metric: loss
smallest_difference: {loss: 0.02, accuracy: 0.01}
higher_is_better: accuracy
contrasts: [{arm: Mine $_$, against: base}]
"""
RUNS = """\
arm,seed,loss,accuracy,note
Mine $_$,42,3.0,0.5,a
Mine $_$,7,4.01,0.61,b
Mine $_$,1337,5.02,0.72,c
base,1337,5.5,0.52,d
base,42,3.5,0.3,e
base,7,4.5,0.4,f
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text(STUDY)
    Path("runs.csv").write_text(RUNS)


def read(text):
    Path("runs.csv").write_bytes(text.encode())
    return read_results(Path("mine.yaml"), Path("runs.csv"))


def test_runs_are_paired_by_seed_reported_and_can_be_published(cli):
    pq.write_table(pyarrow.csv.read_csv("runs.csv"), "runs.parquet")
    run = cli("study", "mine.yaml", "--results", "runs.parquet")
    assert run.status == 0, run.err
    assert run.out.startswith("mine: It has no positive control")
    assert "Mine $_$ - base: -0.490 [-0.515, -0.465] better" in run.out
    results = Results.read(folder := Path("artifacts/studies/mine"))
    assert results.comparisons == read(RUNS).comparisons
    assert [item.verdict for item in results.comparisons] == ["better", "better"]
    assert ">better</td>" in (folder / "report.html").read_text()
    Path("docs").mkdir()
    publish([folder], Path())
    assert "elsewhere" in Path("results/mine/README.md").read_text()


def test_the_runs_of_a_trained_study_give_the_same_verdicts_and_never_replace_it(cli):
    content = design({"other": {"offset": 1, "noise": 0.2}, "fragile": {"nan_seed": 2}})
    Path("mine.yaml").write_text(yaml.safe_dump(content))
    trained = finish(content)
    runs = save(trained, folder := Path("artifacts/studies/mine")) / "runs.parquet"
    assert read_results(Path("mine.yaml"), runs).comparisons == trained.comparisons
    (folder / "runs").mkdir()
    assert "trained here" in cli("study", "mine.yaml", "--results", runs).err


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + RUNS.replace("\n", "\r\n"),
        RUNS.replace(",", ";").replace(".", ","),
        RUNS.replace(",", "\t"),
        RUNS.replace(",", " , ").replace("arm", "ARM").replace("base", "Base"),
        "My runs\n\n" + RUNS.replace("\n", "\n,,,,\n") + RUNS.splitlines()[0],
        RUNS.replace(",42,", ",42.0,") + "unused,3,,,\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_verdicts(text):
    assert read(text).comparisons == read(RUNS).comparisons


@pytest.mark.parametrize("cell", ["", "NaN", "inf", "1.7976931348623157e308"])
def test_a_run_without_a_value_leaves_its_contrast_undecided(cell):
    results = read(RUNS.replace("4.01", cell))
    assert [item.verdict for item in results.comparisons] == ["undecided", "better"]
    assert results.runs[0]["diverged"] == "line 3 has no finite loss"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("base,7,", "base,8,", r"Mine \$_\$ lacks seed 8; base lacks seed 7"),
        ("base,7,", "base,42,", r"base repeats seed 42 \(line 6, line 7\)"),
        ("base,7,", "base,1.000,", "line 7: seed '1.000' is not a whole number"),
        ("base,7,", "bse,7,", "base lacks seed 7. Left out were the runs of bse"),
        ("base,7,", '"b\nse",7,', r"the runs of b\\nse, which"),
        ("base,", '"b\nse",', r"did you mean b\\nse"),
        ("base,7,", ",7,", "line 7: `arm` is empty"),
        ("base", "bases", "no run of 'base': did you mean bases"),
        ("loss", "los", "no column 'loss': did you mean los"),
        ("note", "Loss", "the column 'loss' 2 times"),
        ("seed", "run", "no header with the columns"),
        ("4.01", '"4,010"', "line 3: loss '4,010' is ambiguous"),
        ("4.01", "4,01", "line 3 has 6 cells"),
        ("0.61", "61%", "line 3: accuracy '61%' is not a plain number"),
    ],
)
def test_a_fault_in_the_runs_is_named(old, new, message):
    with pytest.raises(InputError, match=message):
        read(RUNS.replace(old, new))


def test_such_a_study_cannot_be_trained(cli):
    assert "give its runs with --results" in cli("study", "mine.yaml").err


def test_files_joined_end_to_end_need_the_same_columns():
    joined = RUNS.replace("base,1337", "\ufeffArm,Seed,loss,accuracy,note\nbase,1337")
    assert read(joined).comparisons == read(RUNS).comparisons
    assert "Left out" not in read(joined).about.data
    with pytest.raises(InputError, match="line 5 is a second header that differs"):
        read(joined.replace("Seed,loss,accuracy", "Seed,accuracy,loss"))


def test_a_task_says_which_way_is_better_in_any_letter_case():
    study = STUDY.replace("higher_is_better: accuracy", "task: language_model")
    Path("mine.yaml").write_text(study.replace("accuracy", "Top1"))
    results = read(RUNS.replace("accuracy", "Top1"))
    assert [item.verdict for item in results.comparisons] == ["better", "better"]


def with_column(name, cells):
    lines = zip(RUNS.splitlines(), [name, *cells], strict=True)
    return "".join(f"{line},{cell}\n" for line, cell in lines)


@pytest.mark.parametrize("mark", ["True", "1", "loss spike"])
def test_a_run_marked_as_diverged_leaves_its_contrasts_undecided(mark):
    finished = ["", "False", "0", "no", "NaN", "0.0"]
    assert read(with_column("Diverged", finished)).comparisons == read(RUNS).comparisons
    results = read(with_column("Diverged", [mark, *finished[1:]]))
    assert [item.verdict for item in results.comparisons] == ["undecided", "undecided"]
    assert results.runs[1]["diverged"] == f"line 2 has diverged {mark!r}"


def test_runs_measured_on_different_splits_are_not_paired():
    assert read(with_column("split", ["val", "Val"] * 3)).comparisons == read(RUNS).comparisons
    with pytest.raises(InputError, match="line 5: seed 1337 has the split 'val' here and 'train'"):
        read(with_column("split", ["train"] * 3 + ["val"] * 3))


def test_an_empty_row_of_parquet_is_skipped():
    expected = read(RUNS).comparisons
    Path("runs.csv").write_text(RUNS + ",,,,\n")
    pq.write_table(pyarrow.csv.read_csv("runs.csv"), "runs.parquet")
    assert read_results(Path("mine.yaml"), Path("runs.parquet")).comparisons == expected


def test_a_seed_may_be_as_long_as_parquet_can_hold(cli):
    assert read(RUNS.replace("1337", str(2**63 - 1))).runs[2]["seed"] == 2**63 - 1
    assert cli("study", "mine.yaml", "--results", "runs.csv").status == 0
    with pytest.raises(InputError, match="needs over 63 bits"):
        read(RUNS.replace("1337", str(2**63)))
