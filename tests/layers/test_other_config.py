"""A `config=` of one's own does not get a saved model past its refusal."""

import pytest
import torch
import transformers

import primezeta.nn as pz
from checkpoints.helpers import logits, transformer


def test_transformers_refuses_whatever_config_it_is_given(tmp_path):
    plain, model = transformer("llama"), transformer("llama")
    pz.swap_activations(model, torch.nn.Tanh)  # No key of the weights shows this swap.
    model.save_pretrained(tmp_path / "inner")
    plain.config.save_pretrained(tmp_path / "plain")
    for kind, path, options in [
        (type(model), tmp_path / "inner", {"config": plain.config}),
        (type(model), tmp_path / "inner", {"config": model.config}),
        (type(model), tmp_path / "inner", {"config": str(tmp_path / "plain")}),
        (type(model), tmp_path / "inner/model.safetensors", {"config": plain.config}),
        (type(model), tmp_path, {"config": plain.config, "subfolder": "inner"}),
        (transformers.AutoModel, str(tmp_path / "inner"), {"config": plain.config}),
    ]:
        with pytest.raises(ValueError, match=r"load it with primezeta\.torch\.from_pretrained"):
            kind.from_pretrained(path, **options)


def test_other_models_load_with_any_config(tmp_path):
    (model := transformer("llama")).save_pretrained(tmp_path)
    load, config = type(model).from_pretrained, model.config
    loaded = [load(pretrained_model_name_or_path=tmp_path, config=config)]
    (tmp_path / "config.json").unlink()
    loaded += [
        load(tmp_path, config=config),
        load(None, config=config, state_dict=model.state_dict()),
    ]
    assert all(torch.equal(logits(each), logits(model)) for each in loaded)
