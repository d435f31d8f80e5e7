import copy
import pickle

import pytest
import torch
from torch import nn
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict
from torch.nn.utils import prune

from checkpoints.helpers import BLOCKS, FLOAT_TYPES, ROWS, WIDTH, PlainModel, backward, expected
from primezeta import InputError, VerificationError
from primezeta.torch import (
    CodebookEmbedding,
    FirstStepGuard,
    FrozenCodebookEmbedding,
    Receipt,
    initialize,
    verify_model,
)
from rootless import rootless_arms, rootless_book  # noqa: F401


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
@pytest.mark.parametrize("scale", [0.02, 1, 1 / 3, 1e-6, 30000.0])
def test_the_weight_is_the_table_times_the_scale_after_the_cast(book, dtype, scale):
    embedding = nn.Embedding(ROWS, WIDTH, dtype=dtype)
    initialize(embedding, book, scale)
    assert torch.equal(embedding.weight, expected(book, scale, dtype))
    assert verify_model(embedding, book, scale).verdict == "matches"
    found = verify_model(embedding, book)
    assert found.verdict == "matches up to scale"
    assert torch.equal(embedding.weight, expected(book, found.tensor.scale, dtype))


def test_only_the_token_embedding_changes_and_a_tied_head_follows(book):
    model = PlainModel(tied=True)
    positions = model.pos_emb.weight.clone()
    initialize(model, book, 0.02)
    assert model.lm_head.weight is model.tok_emb.weight
    assert torch.equal(model.lm_head.weight, expected(book))
    assert torch.equal(model.pos_emb.weight, positions)
    assert model.tok_emb.weight.requires_grad


def test_a_compiled_model_is_looked_into(book):
    model = PlainModel()
    compiled = torch.compile(model, backend="eager")
    initialize(compiled, book, 0.02)
    assert torch.equal(model.tok_emb.weight, expected(book))
    assert verify_model(compiled, book, key="tok_emb").tensor.name == "_orig_mod.tok_emb.weight"


def test_a_lone_embedding_needs_no_telling_name(book):
    model = nn.Sequential(nn.Embedding(ROWS, WIDTH), nn.Linear(WIDTH, ROWS))
    initialize(model, book, 0.02)
    assert torch.equal(model[0].weight, expected(book))


def test_two_possible_embeddings_need_a_key(book):
    model = nn.ModuleDict({name: nn.Embedding(ROWS, WIDTH) for name in ("source", "target")})
    with pytest.raises(InputError, match=r"several candidates.*source\.weight.*target\.weight"):
        initialize(model, book, 0.02)
    initialize(model, book, 0.02, key="target")
    assert torch.equal(model["target"].weight, expected(book))
    with pytest.raises(InputError, match="several candidates"):
        verify_model(model, book)


def test_a_frozen_table_ignores_a_gradient_from_before(book):
    model = PlainModel(tied=True)
    optimizer = torch.optim.AdamW(model.parameters())
    backward(model)
    initialize(model, book, 0.02, freeze=True)
    backward(model)
    optimizer.step()
    assert torch.equal(model.tok_emb.weight, expected(book))


@pytest.mark.parametrize("padding_row", [0, ROWS - 1, ROWS + 2])
def test_padding_row_is_zero_and_extra_rows_are_left_alone(book, padding_row):
    embedding = nn.Embedding(ROWS + 4, WIDTH)
    wanted = torch.cat([expected(book), embedding.weight[ROWS:].detach()])
    wanted[padding_row] = 0
    options = {"padding_row": padding_row, "allow_extra_rows": True}
    initialize(embedding, book, 0.02, **options)
    assert torch.equal(embedding.weight, wanted)
    tensor = verify_model(embedding, book, **options).tensor
    assert (tensor.padding_row, tensor.extra_rows) == (padding_row, 4)


@pytest.mark.parametrize(
    ("layer", "options", "cause"),
    [
        ({"dtype": torch.float16}, {"scale": 1e-9}, "flush to zero in float16"),
        ({"dtype": torch.float16}, {"scale": 4e4}, "overflow in float16"),
        ({"dtype": torch.bfloat16}, {"scale": 1e-45}, "flush to zero in bfloat16"),
        ({}, {"scale": 2e38}, "overflow in float32"),
        ({"dtype": torch.float64}, {"scale": 1e308}, "overflow in float64"),
        *(({}, {"scale": bad}, "positive, finite") for bad in (0, -1, torch.nan, "1", True)),
        ({}, {"padding_row": ROWS}, r"outside 0\.\.299"),
        ({}, {"padding_row": -1}, r"outside 0\.\.299"),
        ({}, {"key": "wte"}, "no tensor 'wte'"),
        ({"num_embeddings": 304}, {}, "304 rows and the table has 300.*allow_extra_rows"),
        ({"num_embeddings": 299}, {"allow_extra_rows": True}, "299 rows and the table has 300"),
        ({"embedding_dim": 40}, {}, "another width"),
        ({"max_norm": 0.1}, {}, "max_norm"),
        ({"dtype": torch.complex64}, {}, "complex64"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(book, layer, options, cause):
    embedding = nn.Embedding(**{"num_embeddings": ROWS, "embedding_dim": WIDTH, **layer})
    before = embedding.weight.clone()
    with pytest.raises(InputError, match=cause):
        initialize(embedding, book, freeze=True, **options)
    assert torch.equal(embedding.weight, before)
    assert embedding.weight.requires_grad


@pytest.mark.parametrize("call", [initialize, verify_model])
def test_what_has_no_values_or_no_embedding_is_refused(book, call):
    with pytest.raises(InputError, match="meta tensor"):
        call(nn.Embedding(ROWS, WIDTH, device="meta"), book)
    with pytest.raises(InputError, match=r"has no nn\.Embedding"):
        call(nn.Linear(WIDTH, ROWS), book)
    with pytest.raises(InputError, match="no input embedding"):
        call(nn.ModuleDict({"wpe": nn.Embedding(ROWS, WIDTH)}), book)
    with pytest.raises(InputError, match=r"expected a torch\.nn\.Module"):
        call(PlainModel().state_dict(), book)


def test_a_computed_weight_is_refused(book):
    embedding = nn.utils.parametrizations.weight_norm(nn.Embedding(ROWS, WIDTH))
    with pytest.raises(InputError, match="computed from other tensors"):
        initialize(embedding, book, 0.02)


@pytest.mark.parametrize("layer_class", [CodebookEmbedding, FrozenCodebookEmbedding])
class TestLayers:
    @pytest.mark.parametrize(("dtype", "scale"), [(torch.bfloat16, 0.05), (torch.int8, 1)])
    def test_a_lookup_gives_the_rows(self, book, layer_class, dtype, scale):
        layer = layer_class(book, scale, padding_row=3, dtype=dtype)
        wanted = expected(book, scale, dtype)
        wanted[3] = 0
        ids = torch.tensor([[3, 0], [299, 8]])
        assert torch.equal(layer(ids), wanted[ids])
        assert torch.equal(layer.weight, wanted)
        assert layer.padding_idx == 3
        with pytest.raises(IndexError):
            layer(torch.tensor([-1]))

    def test_to_empty_fills_in_the_table(self, book, layer_class):
        with torch.device("meta"):
            layer = layer_class(book, 0.05)
        layer.to_empty(device="cpu").half()
        assert torch.equal(layer.weight, expected(book, 0.05, torch.float16))
        nn.init.normal_(layer.weight)
        layer.reset_parameters()
        assert torch.equal(layer.weight, expected(book, 0.05, torch.float16))

    @pytest.mark.usefixtures("rootless_arms")
    @pytest.mark.parametrize(
        ("dtype", "scale"), [*((dtype, 1 / 3) for dtype in FLOAT_TYPES), (torch.int16, 3)]
    )
    def test_a_table_without_roots(self, layer_class, dtype, scale):
        book, plain = rootless_book(ROWS, BLOCKS), nn.Embedding(ROWS, WIDTH, padding_idx=5)
        wanted = expected(book, scale, dtype)
        wanted[5] = 0
        layer = layer_class(rootless_book(ROWS, BLOCKS, seed=1), 1, padding_row=5, dtype=dtype)
        for each in (layer, plain.requires_grad_(False).type(dtype)):
            initialize(each, book, scale)
            assert torch.equal(each(torch.arange(ROWS)), wanted)
            assert verify_model(each, book, scale).tensor.padding_row == each.padding_idx == 5

    def test_initialize_changes_what_is_restored(self, book, control, layer_class):
        layer = layer_class(control, 0.02)
        initialize(layer, book, 0.5)
        layer.reset_parameters()
        assert torch.equal(layer.weight, expected(book, 0.5))

    def test_copies_and_casts_still_verify(self, book, layer_class):
        layer = layer_class(book, 0.02)
        for twin in (copy.deepcopy(layer).bfloat16(), pickle.loads(pickle.dumps(layer))):
            assert verify_model(twin, book, 0.02).verdict == "matches"


@pytest.mark.usefixtures("rootless_arms")
def test_a_frozen_table_without_roots_stores_a_byte_a_value(book):
    layer = FrozenCodebookEmbedding(other := rootless_book(ROWS, BLOCKS), 0.5)
    assert list(layer.state_dict()) == ["table", "table_values"]
    assert torch.equal(layer.table, torch.tensor(other.table))
    assert layer.table_values[:, 0].tolist() == [number / 2 for number in range(-128, 128)]
    with pytest.raises(InputError, match="only one of the two tables has roots"):
        initialize(layer, book, 0.02)
    with pytest.raises(InputError, match="saved with a tensor 'roots'"):
        layer.load_state_dict(FrozenCodebookEmbedding(book, 0.02).state_dict(), strict=False)


@pytest.mark.parametrize(("padding_row", "zero_row"), [(None, 2), (7, 7)])
def test_the_padding_row_is_zero_and_stays_so(book, padding_row, zero_row):
    model = PlainModel(tokens=nn.Embedding(ROWS, WIDTH, padding_idx=2))
    initialize(model, book, 0.02, padding_row=padding_row)
    assert verify_model(model, book, 0.02).tensor.padding_row == zero_row
    backward(model, (2, 7))
    torch.optim.SGD(model.parameters()).step()
    assert (~model.tok_emb.weight.any(1)).nonzero().tolist() == [[zero_row]]


def test_a_models_own_initialisation_leaves_the_layer_as_it_was(book):
    def redraw(module):
        if isinstance(module, nn.Embedding | nn.Linear):
            nn.init.normal_(module.weight)

    model = PlainModel(tokens=CodebookEmbedding(book, 0.02)).apply(redraw)
    assert torch.equal(model.tok_emb.weight, expected(book))
    # Once it has trained, it is an ordinary weight.
    model.tok_emb.weight.data += 1
    model.apply(lambda module: module is model.tok_emb and module.weight.data.clamp_(max=0.5))
    assert model.tok_emb.weight.unique().tolist() == [0.5]


def test_the_frozen_form_stores_a_byte_a_block(book):
    layer = FrozenCodebookEmbedding(book, 0.02)
    assert not list(layer.parameters())
    assert sum(t.nbytes for t in layer.state_dict().values()) == ROWS * BLOCKS + 17 * 8 * 4
    ids = torch.tensor([4, 2])
    compiled = torch.compile(layer, backend="eager", fullgraph=True)
    assert torch.equal(compiled(ids), expected(book)[ids])


class TestGuard:
    def test_it_checks_the_first_step_only_and_writes_the_receipt(self, book, tmp_path, capfd):
        model = PlainModel()
        initialize(model, book, 0.02)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        guard = FirstStepGuard(book, 0.02, receipt_path=tmp_path / "r.json").attach(
            model, optimizer
        )
        backward(model)
        assert guard.receipt is None
        optimizer.step()
        optimizer.step()
        assert not torch.equal(model.tok_emb.weight, expected(book))
        assert guard.receipt.verdict == "matches"
        assert capfd.readouterr().err == "primezeta: tok_emb.weight holds the table at scale 0.02\n"
        assert Receipt.model_validate_json((tmp_path / "r.json").read_text()) == guard.receipt

    @pytest.mark.parametrize(
        ("undo", "cause"),
        [
            (lambda model: model.tok_emb.reset_parameters(), "re-initialised"),
            (lambda model: model.tok_emb.weight.data.mul_(2), r"scale 0\.04, not 0\.02"),
            (lambda model: setattr(model, "tok_emb", nn.Embedding(304, WIDTH)), "304 rows"),
        ],
    )
    def test_an_undone_table_stops_every_step(self, book, tmp_path, undo, cause):
        model = PlainModel()
        initialize(model, book, 0.02)
        optimizers = [torch.optim.SGD(part.parameters()) for part in (model.mix, model.tok_emb)]
        guard = FirstStepGuard(book, 0.02, receipt_path=tmp_path / "r.json").attach(
            model, *optimizers
        )
        undo(model)
        backward(model)
        before = model.mix.weight.clone()
        for optimizer in optimizers * 2:
            with pytest.raises(VerificationError, match=cause):
                optimizer.step()
        assert torch.equal(model.mix.weight, before)
        assert guard.receipt is None
        assert not list(tmp_path.iterdir())

    @pytest.mark.parametrize("frozen", [False, True])
    def test_a_resumed_loop_goes_on_and_only_a_frozen_table_is_checked(self, book, control, frozen):
        model = PlainModel(
            tokens=(FrozenCodebookEmbedding if frozen else CodebookEmbedding)(book, 0.02)
        )
        first, resumed = (torch.optim.AdamW(model.parameters()) for _ in range(2))
        backward(model)
        first.step()
        guard = FirstStepGuard(book, 0.02).attach(model, resumed)
        resumed.load_state_dict(first.state_dict())
        resumed.step()
        assert (guard.receipt is not None) == frozen
        if frozen:
            FirstStepGuard(control, 0.02).attach(model, resumed)
            with pytest.raises(VerificationError):
                resumed.step()

    def test_state_that_was_only_laid_out_is_not_taken_for_a_resumed_run(self, book):
        model = PlainModel()
        optimizer = torch.optim.AdamW(model.parameters())
        get_optimizer_state_dict(model, optimizer)  # This takes a step without gradients.
        for each in (
            optimizer,
            torch.optim.Adagrad(model.parameters(), initial_accumulator_value=1),
        ):
            FirstStepGuard(book, 0.02).attach(model, each)
            with pytest.raises(VerificationError, match="never installed"):
                each.step()

    def test_it_cannot_be_attached_to_nothing(self, book):
        with pytest.raises(InputError, match="needs an optimizer"):
            FirstStepGuard(book, 0.02).attach(PlainModel())


def test_a_layer_named_like_a_head_is_offered_without_talk_of_config_files(book):
    model = nn.ModuleDict({"input_proj": nn.Embedding(ROWS, WIDTH)})
    with pytest.raises(InputError, match=r"known name.*key=.*input_proj\.weight"):
        initialize(model, book, 0.02)


def test_a_weight_that_a_hook_left_behind_does_not_pass(book):
    layer = nn.Embedding(ROWS, WIDTH)
    initialize(layer, book, 0.02)
    prune.identity(layer, "weight")
    nn.init.normal_(layer.weight_orig)
    assert torch.equal(layer.weight, expected(book))
    with pytest.raises(InputError, match="computed by a hook"):
        verify_model(layer, book)


@pytest.mark.parametrize("function", [initialize, verify_model])
def test_a_path_in_place_of_the_codebook_is_explained(function):
    with pytest.raises(InputError, match=r"primezeta\.load.*not a str"):
        function(PlainModel(), "artifacts/v4096_b4/prime_zeta")
