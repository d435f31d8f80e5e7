"""A saved model loads as itself, or not at all."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import primezeta.nn as pz
from checkpoints.helpers import ROWS, WIDTH, generated, logits, transformer
from checkpoints.test_transformers import make_trainer
from primezeta import InputError
from primezeta.torch import (
    CodebookEmbedding,
    FirstStepGuard,
    FrozenCodebookEmbedding,
    from_pretrained,
    initialize,
    replace_embedding,
    verify_model,
)

KINDS = ["llama", "gpt2", "gemma", "t5"]
ADVICE = "load it with primezeta.torch.from_pretrained"


def adapt(model, score=0.3, **options):
    for name, layer in list(model.named_modules()):
        if name.endswith(("q_proj", "c_attn", ".wo")):
            model.set_submodule(name, pz.PrimeLoRA(layer, 3, score, alpha=0.7, **options))


CHANGES = {
    "frozen": lambda model, book: replace_embedding(model, book, 0.5, padding_row=1),
    "projected": lambda model, book: replace_embedding(model, book, 0.02, projected=True),
    "by_hand": lambda model, book: model.set_input_embeddings(FrozenCodebookEmbedding(book, 0.02)),
    "swapped": lambda model, _: pz.swap_activations(model, partial(pz.PESiLU, (2, 7), 1.5)),
    "learned": lambda model, _: pz.swap_activations(
        model, partial(pz.ResidualPESiLU, learn_tau=True)
    ),
    "torchs": lambda model, _: pz.swap_activations(model, partial(nn.LeakyReLU, 0.3)),
    "adapted": lambda model, _: adapt(model, top_k=2),
}


def trained(model):
    """As if: every weight that can move has moved."""
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.add_(torch.randn_like(parameter), alpha=0.1)
    return model


@pytest.fixture(scope="module")
def saved(book, tmp_path_factory):
    """The models, and what two fresh processes made of their folders."""
    folder, models = tmp_path_factory.mktemp("saved"), {}
    torch.manual_seed(0)
    for kind in KINDS:
        for change, apply in CHANGES.items():
            apply(model := transformer(kind), book)
            models[f"{kind}-{change}"] = trained(model)
            model.save_pretrained(folder / f"{kind}-{change}")
    script, loaded = Path(__file__).with_name("fresh_process.py"), {}
    for way in ("without", "with_primezeta"):
        subprocess.run([sys.executable, script, folder, way], check=True)
        loaded[way] = torch.load(folder / f"{way}.pt")
    return models, loaded


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", KINDS)
def test_in_a_fresh_process_transformers_refuses_and_one_line_loads(saved, kind, change):
    (models, loaded), name = saved, f"{kind}-{change}"
    for results in loaded.values():
        assert [ADVICE in error for error in results[name]["errors"]] == [True, True]
    model, result = models[name], loaded["with_primezeta"][name]
    torch.testing.assert_close(result["logits"], logits(model))
    assert torch.equal(result["generated"], generated(model))
    assert result["trained"] == [name for name, p in model.named_parameters() if p.requires_grad]
    assert result["layers"] == repr(model)


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_trainer_ends_where_an_unbroken_one_does(book, tmp_path, kind):
    def start():
        model = transformer(kind)
        replace_embedding(model, book, 0.02, projected=True)
        pz.swap_activations(model, pz.ResidualPESiLU)
        return model

    guard = FirstStepGuard(book, 0.02)
    make_trainer(unbroken := start(), tmp_path, guard.trainer_callback()).train()
    assert guard.receipt.verdict == "matches"
    checkpoint = str(tmp_path / "checkpoint-1")
    for model in (start(), from_pretrained(checkpoint)):
        make_trainer(model, tmp_path / "again", guard.trainer_callback()).train(checkpoint)
        torch.testing.assert_close(logits(model), logits(unbroken))
        assert verify_model(model, book, 0.02).verdict == "matches"
    with pytest.raises(ValueError, match=ADVICE):
        type(model).from_pretrained(tmp_path / "again/checkpoint-2")

    other = start()
    pz.swap_activations(other, partial(pz.ResidualPESiLU, tau=1), pz.ResidualPESiLU)
    with pytest.raises(InputError, match=r"saved with tau 3\.0 \(here 1\.0\)"):
        make_trainer(other, tmp_path / "again").train(checkpoint)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("frozen", r"embed_tokens .* type primezeta.torch.Frozen.*here torch.nn.Embedding"),
        ("swapped", r"act_fn .* type primezeta.nn.PESiLU \(here .*SiLU"),
        ("torchs", r"act_fn .* type torch.nn.LeakyReLU"),
        ("adapted", r"q_proj .* type primezeta.nn.PrimeLoRA \(here torch.nn.Linear"),
    ],
)
def test_a_trainer_does_not_resume_without_the_layers(book, tmp_path, change, cause):
    CHANGES[change](model := transformer("llama"), book)
    make_trainer(model, tmp_path, steps=1).train()
    with pytest.raises(InputError, match=cause):
        make_trainer(transformer("llama"), tmp_path).train(resume_from_checkpoint=True)
    if change != "torchs":  # Without a config, as for a plain nn.Module, the weights tell.
        (tmp_path / "checkpoint-1/config.json").unlink()
        with pytest.raises(InputError, match="no place for the checkpoint's"):
            make_trainer(transformer("llama"), tmp_path).train(resume_from_checkpoint=True)


def test_a_trainer_does_not_resume_with_other_layers(book, tmp_path):
    make_trainer(transformer("llama"), tmp_path / "plain", steps=1).train()
    CHANGES["torchs"](model := transformer("llama"), book)
    make_trainer(model, tmp_path / "swapped", steps=1).train()
    pz.swap_activations(model, partial(nn.LeakyReLU, 0.1))
    with pytest.raises(InputError, match=r"negative_slope 0\.3 \(here 0\.1\)"):
        make_trainer(model, tmp_path / "swapped").train(resume_from_checkpoint=True)
    adapt(model)
    with pytest.raises(InputError, match=r"lacks the model's .*q_proj\.lora_A"):
        make_trainer(model, tmp_path / "plain").train(resume_from_checkpoint=True)


def without_axes(model):
    """Give the learned scalars the shape that the first two releases gave them."""
    for name, weight in model.named_parameters():
        if name.endswith(("alpha", "log_tau")):
            weight.data = weight.data.sum()
    return model


def test_scalars_that_were_saved_without_an_axis_load_and_train_on(tmp_path):
    model = transformer("llama")
    pz.swap_activations(model, partial(pz.ResidualPESiLU, learn_tau=True))
    make_trainer(without_axes(model), tmp_path).train()
    resumed = from_pretrained(tmp_path / "checkpoint-1")
    assert resumed.model.layers[0].mlp.act_fn.alpha.shape == (1,)
    make_trainer(resumed, tmp_path / "again").train(str(tmp_path / "checkpoint-1"))
    torch.testing.assert_close(logits(resumed), logits(model))
    trained(own := without_axes(OwnLlama(model.config))).save_pretrained(tmp_path / "own")
    assert torch.equal(logits(OwnLlama.from_pretrained(tmp_path / "own")), logits(own))


def test_a_layer_that_was_made_before_transformers_was_imported(saved):
    assert ADVICE in saved[1]["with_primezeta"]["config of an early layer"]


def test_a_dense_table_loads_anywhere_and_stays_frozen_here(book, tmp_path):
    initialize(model := transformer("gemma"), book, 0.02, freeze=True)
    model.save_pretrained(tmp_path / "first")
    assert torch.equal(logits(type(model).from_pretrained(tmp_path / "first")), logits(model))
    from_pretrained(tmp_path / "first").save_pretrained(tmp_path / "second")
    loaded = from_pretrained(tmp_path / "second")
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
    assert not loaded.lm_head.weight.requires_grad


@pytest.mark.parametrize("kind", ["gemma3", "llama"])
def test_a_dense_layer_is_recorded_only_if_it_dropped_a_factor(book, tmp_path, kind):
    folded = FrozenCodebookEmbedding(book, 0.02, factor=WIDTH**0.5).fold()
    for layer in (CodebookEmbedding(book, 0.02), folded):
        (model := transformer(kind)).set_input_embeddings(layer)
        model.save_pretrained(tmp_path)
        assert (ADVICE in (tmp_path / "config.json").read_text()) == (kind == "gemma3")
        assert torch.equal(logits(from_pretrained(tmp_path)), logits(model))


def test_the_record_follows_the_model_and_not_its_config(tmp_path):
    model = transformer("gpt2")
    sibling = type(model)(model.config)
    adapt(model)
    wanted = logits(trained(model))
    model.save_pretrained(tmp_path)
    model.config.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=ADVICE):
        type(model).from_pretrained(tmp_path)
    sibling.save_pretrained(tmp_path)
    assert torch.equal(logits(type(model).from_pretrained(tmp_path)), logits(sibling))
    pz.merge_adapters(model)
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(logits(type(model).from_pretrained(tmp_path)), wanted)


@pytest.mark.filterwarnings("ignore:.*another class of model")
def test_options_of_transformers_and_other_heads(book, tmp_path):
    replace_embedding(model := transformer("gemma"), book, 0.02, projected=True)
    model.save_pretrained(tmp_path / "inner", max_shard_size="20KB")
    options = {"subfolder": "inner", "dtype": torch.bfloat16, "device_map": "cpu"}
    for name in ("AutoModel", "AutoModelForSequenceClassification", "GemmaForCausalLM"):
        loaded = from_pretrained(tmp_path, getattr(transformers, name), **options)
        assert type(loaded) is getattr(transformers, type(loaded).__name__)
        assert logits(loaded).dtype == torch.bfloat16
        loaded.get_input_embeddings().reset_parameters()
        assert verify_model(loaded, book, 0.02).verdict == "matches"


def test_an_adapter_keeps_its_own_type_also_on_a_tied_head(tmp_path):
    model = transformer("gpt2").bfloat16()
    model.lm_head = pz.PrimeLoRA(model.lm_head, 2, 0.5, dtype=torch.float32)
    trained(model).save_pretrained(tmp_path)
    loaded = from_pretrained(tmp_path)
    assert torch.equal(loaded.lm_head.lora_A, model.lm_head.lora_A)
    assert torch.equal(logits(loaded), logits(model))


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_an_adapter_on_the_head_is_left_out_with_the_head(tmp_path, kind):
    adapt(model := transformer(kind))
    model.lm_head = pz.PrimeLoRA(model.lm_head, 2, 0.5)
    trained(model).save_pretrained(tmp_path)
    for auto in (transformers.AutoModel, transformers.AutoModelForSequenceClassification):
        with pytest.warns(UserWarning, match=r"left out: .*lm_head\.lora_A"):
            loaded = from_pretrained(tmp_path, auto)
        assert torch.equal(logits(loaded.base_model), logits(model.base_model))


class TableHead(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.table = lambda: model.get_input_embeddings().weight

    def forward(self, hidden):
        return nn.functional.linear(hidden, self.table())


@pytest.mark.parametrize("kind", ["gpt2", "llama", "own"])
def test_a_head_of_ones_own_is_not_replaced_by_a_random_one(book, tmp_path, kind):
    def prepare(model):
        model.lm_head = TableHead(model)

    class Own(transformers.LlamaForCausalLM):
        pass

    model = Own(transformer("llama").config) if kind == "own" else transformer(kind)
    replace_embedding(model, book, 0.5)
    prepare(model)
    model.save_pretrained(tmp_path)
    for given in (type(model), transformers.AutoModelForCausalLM):
        with pytest.raises(InputError, match="prepare="):
            from_pretrained(tmp_path, given)
    loaded = from_pretrained(tmp_path, type(model), prepare=prepare)
    assert torch.equal(logits(loaded), logits(model))


def test_a_model_that_was_saved_under_activation_checkpointing_loads(tmp_path):
    CHANGES["torchs"](model := transformer("llama"), None)
    model.model.layers[0] = checkpoint_wrapper(model.model.layers[0])
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(from_pretrained(tmp_path)), logits(model))


def test_a_weight_that_is_left_over_is_named(tmp_path):
    (model := transformer("llama")).model.extra = nn.Linear(2, 2, bias=False)
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"no place for model\.extra\.weight"):
        from_pretrained(tmp_path)


class Cube(nn.Module):
    def forward(self, x):
        return x**3


@pytest.mark.parametrize(
    "prepare",
    [
        partial(pz.swap_activations, factory=Cube),
        partial(pz.swap_activations, factory=lambda: nn.Sequential(pz.PESiLU(), nn.Tanh())),
        lambda model: adapt(model, pz.LearnedScore(16)),
    ],
)
def test_what_a_config_cannot_describe_is_put_in_by_prepare(tmp_path, prepare):
    prepare(model := transformer("t5"))
    trained(model).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"cannot rebuild.*prepare="):
        from_pretrained(tmp_path)
    assert torch.equal(logits(from_pretrained(tmp_path, prepare=prepare)), logits(model))


class OwnLlama(transformers.LlamaForCausalLM):
    def __init__(self, config):
        super().__init__(config)
        pz.swap_activations(self, partial(pz.ResidualPESiLU, tau=2))


def test_a_class_that_builds_the_layers_itself_needs_no_help(book, tmp_path):
    trained(model := OwnLlama(transformer("llama").config)).save_pretrained(tmp_path)
    assert torch.equal(logits(OwnLlama.from_pretrained(tmp_path)), logits(model))
    replace_embedding(model, book, 0.02)
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no model class 'OwnLlama'"):
        from_pretrained(tmp_path)
    assert torch.equal(logits(from_pretrained(tmp_path, OwnLlama)), logits(model))


def test_a_folder_without_a_record_as_the_first_release_saved_it(book, tmp_path):
    def prepare(model):
        model.set_input_embeddings(FrozenCodebookEmbedding(book, 0.02))
        pz.swap_activations(model, pz.ResidualPESiLU)

    prepare(model := transformer("llama"))
    state = {k: v for k, v in trained(model).state_dict().items() if "_extra_state" not in k}
    model.save_pretrained(tmp_path, state_dict=state)
    transformer("llama", architectures=["LlamaForCausalLM"]).config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"embed_tokens\.root.*prepare="):
        from_pretrained(tmp_path, type(model))
    loaded = from_pretrained(tmp_path, type(model), prepare=prepare)
    assert torch.equal(logits(loaded), logits(model))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 2', "later primezeta"),
        ("primezeta.nn.PESiLU", "builtins.print", "not one that a config can name"),
        ('"tau": 3.0', '"tau": 2.0', r"saved with tau 3\.0 \(here 2\.0\)"),
        ('"tau": 3.0', '"tau": -1', "tau must be above 0"),
        (f'"rows": {ROWS}', '"rows": "many"', "cannot rebuild"),
        ("layers.0.mlp", "layers.9.mlp", "cannot rebuild"),
    ],
)
def test_an_edited_record_is_refused(book, tmp_path, old, new, cause):
    replace_embedding(model := transformer("llama"), book, 0.02)
    pz.swap_activations(model)
    model.save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text())).replace(old, new))
    with pytest.raises(InputError, match=cause):
        from_pretrained(tmp_path)


def test_missing_files_and_weights_are_named(book, tmp_path):
    with pytest.raises(InputError, match="mistyped does not exist"):
        from_pretrained(tmp_path / "mistyped")
    with pytest.raises(InputError, match=r"no config\.json"):
        from_pretrained(tmp_path)
    replace_embedding(model := transformer("llama"), book, 0.02, projected=True)
    model.save_pretrained(tmp_path)
    weights = {k: v.clone() for k, v in load_file(tmp_path / "model.safetensors").items()}
    del weights["model.embed_tokens.projection.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lack model\.embed_tokens\.projection\.weight"):
        from_pretrained(tmp_path)
