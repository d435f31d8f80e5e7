"""`primezeta study FILE --results RUNS`."""

import re
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import yaml

from primezeta.errors import InputError
from primezeta.study import summary
from primezeta.study.outside import read_results
from primezeta.study.publish import publish
from primezeta.study.results import Results
from study.helpers import design, finish, save

STUDY = """
question: Which?
primary_metric: loss
smallest_difference: {loss: 0.02, accuracy: 0.01}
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
    before = contents(folder)
    assert "replace their own input" in cli("study", "mine.yaml", "--results", runs).err
    assert "that primezeta trained" in cli("study", "mine.yaml", "--results", "runs.csv").err
    assert contents(folder) == before


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_earlier_verdicts_are_kept_when_other_runs_are_judged(cli):
    for _ in range(2):
        cli("study", "mine.yaml", "--results", "runs.csv")
    before = contents(Path("artifacts/studies/mine"))
    Path("runs.csv").write_text(RUNS.replace("4.01", "4.02"))
    run = cli("study", "mine.yaml", "--results", "runs.csv")
    (kept,) = Path("artifacts/studies/.superseded").iterdir()
    assert (run.status, contents(kept)) == (0, before)
    assert kept.name in run.err


def test_the_direction_of_a_metric_is_known_or_asked_for_and_is_printed(cli):
    Path("runs.csv").write_text(RUNS.replace("loss", "grade"))
    study = STUDY.replace("loss", "grade")
    Path("mine.yaml").write_text(study)
    assert "which way grade is better" in cli("study", "mine.yaml", "--results", "runs.csv").err
    for direction, verdict in (("lower", "better"), ("higher", "worse")):
        Path("mine.yaml").write_text(f"{study}{direction}_is_better: grade")
        out = cli("study", "mine.yaml", "--results", "runs.csv").out
        assert f"on grade, where {direction} is better" in out
        assert f"-0.465] {verdict}" in out
    page = Path("artifacts/studies/mine/report.html").read_text()
    assert "accuracy (±0.01; higher is better)" in page


def test_seeds_with_equal_differences_are_undecided():
    results = read(RUNS.replace("4.01", "4.0").replace("5.02", "5.0"))
    assert [item.verdict for item in results.comparisons] == ["undecided", "better"]


def test_an_empty_column_is_named():
    with pytest.raises(InputError, match=r"the column 'loss' is empty for base$"):
        read(re.sub(r"(base,\d+,)[\d.]+", r"\1", RUNS))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + RUNS.replace("\n", "\r\n"),
        RUNS.replace(",", ";").replace(".", ","),
        RUNS.replace(",", "\t"),
        RUNS.replace(",", " , ").replace("arm", "ARM").replace("base", "Base"),
        RUNS.replace("arm,seed,loss", "params.arm,params.seed,metrics.loss"),
        RUNS.replace("arm,seed,loss", "config/arm,config/seed,summary/loss"),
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
        ("loss", "train/loss", "no column 'loss'"),
        ("note", "Loss", "the column 'loss' 2 times"),
        ("seed", "run", r"needs the columns `arm` and `seed`, and has \['arm', 'run', 'loss'"),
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
    study = STUDY + "task: language_model"
    Path("mine.yaml").write_text(study.replace("accuracy", "Top1"))
    results = read(RUNS.replace("accuracy", "Top1"))
    assert [item.verdict for item in results.comparisons] == ["better", "better"]


def with_column(name, cells):
    lines = zip(RUNS.splitlines(), [name, *cells], strict=True)
    return "".join(f"{line},{cell}\n" for line, cell in lines)


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("Diverged", ",False,0,no,NaN,0.0", "True,1,loss spike"),
        ("State", "finished," * 5 + "early_stopped", "crashed,failed,killed,running,preempted,"),
        ("state", "," * 5, "crashed"),
        ("outcome", "fine," * 5, "crashed,Killed"),
        ("status", "FINISHED," * 5 + "COMPLETED", "FAILED,KILLED,RUNNING,SCHEDULED,TIMEOUT"),
        ("Job Status", "COMPLETE," * 5 + "COMPLETE", "PRUNED"),
        ("exit_code", "0," * 5, "137"),
        ("sys/failed", "False," * 5, "True"),
        ("done", "True," * 5 + "1", "False,,crashed"),
    ],
)
def test_a_run_that_did_not_finish_leaves_its_contrasts_undecided(column, good, bad):
    good = good.split(",")
    assert read(with_column(column, good)).comparisons == read(RUNS).comparisons
    for mark in bad.split(","):
        results = read(with_column(column, good[:3] + [mark] * 3))
        assert [item.verdict for item in results.comparisons] == ["undecided", "undecided"]
        why = f"3 of 6 runs diverged or did not finish (the first: line 7 has {column} {mark!r})"
        assert why in summary.headline(results)


def test_runs_that_stopped_at_different_steps_need_their_state():
    assert read(with_column("_step", [900] * 6)).comparisons == read(RUNS).comparisons
    with pytest.raises(InputError, match=r"different steps \(_step: 40, 900\)"):
        read(with_column("_step", [900] * 5 + [40]))
    text = with_column("epoch", [9] * 5 + [4]).replace("\n", ",\n").replace(",\n", ",state\n", 1)
    with pytest.raises(InputError, match=r"different steps \(epoch: 4, 9\)"):
        read(text)


@pytest.mark.parametrize("split", ["train", "validation"])
def test_runs_keep_their_split_and_it_is_said(split):
    results = read(with_column("split", [split, split.title()] * 3))
    assert results.comparisons == read(RUNS).comparisons
    assert {run["split"] for run in results.runs} == {split}
    assert summary.headline(results).startswith(f"The runs were measured on the split “{split}”")
    with pytest.raises(InputError, match=rf"mixes the splits \['dev', '{split}'\]"):
        read(with_column("split", [split] * 3 + ["dev"] * 3))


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
