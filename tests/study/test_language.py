import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer
from torch.nn import functional

import primezeta
from primezeta.errors import InputError, VerificationError
from primezeta.store.writer import write_codebook
from primezeta.study.optimizer import ScheduledAdam
from primezeta.study.task import DivergedError, Run
from primezeta.study.tasks.language import TASK
from primezeta.study.tasks.language.corpus import corpus_files, read_tokens, split_documents
from primezeta.study.tasks.language.loss import TrainingLoss
from primezeta.study.tasks.language.model import LanguageModel, Rotary
from primezeta.study.tasks.language.settings import LanguageSettings
from primezeta.study.tasks.language.training import evaluate
from study.helpers import NoFloat64OnDevice

POSITIONS = ["rotary", "learned", "zeta_rotary", "zeta_additive"]
POSITIONS += ["even_rotary", "sinusoidal", "none"]
COUNTS = torch.arange(300.0)


def settings(**changes):
    small = {"corpus": "texts", "vocabulary": 300, "blocks": 4, "width": 32, "layers": 1}
    small |= {"context": 8, "evaluation_tokens": 512, "scale": 1, "tied_head": False}
    return LanguageSettings(**small | changes)


def write_corpus(base, encoding="utf-8", newline="\n"):
    """Five documents in which a letter decides the next. Only the latest has the word `ZZZZ`."""
    (base / "texts").mkdir(parents=True)
    generator = np.random.default_rng(0)
    words = [
        "".join(generator.permutation(list("abcdefghijklmnopqrstuvwxyz"))[:9]) for _ in range(60)
    ]
    for number in (1, 2, 3, 4, 10):
        lines = [" ".join(generator.choice(words, 10)) for _ in range(30)]
        text = "\n".join(lines) + " ZZZZ" * 2000 * (number == 10)
        (base / "texts" / f"part{number}.txt").write_text(text, encoding, newline=newline)
    return base


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    base = write_corpus(tmp_path_factory.mktemp("corpus"))
    TASK.prepare(settings(), base, base / "data")
    return base / "data"


def train(data, split="test", steps=3, seed=0, rate=0.02, codebook=None, **changes):
    run = Run(settings(**changes), seed, rate, steps, split, data=data, codebook=codebook)
    return TASK.train(run), run


def build(folder, table):
    book = primezeta.construct(300, 4, table)
    write_codebook(folder, book)
    return folder


@pytest.mark.parametrize("count", [4, 5, 11, 12, 249])
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_splits_share_no_document_and_the_latest_are_for_transfer(count, share):
    paths = [Path(f"{index:03}") for index in range(count)]
    splits = split_documents(paths, share)
    assert all(splits.values())
    assert sorted(path for split in splits.values() for path in split) == paths
    assert splits["transfer"] == paths[-len(splits["transfer"]) :]


def test_documents_are_ordered_by_their_numbers_however_they_are_named(data):
    for corpus in ("texts", "texts/*.txt", str(data.parent / "texts/part*"), ["texts", "texts"]):
        found = corpus_files(settings(corpus=corpus), data.parent)
        assert [path.stem for path in found] == ["part1", "part2", "part3", "part4", "part10"]


def test_the_tokenizer_learns_from_the_training_split_alone(data):
    tokenizer = Tokenizer.from_file(str(data / "tokenizer.json"))
    assert tokenizer.get_vocab_size() == 300
    assert "ZZ" not in tokenizer.get_vocab()
    assert tokenizer.decode(read_tokens(data, "transfer").tolist()).endswith(" ZZZZ")


def test_text_saved_on_windows_gives_the_same_tokens(data, tmp_path):
    TASK.prepare(settings(), write_corpus(tmp_path, "utf-8-sig", "\r\n"), tmp_path / "data")
    assert np.array_equal(read_tokens(tmp_path / "data", "train"), read_tokens(data, "train"))


def test_a_given_tokenizer_is_used_and_must_fit(data, tmp_path):
    given = {"tokenizer": "data/tokenizer.json"}
    TASK.prepare(settings(**given, vocabulary=400), data.parent, tmp_path)
    assert np.array_equal(read_tokens(tmp_path, "test"), read_tokens(data, "test"))
    with pytest.raises(InputError, match="vocabulary: 300"):
        TASK.prepare(settings(**given, vocabulary=299), data.parent, tmp_path)


@pytest.mark.parametrize(("content", "message"), [(b"\xff\xfea\0", "not UTF-8"), (b"a", "too few")])
def test_an_unusable_document_is_named(tmp_path, content, message):
    (write_corpus(tmp_path) / "texts/part10.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        TASK.prepare(settings(), tmp_path, tmp_path / "data")


@pytest.mark.parametrize("positions", POSITIONS)
def test_the_model_is_causal_and_sees_order_only_through_positions(positions):
    model = LanguageModel(settings(positions=positions), 0, COUNTS, 32)
    tokens = torch.arange(8)[None]
    features = model(tokens)
    assert torch.equal(model(tokens.where(tokens < 5, 99))[:5], features[:5])
    swapped = model(tokens[:, [1, 0, 2, 3, 4, 5, 6, 7]])
    assert torch.allclose(swapped[-1], features[-1], atol=1e-5) == (positions == "none")


def test_rotary_scores_depend_on_the_offset_alone():
    query, key = Rotary(16, 8)(torch.randn(2, 1, 16).expand(2, 8, 16))
    scores = query @ key.T
    assert torch.allclose(scores[1:, 1:], scores[:-1, :-1], atol=1e-4)


def test_a_seed_gives_every_arm_the_same_body_and_head():
    first = LanguageModel(settings(), 3, COUNTS, 32).state_dict()
    other = settings(table="prime_zeta", blocks=8, positions="learned")
    paired, reseeded = (LanguageModel(other, seed, COUNTS, 64).state_dict() for seed in (3, 4))
    assert all(torch.equal(first[key], paired[key]) for key in first if key != "embedding.weight")
    assert not torch.equal(paired["untied_head"], reseeded["untied_head"])


def test_the_sampled_softmax_estimates_the_denominator_without_bias():
    # With bounded logits no rare token can sway the mean, and 3% is six standard errors.
    inputs = torch.ones(1, 4), torch.rand(300, 4) / 2, torch.rand(300), torch.tensor([7])
    # The loss is log(denominator) less the target's logit.
    exact = TrainingLoss(COUNTS, None, 0)(*inputs).exp()
    sampled = TrainingLoss(COUNTS, 60, 0)
    estimates = torch.stack([sampled(*inputs) for _ in range(1500)]).exp()
    assert estimates.std() > 0.05 * exact
    assert estimates.mean().item() == pytest.approx(exact.item(), rel=0.03)


def test_evaluation_equals_the_plain_formulas():
    model = LanguageModel(settings(tied_head=True), 0, COUNTS, 32)
    windows = torch.randint(280, 300, (40, 9), generator=torch.Generator().manual_seed(0))
    logits = (model(windows[:, :-1]) @ model.embedding.weight.T + model.bias).detach()
    targets = windows[:, 1:].flatten()
    hits = (logits.topk(8).indices == targets[:, None]).float()
    expected = functional.cross_entropy(logits, targets), hits[:, 0].mean(), hits.sum(1).mean()
    found = list(evaluate(model, windows).values())
    assert found == pytest.approx([*map(float, expected)], rel=1e-5)


def test_the_optimizer_is_adam_on_a_schedule():
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0).reshape(2, 3)) for _ in range(2))
    optimizer, rates = ScheduledAdam([ours], 0.1, 40), []
    mean, square = torch.zeros(2, 2, 3)
    weights = torch.arange(6.0).reshape(3, 2) - 2
    for step in range(1, 41):
        rates.append(optimizer.rate)
        optimizer.step((ours.T * weights).sin().sum())
        (gradient,) = torch.autograd.grad((theirs.T * weights).sin().sum(), theirs)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        size = (square / (1 - 0.99**step)).sqrt() + 1e-8
        theirs.data -= rates[-1] * mean / (1 - 0.9**step) / size
    assert torch.allclose(ours, theirs, atol=1e-4)
    assert (rates[0], rates[20]) == pytest.approx((0.05, 0.05))


@pytest.mark.parametrize("head_trains", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
def test_the_full_softmax_has_torchs_loss_and_gradients(dtype, tolerance, head_trains):
    torch.manual_seed(0)
    features, head, bias = torch.randn(300, 16), torch.randn(40, 16) / 4, torch.randn(40)
    leaves = [x.requires_grad_() for x in (features, bias, head)[: 2 + head_trains]]
    targets = torch.randint(40, (300,))
    ours = TrainingLoss(COUNTS, None, 0, dtype)(features, head, bias, targets)
    theirs = functional.cross_entropy(functional.linear(features, head, bias), targets)
    found, expected = ((loss, *torch.autograd.grad(3 * loss, leaves)) for loss in (ours, theirs))
    for one, other in zip(found, expected, strict=True):
        assert (one - other).norm() < tolerance * other.norm()


def test_a_hopeless_guess_is_not_taken_for_divergence():
    head, targets = torch.tensor([[0.0], [500.0]]), torch.tensor([0])
    assert TrainingLoss(COUNTS, None, 0)(torch.ones(1, 1), head, torch.zeros(2), targets).isfinite()


def test_a_run_repeats_exactly_and_a_search_never_reads_test_data(data, tmp_path):
    for split in ("train", "validation"):
        shutil.copy(data / f"{split}.npz", tmp_path)
    first, again = (train(folder, "validation", negatives=50)[0] for folder in (data, tmp_path))
    assert first == again
    assert set(train(data)[0]) == set(TASK.metrics)


def test_a_run_that_blows_up_says_when(data):
    with pytest.raises(DivergedError, match="at step"):
        train(data, steps=20, rate=1e30)


def test_frozen_aliases_lose_to_distinct_rows_and_both_verify_checkpoint_0(data, tmp_path):
    losses = []
    for table in ("random_injective", "xorshift_baseline"):
        codebook = build(tmp_path / table, table)
        metrics, run = train(
            data, steps=80, codebook=codebook, table=table, freeze=True, context=2, batch=64
        )
        assert run.facts["checkpoint0"] == "matches"
        assert run.facts["table_sha256"] == primezeta.load(codebook).digest
        losses.append(metrics["loss"])
    assert losses[0] + 0.2 < losses[1] < math.log(300)


def test_a_run_stops_if_the_table_did_not_reach_the_model(data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "primezeta.study.tasks.language.training.initialize",
        lambda layer, *_, **__: layer.weight.data.fill_(1),
    )
    with pytest.raises(VerificationError):
        train(data, codebook=build(tmp_path, "random_injective"), table="random_injective")


def test_only_tensors_that_were_moved_to_the_cpu_become_float64(data):
    with NoFloat64OnDevice() as mode:
        train(data)
    assert mode.widened
