"""Frozen and projected tables, alone and in the place of a model's own embedding."""

import copy
import pickle

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

from checkpoints.helpers import (
    BLOCKS,
    ROWS,
    WIDTH,
    PlainModel,
    backward,
    expected,
    logits,
    transformer,
)
from primezeta import InputError, VerificationError
from primezeta.torch import (
    CodebookEmbedding,
    FirstStepGuard,
    FrozenCodebookEmbedding,
    ProjectedCodebookEmbedding,
    fold_embedding,
    from_pretrained,
    initialize,
    replace_embedding,
    verify_checkpoint,
    verify_model,
)

IDS = torch.tensor([[3, 0], [299, 8]])
MODELS = [
    ("llama", {"tie_word_embeddings": True}),
    ("llama", {"tie_word_embeddings": False}),
    ("gpt2", {}),
    ("gemma", {}),
    ("t5", {}),
    ("t5", {"tie_word_embeddings": False}),
    ("bart", {"scale_embedding": True}),
    ("bert", {}),
    ("switch", {}),
]


class TestProjected:
    def test_it_is_the_table_and_then_a_map(self, book):
        layer = ProjectedCodebookEmbedding(book, 200, 0.5, padding_row=3)
        table = expected(book, 0.5)
        table[3] = 0
        wanted = table @ layer.projection.weight.T
        assert_close(layer(IDS), wanted[IDS])
        assert_close(layer.weight, wanted)
        assert wanted.square().mean().sqrt().item() == pytest.approx(0.5, rel=0.1)
        assert_close(torch.compile(layer, backend="eager", fullgraph=True)(IDS), wanted[IDS])
        folded = layer.fold()
        assert (type(folded), folded.padding_idx) == (nn.Embedding, 3)
        assert_close(folded(IDS), wanted[IDS])

    def test_only_the_map_is_stored_densely_and_trains_under_the_guard(self, book, tmp_path):
        model = PlainModel(tokens=(layer := ProjectedCodebookEmbedding(book, WIDTH, 0.02)))
        assert {name: tuple(tensor.shape) for name, tensor in layer.state_dict().items()} == {
            "roots": (ROWS, BLOCKS),
            "root_vectors": (17, 8),
            "projection.weight": (WIDTH, WIDTH),
        }
        before = layer.projection.weight.clone()
        optimizer = torch.optim.AdamW(layer.parameters())
        guard = FirstStepGuard(book, 0.02).attach(model, optimizer)
        backward(model)
        optimizer.step()
        assert guard.receipt.tensor.name == "tok_emb.roots"
        assert list(optimizer.state) == [layer.projection.weight]
        assert not torch.equal(layer.projection.weight, before)
        save_file(model.state_dict(), tmp_path / "model.safetensors")
        assert verify_checkpoint(tmp_path, book, 0.02).tensor.form == "roots"

    def test_initialize_changes_the_table_and_not_the_map(self, book, control):
        layer = ProjectedCodebookEmbedding(control, 20, 0.02)
        before = layer.projection.weight.clone()
        with pytest.raises(VerificationError):
            verify_model(layer, book)
        initialize(layer, book, 0.5, freeze=True)
        assert verify_model(layer, book, 0.5).verdict == "matches"
        assert torch.equal(layer.projection.weight, before)
        assert layer.projection.weight.requires_grad

    def test_a_models_initialisation_leaves_the_map_alone(self, book):
        model = transformer("llama")
        layer = replace_embedding(model, book, 0.3, projected=True)
        wanted = layer.weight
        model.post_init()
        model.apply(model._init_weights)
        assert torch.equal(layer.weight, wanted)
        assert wanted.square().mean().sqrt().item() == pytest.approx(0.3, rel=0.1)

    def test_the_guard_stops_a_map_that_was_redrawn_but_not_one_that_was_loaded(self, book):
        model = PlainModel(tokens=ProjectedCodebookEmbedding(book, WIDTH, 0.02))
        for weight in model.parameters():
            nn.init.normal_(weight, std=0.02)
        optimizer = torch.optim.SGD(model.parameters())
        guard = FirstStepGuard(book, 0.02).attach(model, optimizer)
        with pytest.raises(
            VerificationError, match=r"projection\.weight was re-init.* 0\.11 times"
        ):
            optimizer.step()
        model.load_state_dict(model.state_dict())
        optimizer.step()
        assert guard.receipt.verdict == "matches"

    def test_deferred_initialisation(self, book):
        with torch.device("meta"):
            layer = ProjectedCodebookEmbedding(book, 20, 0.02, factor=3)
        layer.to_empty(device="cpu")
        assert layer.projection.weight.std().item() == pytest.approx(WIDTH**-0.5, rel=0.1)
        assert_close(layer(IDS), 3 * layer.projection(expected(book)[IDS]))

    def test_autocast_leaves_the_type_of_its_output(self, book):
        with torch.autocast("cpu", torch.bfloat16):
            assert ProjectedCodebookEmbedding(book, 20, 0.02)(IDS).dtype == torch.float32

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({"width": 0}, "width must be"),
            ({"width": 0.02}, "width must be"),
            ({"width": 8, "scale": 1, "dtype": torch.int8}, "floating-point"),
            ({"width": 8, "factor": 0}, "factor must be"),
        ],
    )
    def test_bad_arguments(self, book, options, cause):
        with pytest.raises(InputError, match=cause):
            ProjectedCodebookEmbedding(book, **options)


def test_the_repr_shows_the_scale_that_was_loaded(book):
    layer = FrozenCodebookEmbedding(book, 0.02)
    assert repr(layer).endswith("(300, 32, scale=0.02)")
    layer.load_state_dict(FrozenCodebookEmbedding(book, 0.5).state_dict())
    assert repr(layer).endswith("(300, 32, scale=0.5)")


def test_the_padding_row_is_the_one_that_was_loaded(book):
    layer = FrozenCodebookEmbedding(book, 0.02, padding_row=1)
    for row in (7, None):
        layer.load_state_dict(FrozenCodebookEmbedding(book, 0.02, padding_row=row).state_dict())
        assert layer.padding_idx == pickle.loads(pickle.dumps(layer)).padding_idx == row


def test_a_state_with_a_factor_or_a_map_fits_only_a_layer_with_one(book):
    plain = FrozenCodebookEmbedding(book, 0.02)
    others = (
        FrozenCodebookEmbedding(book, 0.02, factor=2),
        ProjectedCodebookEmbedding(book, WIDTH, 0.02),
    )
    for other in others:
        with pytest.raises(InputError, match="saved with a"):
            plain.load_state_dict(other.state_dict(), strict=False)
        with pytest.raises(InputError, match="saved without a"):
            other.load_state_dict(plain.state_dict(), strict=False)


@pytest.mark.parametrize(("kind", "settings"), MODELS)
def test_a_frozen_table_gives_the_logits_of_a_dense_one(book, tmp_path, kind, settings):
    model = transformer(kind, **settings)
    dense = copy.deepcopy(model)
    initialize(dense, book, 0.02)
    layer = replace_embedding(model, book, 0.02)
    model.tie_weights()
    assert layer.padding_idx == dense.get_input_embeddings().padding_idx
    assert model.get_input_embeddings() is layer
    assert model.get_output_embeddings().weight.requires_grad
    assert model.config.tie_word_embeddings == (kind in ("bert", "switch"))
    assert torch.equal(logits(model), logits(dense))
    assert verify_model(model, book, 0.02).tensor.form == "roots"
    model.save_pretrained(tmp_path)
    assert verify_checkpoint(tmp_path, book, 0.02).tensor.form == "roots"


@pytest.mark.parametrize(("kind", "settings"), MODELS)
def test_a_folded_model_is_an_ordinary_one(book, tmp_path, kind, settings):
    model = transformer(kind, **settings)
    own_class = type(model.get_input_embeddings())
    replace_embedding(model, book, 0.02, projected=True, padding_row=4)
    nn.init.normal_(model.get_output_embeddings().weight)
    wanted = logits(model)
    model.save_pretrained(tmp_path)
    fold_embedding(model)
    model.tie_weights()
    assert type(model.get_input_embeddings()) is own_class
    assert model.get_input_embeddings().padding_idx == 4
    assert_close(logits(model), wanted)
    model.save_pretrained(tmp_path)
    assert "primezeta" not in (tmp_path / "config.json").read_text()
    assert_close(logits(type(model).from_pretrained(tmp_path)), wanted)


def test_gemmas_factor_is_kept_to_the_bit_in_bfloat16(book):
    model = transformer("gemma").bfloat16()
    initialize(model, book, 0.02)
    wanted = model.get_input_embeddings()(IDS)
    assert torch.equal(replace_embedding(model, book, 0.02)(IDS), wanted)
    assert verify_model(model, book, 0.02).verdict == "matches"


def test_a_projection_bridges_the_widths_and_the_head_starts_as_its_table(book, tmp_path):
    model = transformer("llama", hidden_size=48, tie_word_embeddings=True)
    with pytest.raises(InputError, match=r"width 48.*projected=True"):
        replace_embedding(model, book, 0.02)
    layer = replace_embedding(model, book, 0.02, projected=True)
    assert_close(model.lm_head.weight, layer.weight)
    model.save_pretrained(tmp_path)
    assert verify_checkpoint(tmp_path, book, 0.02).tensor.shape == (ROWS, WIDTH)
    assert verify_model(model, book, 0.02).verdict == "matches"


@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize("kind", ["llama", "gpt2", "t5", "bart"])
def test_tying_the_head_again_is_refused(book, kind, projected):
    model = transformer(kind)
    replace_embedding(model, book, 0.02, projected=projected)
    model.config.tie_word_embeddings = True
    with pytest.raises(AttributeError, match=r"\.weight` is neither a parameter"):
        model.tie_weights()
    with pytest.raises(VerificationError, match="lm_head is tied to nothing"):
        verify_model(model, book, 0.02)


@pytest.mark.parametrize("kind", ["bert", "switch"])
def test_where_the_switch_stays_on_setting_it_again_fails_verifying(book, tmp_path, kind):
    replace_embedding(model := transformer(kind), book, 0.02)
    model.save_pretrained(tmp_path)
    for each in (model, from_pretrained(tmp_path)):
        assert verify_model(each, book).verdict == "matches up to scale"
        each.config.tie_word_embeddings = True
        each.tie_weights()
        with pytest.raises(VerificationError, match=r"(decoder|lm_head) is tied to nothing"):
            verify_model(each, book)


def test_a_folded_table_can_be_tied_again(book):
    replace_embedding(model := transformer("gpt2"), book, 0.02, projected=True)
    fold_embedding(model)
    model.config.tie_word_embeddings = True
    model.tie_weights()
    assert model.get_output_embeddings().weight is model.get_input_embeddings().weight


def test_a_model_built_from_the_same_config_stays_tied(book):
    model = transformer("gpt2")
    sibling = type(model)(model.config)
    replace_embedding(model, book, 0.02)
    assert sibling.config.tie_word_embeddings
    assert model.transformer.h[0].attn.config is model.config


class Scaled(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids) * 3.5


class Normed(nn.Embedding):
    def forward(self, ids):
        return nn.functional.normalize(super().forward(ids), dim=-1)


def test_a_forward_hook_stays_until_it_is_removed(book):
    model = PlainModel()
    hook = model.tok_emb.register_forward_hook(lambda _, ids, rows: -rows)
    assert torch.equal(replace_embedding(model, book, 0.02)(IDS), -expected(book)[IDS])
    fold_embedding(model)
    assert torch.equal(model.tok_emb(IDS), -expected(book)[IDS])
    hook.remove()
    assert torch.equal(model.tok_emb(IDS), expected(book)[IDS])


def test_any_module_keeps_its_factor_and_gets_its_own_head(book):
    model = PlainModel(tied=True, tokens=Scaled(ROWS, WIDTH))
    assert torch.equal(replace_embedding(model, book, 0.02)(IDS), 3.5 * expected(book)[IDS])
    assert torch.equal(model.lm_head.weight, expected(book))
    assert fold_embedding(model) == ["tok_emb"]
    assert torch.equal(model.tok_emb(IDS), 3.5 * expected(book)[IDS])


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda: Normed(ROWS, WIDTH), {}, "Normed that does more"),
        (lambda: nn.EmbeddingBag(ROWS, WIDTH), {}, "does more"),
        (lambda: nn.Embedding(ROWS, WIDTH, max_norm=1), {}, "does more"),
        (lambda: nn.Embedding(ROWS + 4, WIDTH), {}, "vocabulary=304"),
        (lambda: nn.Embedding(ROWS, WIDTH, device="meta"), {}, "meta tensor"),
        (lambda: nn.Embedding(ROWS, WIDTH), {"scale": 0}, "positive"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(book, make, options, cause):
    model = PlainModel(tied=True, tokens=(old := make()))
    with pytest.raises(InputError, match=cause):
        replace_embedding(model, book, **options)
    assert model.tok_emb is old
    assert model.lm_head.weight is old.weight


def dense_table(book, scale):
    return nn.Embedding.from_pretrained(expected(book, scale))


@pytest.mark.parametrize("make", [FrozenCodebookEmbedding, CodebookEmbedding, dense_table])
@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("gemma", {"tie_word_embeddings": False}, r"dropped the factor 5\.65685"),
        ("bart", {"scale_embedding": True}, r"dropped the factor 5\.65685"),
        ("llama", {"tie_word_embeddings": True}, "lm_head is tied to nothing"),
        ("t5", {}, "lm_head is tied to nothing"),
    ],
)
def test_a_table_that_was_set_by_hand_does_not_pass(book, make, kind, settings, cause):
    model = transformer(kind, **settings)
    if "factor" in cause and type(model.get_input_embeddings()) is nn.Embedding:
        pytest.skip("this transformers applies the factor outside the layer")
    model.set_input_embeddings(make(book, 0.02))
    with pytest.raises(VerificationError, match=cause):
        verify_model(nn.ModuleDict({"inner": model}), book, 0.02)


def test_a_table_that_was_set_by_hand_passes_once_the_model_is_whole(book):
    model = transformer("gemma")
    model.set_input_embeddings(FrozenCodebookEmbedding(book, 0.02, factor=WIDTH**0.5))
    model.config.tie_word_embeddings = False
    state = torch.get_rng_state()
    assert verify_model(model, book, 0.02).verdict == "matches"
    assert torch.equal(torch.get_rng_state(), state)

    model = transformer("bart")
    model.set_input_embeddings(CodebookEmbedding(book, 0.02))
    model.tie_weights()
    assert verify_model(model, book, 0.02).verdict == "matches"
