"""Counting as a stage, and the builds that wait for its digest."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import primezeta
from census.helpers import word_tokenizer
from construction.test_address import toy_corpus
from rootless import rootless_arms  # noqa: F401
from store.helpers import files_of
from workflow.projects import REPOSITORY, edited_package, job_counts, new_project, snakemake

CORPUS = toy_corpus(300, 1, 9, 400)
MATRIX = np.random.RandomState(0).standard_normal((300, 24))
CONFIG = """
checkpoint0: false
codebooks:
  - {tokenizer: words.json, blocks: 4, corpus: my texts/*.jsonl, order: context,
     arms: [context, address_structured, prime_zeta]}
  - {vectors: v.npy, name: given, stages: false, arms: ["vectors_shuffled:1"]}
"""


def write_texts(path, documents):
    texts = (" ".join(f"w{token}" for token in ids) for ids in documents)
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = new_project(tmp_path_factory.mktemp("data"), CONFIG)
    word_tokenizer([f"w{n}" for n in range(1, 300)]).save(str(home / "words.json"))
    np.save(home / "v.npy", MATRIX)
    (home / "my texts").mkdir()
    for n in range(3):
        write_texts(home / f"my texts/{n}.jsonl", CORPUS[n::3])
    return home, snakemake(home, "tables")


def folder_of(home):
    (folder,) = home.glob("artifacts/v300_b4_t*_pcontext-v1_c*")
    return folder


def test_each_arm_is_what_construct_saves(built, tmp_path):
    home, printed = built
    assert "Counted 3,600 tokens in 9 document" in printed
    settings = {"corpus": CORPUS, "order": "context", "tokenizer": home / "words.json"}
    for arm in ("context", "address_structured", "prime_zeta"):
        book = primezeta.construct(300, 4, arm, **settings)
        assert book.recipe.counts_sha256[:10] in folder_of(home).name
        saved = files_of(book.save(tmp_path / arm))
        assert saved.items() <= files_of(folder_of(home) / book.recipe.label).items()
    given = primezeta.load(home / "artifacts/given/vectors_shuffled_v1_seed_1")
    assert given.digest == primezeta.construct(300, 3, "vectors_shuffled:1", vectors=MATRIX).digest


def test_progress_has_one_total_under_plain_snakemake(built):
    assert len(set(re.findall(r"\d+ of (\d+) steps", built[1]))) == 1


def test_the_counts_are_scattered_and_read_as_plain_parquet(built):
    (counts,) = built[0].glob("artifacts/counts/*/counts.parquet")
    assert len(list(counts.parent.glob("parts/*.parquet"))) == 3
    assert sum(pq.read_table(counts)["count"].to_pylist()) == 9 * 399
    assert "Nothing to be done" in snakemake(built[0], "tables")


def test_the_report_shows_neighbours_similarity_and_admission(built):
    page = (folder_of(built[0]) / "report.html").read_text()
    opening, _, rest = page.partition("Verdict")
    for words in ("Seen in the corpus", "Nearest neighbours", ">w", "/context_v1&#34;)"):
        assert words in opening
    assert "Similarity kept" in rest
    assert "Shuffled" in rest
    assert "had no placed predecessor" in page
    assert "near rows are intended" in page


def test_a_text_corpus_rebuilds_and_is_released(built, cli):
    home = built[0]
    flags = ["--rebuild", "--corpus", home / "my texts", "--tokenizer", home / "words.json"]
    assert "a rebuild" in cli("verify", folder_of(home) / "context_v1", *flags).out
    snakemake(home, "release")
    assert len(list(home.glob("artifacts/releases/*.tar.gz"))) == 4


def test_only_a_changed_file_is_counted_again(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in range(2):
        np.save(f"part [{n}].npy", np.array(CORPUS[n]))
    flags = ["--vocabulary=300", "--blocks=3", "--corpus=*.npy", "--arm=address_shuffled"]
    flags += ["--fallback=random_injective", "--no-stages"]
    first = cli("build", *flags)
    assert first.status == 0, first.err
    (counts,) = Path("artifacts/counts").glob("*/counts.parquet")
    folder = Path(first.out.split()[1])
    steps = [line.split(" steps")[0] for line in first.err.splitlines() if " steps " in line]
    assert steps == ["1 of 3", "2 of 3", "3 of 3"]

    # The same counts again lead to the same folder, whose damage is only then discovered.
    counts.write_bytes(counts.read_bytes()[:-9])
    (folder / "census.json").write_text("{}")
    again = cli("build", *flags)
    assert (again.out, "counts.parquet is truncated" in again.err) == (first.out, True)
    primezeta.load(folder)

    Path("part [0].npy").touch()
    assert "table\n" not in cli("build", *flags).err

    np.save("part [1].npy", np.array(CORPUS[2]))
    planned = job_counts(cli("build", *flags, "--dry-run").err)
    assert (planned["count"], planned["merge_counts"]) == (1, 1)
    other = Path(cli("build", *flags).out.split()[1])
    assert other != folder
    primezeta.load(other, rebuild=True, corpus=[CORPUS[0], CORPUS[2]])
    primezeta.load(folder, rebuild=True, corpus=CORPUS[:2])


def test_a_named_folder_takes_no_control_of_another_corpus(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    primezeta.construct(300, 3, "context", corpus=CORPUS).save("artifacts/mine/context_v1")
    np.save("ids.npy", np.array(CORPUS[1:]))
    flags = ["--vocabulary=300", "--blocks=3", "--corpus=ids.npy", "--arm=context_shuffled"]
    run = cli("build", *flags, "--name=mine")
    assert (run.status, "context_v1 was built with another corpus" in run.err) == (2, True)
    assert not list(tmp_path.glob("artifacts/mine/context_shuffled*/table.*"))


def test_an_arm_without_roots_is_made_from_a_corpus_and_vectors_at_once(
    cli,
    tmp_path,
    monkeypatch,
    rootless_arms,  # noqa: F811
):
    monkeypatch.chdir(tmp_path)
    edit = edited_package(tmp_path, monkeypatch)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tests"), prepend=os.pathsep)
    edit("workflow/builds.py", "import re\n", "import re, rootless\nrootless.register()\n")
    np.save("ids.npy", np.array(CORPUS))
    np.save("v.npy", MATRIX)
    run = cli(
        "build", "--corpus=ids.npy", "--vectors=v.npy", "--arm=rootless_data", "--checkpoint0"
    )
    assert run.status == 0, run.err
    book = primezeta.construct(300, 3, "rootless_data", corpus=CORPUS, vectors=MATRIX)
    assert primezeta.load(run.out.split()[1]).digest == book.digest


HOST_WORKFLOW = """
from primezeta.workflow import SNAKEFILE

CODEBOOK = dict(vocabulary=300, blocks=3, name="mine", corpus="ids.npy", arms="context")

rule train:
    input: "under/artifacts/mine/context_v1/table.safetensors"
    output: touch("model.bin")

module primezeta:
    snakefile: SNAKEFILE
    config: {"codebooks": CODEBOOK}
    prefix: "under"

use rule * from primezeta as primezeta_*
"""


def test_a_module_waits_for_the_counts_too(tmp_path):
    (tmp_path / "Snakefile").write_text(HOST_WORKFLOW)
    np.save(tmp_path / "ids.npy", np.array(CORPUS))
    snakemake(tmp_path, "--cores=1", "train")
    primezeta.load(tmp_path / "under/artifacts/mine/context_v1", rebuild=True, corpus=CORPUS)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--arm=context"], "context needs `corpus`"),
        (["--arm=prime_zeta", "--corpus=ids.npy"], "no arm uses `corpus`"),
        (["--arm=context", "--corpus=none*"], "matches no file"),
        (["--arm=vectors", "--vectors=nan.npy"], "NaN"),
        (["--arm=context", "--corpus=."], "holds the output folder"),
        (["--arm=context", "--corpus=ids.npy", "--order=context"], "`order` applies only"),
        (["--fallback=random_injective"], "`fallback` applies only"),
        (["--zero-stride=many"], "zero_stride"),
        (["--arm=context", "--corpus=ids.npy"], "id 300"),
    ],
)
def test_bad_data_gets_one_line(cli, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    np.save("ids.npy", np.array([1, 2, 300]))
    np.save("nan.npy", MATRIX * np.nan)
    run = cli("build", "--vocabulary=300", "--blocks=3", *flags)
    assert (run.status, run.err.count("\n"), cause in run.err) == (2, 1, True), run.err


def test_an_automatic_stride_is_in_the_folders_name(cli, tmp_path):
    flags = ["--vocabulary=4096", "--blocks=8", "--zero-stride=auto", "--dry-run"]
    stride = primezeta.construct(4096, 8, zero_stride="auto").recipe.zero_stride
    assert f"v4096_b8_s{stride}/prime_zeta" in cli("build", *flags, "--out", tmp_path).err
