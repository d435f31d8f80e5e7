"""The user's own tables and models, the baselines of a report, and a study without training."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
import yaml

import primezeta
from primezeta._util.file_checks import sha256_file
from primezeta.census.corpus import corpus_census
from primezeta.errors import InputError
from primezeta.study import summary
from primezeta.study.report import write_report
from primezeta.study.results import About, Results
from primezeta.study.runner import Runner
from primezeta.study.source import open_study
from primezeta.study.task import Run
from primezeta.study.tasks.language import TASK
from primezeta.study.tasks.language.corpus import measured_windows, read_documents, read_tokens
from primezeta.study.tasks.language.diagnostics import count_baselines
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.study.tasks.language.training import evaluate, new_model
from study.test_language import COUNTS, write_corpus

pytestmark = pytest.mark.filterwarnings("ignore::primezeta.errors.CodebookWarning")
SHARED = {"corpus": "texts", "vocabulary": 300, "blocks": 4}
TRAINING = SHARED | {"context": 8, "evaluation_tokens": 512, "tied_head": False}
LLAMA = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 48}
LLAMA |= {"num_hidden_layers": 1, "num_attention_heads": 2, "rms_norm_eps": "1e-5"}
MATRIX = 3 * np.random.default_rng(0).normal(size=(300, 20))


def settings(**changes):
    return LanguageSettings(**TRAINING | {"scale": 0.5} | changes)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    base = write_corpus(tmp_path_factory.mktemp("given"))
    np.save(base / "mine.npy", MATRIX)
    np.save(base / "twins.npy", MATRIX[np.arange(300) // 2] + MATRIX / 1000)
    np.save(base / "short.npy", MATRIX[:299])
    np.save(base / "zero.npy", 0 * MATRIX)
    primezeta.construct(300, 4, "random_injective:5").save(base / "book")
    (base / "llama.json").write_text(json.dumps(LLAMA | {"rms_norm_eps": 1e-5, "vocab_size": 9}))
    TASK.prepare(settings(), base, base / "data")
    return base


def start(base, seed=0, **changes):
    chosen, data = settings(**changes), base / "data"
    TASK.prepare_condition(chosen, base, data)
    codebook = TASK.table_from_data(chosen, seed, data)
    run = Run(chosen, seed, 0.02, 30, "test", data=data, codebook=codebook)
    return new_model(run, COUNTS), run


def run_in_process(base, name, **content):
    path, folder = base / f"{name}.yaml", base / name
    common = {"question": "Which?", "seeds": 2, "one_job_per": "arm"}
    path.write_text(yaml.safe_dump(common | content, sort_keys=False))
    study, data = open_study(path).study, folder / "data"
    task, conditions = study.experiment, list(map(study.arm_settings, study.arms))
    facts = task.prepare(conditions[0], base, data)
    for condition in conditions:
        facts |= task.prepare_condition(condition, base, data)
    runs = [run for arm in study.arms for run in Runner(study, data, {}).whole_arm(arm)]
    books = {str(book): book for c in conditions if (book := task.table_from_data(c, 0, data))}
    about = {"study_sha256": study.sha256, "command": "", "primezeta_version": "", "data": facts}
    diagnostics = task.diagnose(conditions[0], data, books)
    results = Results.gather(name, study, About(**about, diagnostics=diagnostics), runs)
    write_report(results, folder / "report.html")
    return results


def test_a_matrix_is_scaled_and_keeps_its_own_width(base):
    model, _ = start(base, table="mine.npy", freeze=True)
    expected = 0.5 * MATRIX / np.sqrt(np.mean(MATRIX**2))
    assert np.allclose(model.embedding.weight.numpy(), expected, atol=1e-6)
    assert model(torch.arange(8)[None]).shape == (8, 64)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"table": "short.npy"}, "299 rows, and `vocabulary` is 300"),
        ({"table": "zero.npy"}, "cannot be scaled"),
        ({"table": "./missing.npy"}, r"^\S*missing.npy does not exist"),
        ({"table": "book"}, r"For a folder, write \./book"),
        ({"table": "mine.npy", "tied_head": True}, "a tied head needs width 20"),
        ({"model": LLAMA, "layers": 3}, "`model` has its own layers"),
        ({"model": LLAMA | {"tie_word_embeddings": True}}, "contradicts `tied_head`"),
        ({"model": LLAMA | {"hiden_act": "relu"}}, "no key 'hiden_act'"),
        ({"model": "missing.json"}, "missing.json is missing"),
        ({"model": {"model_type": "lama"}}, "not 'lama'"),
        ({"model": {"model_type": "llama"}}, "over a study's limit"),
        ({"model": LLAMA | {"model_type": "granite", "logits_scaling": 4.0}}, "scales, caps"),
        (
            {"model": LLAMA | {"model_type": "qwen2"}},
            "fails .*num_key_value_heads",
        ),
    ],
)
def test_a_table_or_model_that_does_not_fit_is_refused(base, changes, message):
    with pytest.raises(ValueError, match=message):
        start(base, **changes)


def test_a_codebook_for_another_tokenizer_is_refused(base):
    text = (base / "data/tokenizer.json").read_text()
    (base / "ours.json").write_text(text)
    (base / "other.json").write_text(text.replace('"!":', '"<x>":'))
    for name in ("ours", "other"):
        book = primezeta.construct(300, 4, "random_injective", tokenizer=base / f"{name}.json")
        book.save(base / f"for_{name}")
    assert start(base, table="./for_ours")[1].facts["checkpoint0"] == "matches"
    with pytest.raises(InputError, match="not the tokenizer that the codebook was built for"):
        start(base, table="./for_other")


@pytest.mark.parametrize("arm", [{"arm": "context"}, {"arm": "prime_zeta", "order": "context"}])
def test_a_codebook_that_may_have_counted_the_test_text_is_refused(base, tmp_path, arm):
    seen = primezeta.construct(300, 4, **arm, corpus=read_documents(base / "data", "test"))
    table = str(seen.save(tmp_path / "seen"))
    with pytest.raises(InputError, match="may hold the text that this study measures on"):
        start(base, table=table)
    assert start(base, table=table, table_from_other_text=True)[1].facts["checkpoint0"] == "matches"


def test_a_run_asks_for_memory_by_the_size_of_its_model_and_logits(base):
    def asked(**changes):
        return TASK.memory_mb(settings(**changes), base / "data")

    assert asked() < 3000
    assert asked(vocabulary=50_257, context=1024, batch=16) > 3 * 4 * 50_257 * 1024 * 16 / 2**20
    assert asked(width=2048, layers=12) > 16 * 600
    llama = LLAMA | {"intermediate_size": 56}
    assert asked(model=llama) > 4 * 1024
    start(base, model=llama)
    assert asked(model=llama) < 3000


def test_a_tied_llama_gives_the_logits_that_transformers_does(base):
    from transformers import AutoModelForCausalLM

    model, run = start(base, model="llama.json", table="./book", tied_head=True)
    assert run.facts["table_sha256"] == primezeta.load(base / "book").digest
    theirs = AutoModelForCausalLM.from_config(model.body.config)
    theirs.model.load_state_dict(model.body.state_dict())
    theirs.lm_head.weight = theirs.model.embed_tokens.weight
    tokens = torch.arange(16).reshape(2, 8)
    ours = model(tokens) @ model.head.T + model.bias
    assert torch.allclose(ours, theirs(tokens).logits.flatten(0, 1), atol=1e-4)

    other = start(base, model=LLAMA)[0].body.layers.state_dict()
    assert all(
        torch.equal(other[key], value) for key, value in model.body.layers.state_dict().items()
    )


def test_a_llama_learns_with_a_frozen_table_tied_through_a_projection(base):
    llama = LLAMA | {"attention_dropout": 0.5}
    changes = {"table": "mine.npy", "tied_head": True, "projection": True, "freeze": True}
    model, run = start(base, model=llama, **changes)
    windows = torch.from_numpy(measured_windows(run.settings, run.data, "test")).long()
    before = evaluate(model, windows)
    assert evaluate(model, windows) == before
    assert not model.embedding.weight.requires_grad
    after = TASK.train(run)
    assert after["loss"] < before["loss"] - 1
    assert TASK.train(run) == after


def test_the_baselines_equal_the_plain_formulas(base):
    tokens = read_tokens(base / "data", "train").tolist()
    counts, pairs, firsts = Counter(tokens), Counter(pairwise(tokens)), Counter(tokens[:-1])
    kinds = Counter(first for first, _ in pairs)

    def unigram(_, t):
        return (counts[t] + 1) / (len(tokens) + 300)

    def bigram(s, t):
        weight = max(pairs[s, t] - 0.75, 0) + 0.75 * kinds[s] * unigram(s, t)
        return weight / firsts[s] if firsts[s] else unigram(s, t)

    rows = count_baselines(settings(), base / "data").rows
    for split, heading in (("test", "held-out loss (nats)"), ("transfer", "transfer loss (nats)")):
        windows = measured_windows(settings(), base / "data", split).tolist()
        for row, chance in zip(rows, (unigram, bigram), strict=True):
            logs = [np.log(chance(*pair)) for window in windows for pair in pairwise(window)]
            assert row[heading] == pytest.approx(-np.mean(logs))


def test_a_report_opens_with_its_doubts_and_records_the_tables(base):
    results = run_in_process(
        base,
        "doubtful",
        task="language_model",
        passes=1,
        learning_rates=[1e-6],
        settings=TRAINING | {"scale": 1, "layers": 1, "batch": 64},
        arms={"twins": {"table": "twins.npy"}, "book": {"table": "./book"}},
        primary_metric="loss",
        smallest_difference={"loss": 0.5},
        contrasts=[{"arm": "twins", "against": "book"}],
    )
    page = (base / "doubtful/report.html").read_text()
    order = [
        "barely learned",
        "no positive control",
        "near-duplicate rows: twins.npy.",
        "Primary contrasts on",
    ]
    assert sorted(order, key=page.index) == order
    assert "bigram" in page
    assert sha256_file(base / "twins.npy") in page
    assert primezeta.load(base / "book").digest in page
    assert {run["passes"] for run in results.runs} == {"1"}

    learned = [run | {"loss": 1.0} for run in results.runs]
    better = Results("better", results.study, results.about, learned, [])
    assert "barely" not in summary.headline(better)

    before = open_study(base / "doubtful.yaml").data_sha256
    np.save(base / "twins.npy", MATRIX)
    assert open_study(base / "doubtful.yaml").data_sha256 != before


def test_admission_is_compared_without_training(base):
    random = {"table": "address_structured", "fallback": "random_injective"}
    results = run_in_process(
        base,
        "admitted",
        task="admission",
        settings=SHARED,
        arms={"random": random, "book": {"table": "./book"}},
        primary_metric="admission8",
        smallest_difference={"admission8": 0.005},
        contrasts=[{"arm": "random", "against": "book"}],
    )
    train, test = (read_documents(base / "data", split) for split in ("train", "test"))
    book = primezeta.construct(
        300, 4, "address_structured", corpus=train, fallback="random_injective:1"
    )
    expected = corpus_census(book.roots, test).admission[0].share
    assert results.scores["random", "admission8"][1] == expected
