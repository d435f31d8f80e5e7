"""A head that stays on a frozen or projected table."""

import copy
import pickle

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from checkpoints.helpers import ROWS, WIDTH, PlainModel, backward, generated, logits, transformer
from checkpoints.test_transformers import make_trainer
from primezeta import InputError, VerificationError
from primezeta.torch import (
    FirstStepGuard,
    FrozenCodebookEmbedding,
    ProjectedCodebookEmbedding,
    TiedHead,
    fold_embedding,
    from_pretrained,
    initialize,
    replace_embedding,
    verify_checkpoint,
    verify_model,
)
from rootless import rootless_arms, rootless_book  # noqa: F401

IDS = torch.tensor([3, 0, 299, 8])
KINDS = ["llama", "gpt2", "gemma", "bert", "t5", "bart"]


@pytest.fixture
def fine_book(rootless_arms):  # noqa: F811
    return rootless_book(ROWS, WIDTH // 8)


@pytest.fixture(params=["book", "fine_book"])
def any_book(request):
    return request.getfixturevalue(request.param)


@torch.no_grad()
def shake(module):
    for weight in module.parameters():
        weight += 0.3 * torch.randn_like(weight)
    return module


def saved_bytes(model, folder):
    model.save_pretrained(folder)
    return (folder / "model.safetensors").stat().st_size


@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize("has_bias", [False, True])
def test_logits_and_gradients_are_those_of_the_formula(any_book, projected, has_bias, monkeypatch):
    monkeypatch.setattr("primezeta.torch.head._VALUES_AT_ONCE", 128 * WIDTH)
    kind, width = (ProjectedCodebookEmbedding, [20]) if projected else (FrozenCodebookEmbedding, [])
    table = kind(any_book, *width, padding_row=7, factor=3, dtype=torch.float64)
    bias = nn.Parameter(torch.zeros(ROWS).double()) if has_bias else None
    head = shake(TiedHead(table, bias))
    hidden = torch.randn(2, 21, table.embedding_dim).double().requires_grad_()

    rows = table.weight.index_put((torch.tensor(7),), head.padding_row / head.log_gain[7].exp())
    wanted = head.log_gain.exp() * (hidden @ rows.T) + (bias if has_bias else 0)
    wanted = wanted + head.token_bias * (hidden @ head.token_bias_direction)[..., None]
    assert_close(head(hidden), wanted)
    assert_close(head(hidden[0, 0]), wanted[0, 0])
    assert_close(head.fold()(hidden), wanted)
    sources, grad = [hidden, *head.parameters(), *table.parameters()], torch.randn_like(wanted)
    assert_close(*(torch.autograd.grad(each, sources, grad) for each in (head(hidden), wanted)))


@pytest.mark.parametrize("kind", KINDS)
def test_it_starts_as_an_ordinary_tied_model(book, kind):
    model = shake(transformer(kind, tie_word_embeddings=True))
    initialize(dense := copy.deepcopy(model), book)
    replace_embedding(model, book, tie=True)
    model.tie_weights()
    assert_close(logits(model), logits(dense))


@pytest.mark.parametrize(
    ("kind", "table", "projected"),
    [(kind, "fine_book", True) for kind in KINDS]
    + [("llama", "book", True), ("gpt2", "book", False), ("bert", "fine_book", False)],
)
def test_it_is_smaller_and_saves_loads_verifies_and_folds(
    request, tmp_path, kind, table, projected
):
    book, model = request.getfixturevalue(table), transformer(kind, tie_word_embeddings=True)
    before = saved_bytes(model, tmp_path / "dense")
    replace_embedding(model, book, projected=projected, tie=True)
    wanted = logits(shake(model))
    assert saved_bytes(model, tmp_path) < before - ROWS * WIDTH
    assert verify_checkpoint(tmp_path, book, book.scale).verdict == "matches"

    loaded = from_pretrained(tmp_path)
    assert loaded.get_output_embeddings().tied_to is loaded.get_input_embeddings()
    assert torch.equal(logits(loaded), wanted)
    assert verify_model(loaded, book, book.scale).verdict == "matches"
    assert len(list(loaded.parameters())) == len(list(model.parameters()))

    fold_embedding(loaded)
    loaded.tie_weights()
    loaded.save_pretrained(tmp_path / "folded")
    assert "primezeta" not in (tmp_path / "folded/config.json").read_text()
    served = type(model).from_pretrained(tmp_path / "folded")
    assert_close(logits(served), wanted, rtol=1e-4, atol=1e-4)
    if kind in ("llama", "gpt2"):
        assert torch.equal(generated(model), generated(served))


@pytest.mark.parametrize("projected", [False, True])
def test_a_step_makes_no_tensor_as_large_as_the_table(any_book, projected, monkeypatch):
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if torch.is_tensor(result) and result.is_floating_point():
                sizes.append(result.numel())
            return result

    monkeypatch.setattr("primezeta.torch.head._VALUES_AT_ONCE", 64 * WIDTH)
    model = transformer("llama", tie_word_embeddings=True)
    replace_embedding(model, any_book, projected=projected, tie=True)
    with Watch():
        model(IDS[None], labels=IDS[None]).loss.backward()
    assert max(sizes) == 64 * WIDTH


def test_a_shared_table_loads_from_a_file_that_repeats_it(book, tmp_path):
    """Release 2 wrote it under each of its names."""
    replace_embedding(model := transformer("t5"), book, projected=True)
    model.save_pretrained(tmp_path)
    repeated = {key: value.clone() for key, value in model.state_dict().items()}
    save_file(repeated, tmp_path / "model.safetensors", {"format": "pt"})
    loaded = from_pretrained(tmp_path)
    assert loaded.shared is loaded.encoder.embed_tokens is loaded.decoder.embed_tokens
    assert torch.equal(logits(loaded), logits(model))


def test_the_padding_token_can_be_predicted(book):
    """Many configs pad with the token that ends a text."""
    model = transformer("llama", pad_token_id=0)
    replace_embedding(model, book, tie=True)
    optimizer, ids = torch.optim.Adam(model.lm_head.parameters(), 0.1), IDS[None]
    for _ in range(20):
        optimizer.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimizer.step()
    assert model(ids).logits[0, :-1].argmax(-1).tolist() == IDS[1:].tolist()
    assert not model.get_input_embeddings()(IDS[1]).any()


def test_a_trainer_resumes_it_exactly_and_not_as_an_untied_model(fine_book, tmp_path):
    def build(tie=True):
        model = transformer("llama")
        replace_embedding(model, fine_book, projected=True, tie=tie)
        return model

    guard = FirstStepGuard(fine_book)
    make_trainer(model := build(), tmp_path, guard.trainer_callback()).train()
    assert guard.receipt.verdict == "matches"
    assert model.lm_head.log_gain.any()
    first = str(tmp_path / "checkpoint-1")
    for resumed in (build(), from_pretrained(first)):
        make_trainer(resumed, tmp_path / "again", guard.trainer_callback()).train(first)
        assert_close(logits(resumed), logits(model))
    with pytest.raises(InputError, match=r"lm_head in .* was saved with type .*TiedHead"):
        make_trainer(build(tie=False), tmp_path).train(first)


@pytest.mark.parametrize("tied", [False, True])
def test_a_plain_module_trains_copies_and_folds(any_book, tied):
    model, other = PlainModel(tied=tied), PlainModel(tied=tied)
    for each in (model, other):
        replace_embedding(each, any_book, projected=True, tie=True)
    optimizer = torch.optim.AdamW(model.parameters(), 0.1)
    FirstStepGuard(any_book).attach(model, optimizer)
    backward(model)
    optimizer.step()
    wanted = model(IDS)
    other.load_state_dict(model.state_dict())
    for twin in (other, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.lm_head.tied_to is twin.tok_emb
        assert torch.equal(twin(IDS), wanted)
    fold_embedding(model)
    (plain := PlainModel()).load_state_dict(model.state_dict())
    assert_close(plain(IDS), wanted)


def test_compiled_exported_and_in_bfloat16(fine_book):
    replace_embedding(model := PlainModel(tied=True), fine_book, projected=True, tie=True)
    wanted = shake(model)(IDS)
    grads = torch.autograd.grad(wanted.square().mean(), weights := list(model.parameters()))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)(IDS)
    assert_close(torch.autograd.grad(compiled.square().mean(), weights), grads)
    torch.compiler.reset()
    with torch.no_grad():
        assert_close(torch.export.export(model, (IDS,)).module()(IDS), wanted)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = model(IDS)
    found = torch.autograd.grad(mixed.float().square().mean(), weights)
    cast = model.bfloat16()(IDS)
    assert mixed.dtype == cast.dtype == torch.bfloat16
    for rough, exact in zip((mixed, cast, *found), (wanted, wanted, *grads), strict=True):
        assert (rough - exact).norm() <= 0.03 * exact.norm()


@pytest.mark.parametrize("tie", [False, True])
def test_the_head_follows_a_second_replacement(book, control, tie):
    replace_embedding(model := PlainModel(tied=True), control, tie=True)
    table = replace_embedding(model, book, tie=tie)
    assert isinstance(model.lm_head, TiedHead) == tie
    assert_close(model.lm_head.weight, table.weight)


def test_a_head_that_has_lost_its_table_is_neither_verified_nor_saved(book, tmp_path):
    replace_embedding(model := transformer("llama"), book, tie=True)
    model.set_input_embeddings(FrozenCodebookEmbedding(book))
    with pytest.raises(VerificationError, match="lm_head is tied to a table that is no longer"):
        verify_model(model, book)
    with pytest.raises(InputError, match="lm_head reads a table that the model lacks"):
        model.save_pretrained(tmp_path)


class Capped(nn.Linear):
    def forward(self, hidden):
        return super().forward(hidden).tanh()


def test_a_head_that_cannot_be_tied_leaves_the_model_as_it_was(book):
    capped, headless = PlainModel(), PlainModel()
    capped.lm_head, headless.lm_head = Capped(WIDTH, ROWS), nn.Identity()
    adapted = get_peft_model(PlainModel(tied=True), LoraConfig(target_modules=["lm_head"]))
    for model, cause in ((capped, "a Capped"), (headless, "cannot tell"), (adapted, "adapter")):
        before = list(model.modules())
        with pytest.raises(InputError, match=cause):
            replace_embedding(model, book, tie=True)
        assert list(model.modules()) == before
