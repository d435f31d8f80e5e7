"""Frozen and projected tables under the tools that average, cast, export and adapt models."""

import copy
import io
import pickle

import pytest
import torch
from accelerate import init_empty_weights, load_checkpoint_and_dispatch
from peft import LoraConfig, PromptEncoderConfig, PromptTuningConfig, get_peft_model
from safetensors.torch import save_file
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_avg_fn, get_ema_multi_avg_fn
from torch.testing import assert_close

from checkpoints.helpers import ROWS, WIDTH, PlainModel, expected, logits, transformer
from primezeta import InputError
from primezeta.torch import (
    CodebookEmbedding,
    FrozenCodebookEmbedding,
    ProjectedCodebookEmbedding,
    fold_embedding,
    from_pretrained,
    initialize,
    replace_embedding,
    verify_checkpoint,
    verify_model,
)
from rootless import rootless_arms, rootless_book  # noqa: F401

IDS = torch.arange(ROWS)
LAYERS = {
    "frozen": lambda book: FrozenCodebookEmbedding(book, 0.02, padding_row=3),
    "projected": lambda book: ProjectedCodebookEmbedding(book, WIDTH, 0.02, factor=5.7),
}


@pytest.fixture(params=["with roots", "without"])
def book(request, book, rootless_arms):  # noqa: F811
    return book if request.param == "with roots" else rootless_book(ROWS, WIDTH // 8)


@pytest.fixture(params=LAYERS)
def layer(request, book):
    return LAYERS[request.param](book)


def table_of(layer):
    return {key: value for key, value in layer.state_dict().items() if "projection" not in key}


def assert_same_table(layer, wanted):
    assert_close(table_of(layer), wanted, rtol=0, atol=0)


@pytest.mark.parametrize("decay", [0.9, 0.9999])
class TestAverages:
    def test_torchs_averaged_model(self, layer, decay):
        model, wanted = PlainModel(tokens=layer), table_of(layer)
        for rule in ({"avg_fn": get_ema_avg_fn(decay)}, {"multi_avg_fn": get_ema_multi_avg_fn()}):
            average = AveragedModel(model, use_buffers=True, **rule)
            for _ in range(5):
                average.update_parameters(model)
            assert_same_table(average.module.tok_emb, wanted)

    def test_an_average_written_into_a_models_state(self, layer, decay):
        average, wanted = copy.deepcopy(layer), table_of(layer)
        for old, new in zip(
            average.state_dict().values(), layer.state_dict().values(), strict=True
        ):
            old.copy_(decay * old + (1 - decay) * new)
        assert_same_table(average, wanted)

    @pytest.mark.parametrize("keeps_types", [True, False])
    def test_an_average_of_states_that_is_loaded(self, layer, decay, keeps_types):
        average, wanted = copy.deepcopy(layer.state_dict()), table_of(layer)
        for _ in range(100):
            for key, new in layer.state_dict().items():
                value = decay * average[key] + (1 - decay) * new
                average[key] = value.to(new.dtype) if keeps_types else value
        layer.load_state_dict(average)
        assert_same_table(layer, wanted)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_cast_gives_the_rows_of_a_dense_table(book, dtype):
    for cast in (nn.Module.type, nn.Module.to):
        layer = cast(FrozenCodebookEmbedding(book, 0.02), dtype)
        assert torch.equal(layer(IDS), expected(book, dtype=dtype))
        assert verify_model(layer, book, 0.02).verdict == "matches"


def test_a_state_that_was_cast_as_a_whole_loads(book):
    layer = FrozenCodebookEmbedding(book, 0.02)
    saved = FrozenCodebookEmbedding(book, 0.5, padding_row=7).state_dict()
    layer.load_state_dict({key: value.float() for key, value in saved.items()}, assign=True)
    assert_same_table(layer, saved)
    assert layer.padding_idx == 7


def test_loading_still_reports_missing_keys_and_other_shapes(layer):
    model, wanted = PlainModel(tokens=layer), table_of(layer)
    missing = model.load_state_dict({}, strict=False).missing_keys
    assert missing == list(model.state_dict())
    codes = next(key for key in wanted if key in ("roots", "table"))
    with pytest.raises(RuntimeError, match=f"size mismatch for {codes}"):
        layer.load_state_dict(layer.state_dict() | {codes: wanted[codes][:-1]})
    with pytest.raises(InputError, match="tok_emb was saved with a tensor 'weight'"):
        model.load_state_dict(PlainModel().state_dict(), strict=False)
    assert_same_table(layer, wanted)
    assert not list(model.buffers())


def test_copies_are_whole_and_apart(layer):
    wanted = layer(IDS)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(IDS), wanted)
        assert twin.double()(IDS).dtype == torch.float64
        assert not list(twin.buffers())
    assert torch.equal(layer(IDS), wanted)


def test_the_table_outlasts_the_meta_device(layer):
    wanted = table_of(layer)
    assert all(value.is_meta for value in layer.to("meta").state_dict().values())
    assert_same_table(layer.to_empty(device="cpu"), wanted)
    assert_same_table(layer.to_empty(device="cpu"), wanted)


@pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")
def test_script_trace_export_and_compile(layer):
    model = nn.Sequential(layer, nn.Linear(WIDTH, 2))
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    file.seek(0)
    forms = [
        torch.jit.load(file),
        torch.jit.trace(model, IDS),
        torch.export.export(model, (IDS,)).module(),
        torch.compile(model, backend="eager", fullgraph=True),
        lambda ids: torch.func.functional_call(model, model.state_dict(), ids),
    ]
    for form in forms:
        assert_close(form(IDS.flip(0)), model(IDS.flip(0)))
    torch.compiler.reset()


@pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")
def test_a_dense_layer_can_be_scripted(book):
    assert torch.equal(torch.jit.script(CodebookEmbedding(book, 0.02))(IDS), expected(book))


@pytest.mark.parametrize("place", ["cpu", "disk"])
def test_loading_with_a_device_map(book, tmp_path, place):
    model = transformer("gemma")
    replace_embedding(model, book, 0.3, projected=True)
    model.save_pretrained(tmp_path / "model")
    places = {"model.embed_tokens": place, "model.layers": "disk"}
    places |= dict.fromkeys(["model.norm", "model.rotary_emb", "lm_head"], "cpu")
    loaded = from_pretrained(tmp_path / "model", device_map=places, offload_folder=tmp_path / "off")
    assert torch.equal(logits(loaded, "cpu"), logits(model))
    assert not list(loaded.model.embed_tokens.buffers())
    assert verify_checkpoint(tmp_path / "model", book, 0.3).verdict == "matches"


def test_accelerates_own_loader(book, tmp_path):
    model = PlainModel(tokens=FrozenCodebookEmbedding(book, 0.5, padding_row=4))
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    with init_empty_weights():
        empty = PlainModel(tokens=FrozenCodebookEmbedding(book, 0.02))
    loaded = load_checkpoint_and_dispatch(empty, str(tmp_path / "model.safetensors"), {"": "cpu"})
    assert torch.equal(loaded(IDS), model(IDS))
    assert loaded.tok_emb.padding_idx == 4


@pytest.mark.parametrize("projected", [False, True])
class TestPeft:
    @pytest.mark.parametrize(
        "config",
        [
            PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
            PromptEncoderConfig(task_type="CAUSAL_LM", num_virtual_tokens=2, encoder_hidden_size=4),
        ],
    )
    def test_prompts(self, book, tmp_path, projected, config):
        model = transformer("gpt2")
        replace_embedding(model, book, 0.02, projected=projected)
        model.save_pretrained(tmp_path)
        fold_embedding(dense := copy.deepcopy(model))
        assert b"_Signpost" not in pickle.dumps(dense)
        outputs = []
        for each in (dense, copy.deepcopy(model), from_pretrained(tmp_path)):
            torch.manual_seed(0)
            outputs.append(logits(tuned := get_peft_model(each, copy.copy(config))))
        assert_close(outputs[1:], [outputs[0]] * 2)
        assert verify_model(tuned, book, 0.02).verdict == "matches"

    def test_lora_trains_and_merges_around_the_table(self, book, tmp_path, projected):
        model = transformer("llama", tie_word_embeddings=True)
        wanted = replace_embedding(model, book, 0.02, projected=projected).weight.detach()
        adapted = get_peft_model(model, LoraConfig(target_modules="all-linear", r=2))
        adapted(IDS[None, :5], labels=IDS[None, :5]).loss.backward()
        torch.optim.SGD(adapted.parameters(), lr=1).step()
        assert verify_model(adapted, book, 0.02).verdict == "matches"
        trained = logits(adapted)
        adapted.merge_and_unload().save_pretrained(tmp_path)
        loaded = from_pretrained(tmp_path)
        assert_close(logits(loaded), trained)
        assert torch.equal(loaded.get_input_embeddings().weight, wanted)


def test_lora_on_the_embedding_needs_a_dense_one(book):
    config = LoraConfig(target_modules=["embed_tokens"], r=2)
    initialize(model := transformer("llama"), book, 0.02)
    assert verify_model(get_peft_model(model, config), book, 0.02).verdict == "matches"
    replace_embedding(model := transformer("llama"), book, 0.02)
    with pytest.raises(ValueError, match=r"FrozenCodebookEmbedding.*not supported"):
        get_peft_model(model, config)
