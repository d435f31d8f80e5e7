"""A table's shape, for a telling few of the architectures."""

import importlib
import json

import pytest
import torch
import transformers

from primezeta import InputError
from primezeta.inputs.tokenizer import model_shape
from primezeta.inputs.tokenizer.token_map import read_tokenizer
from store.helpers import save_tokenizer


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIMEZETA_CACHE", str(tmp_path / "cache"))
    return lambda config: read_tokenizer(save_tokenizer(tmp_path, list("abcde"), config=config))


def forbid_building(monkeypatch):
    monkeypatch.setattr(model_shape, "_built_shape", lambda _: pytest.fail("built the model"))


OLMO = {"vocab_size": 100, "d_model": 256, "embedding_size": 128}
MAMBA = {"vocab_size": 100, "d_model": 32, "pad_vocab_size_multiple": 8}
CHATGLM = {"vocab_size": 100, "hidden_size": 32, "padded_vocab_size": 128}


@pytest.mark.parametrize(
    ("config", "rows", "width"),
    [
        ({"vocab_size": 64, "hidden_size": 32}, 64, 32),
        ({"vocab_size": 3, "n_embd": 48}, 3, 48),
        ({"d_model": 512, "vocab_size": None}, 5, 512),
        ({"hidden_size": 768, "embedding_size": 128}, 5, 128),
        ({"vocab_size": 100, "hidden_size": 768, "embedding_size": 128}, 100, 128),
        ({"hidden_size": 1024, "word_embed_proj_dim": 512}, 5, 512),
        ({"d_model": 2048, "embedding_size": 50304}, 5, 2048),
        ({"hidden_size": 8, "text_config": {"vocab_size": 9, "hidden_size": 64}}, 9, 64),
        ({"vocab_size": 11, "text_config": {"hidden_size": 64}}, 11, 64),
        ({"model_type": "gpt2", "vocab_size": 64, "n_embd": 16}, 64, 16),
        (OLMO, 128, 256),
        (OLMO | {"model_type": "olmo"}, 128, 256),
        (OLMO | {"model_type": "hf_olmo"}, 128, 256),
        (MAMBA, 104, 32),
        (MAMBA | {"model_type": "mamba"}, 104, 32),
        (CHATGLM | {"model_type": "chatglm"}, 128, 32),
        (CHATGLM | {"model_type": "chatglm", "vocab_size": None}, 128, 32),
    ],
)
def test_keys_size_a_model_whose_code_is_elsewhere(read, config, rows, width):
    tokens = read(config).for_build()
    assert (tokens.size, tokens.width) == (rows, width)
    assert bool(tokens.warnings and "usual keys" in tokens.warnings[0]) == ("model_type" in config)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("GPT2LMHeadModel", {}),
        ("AlbertModel", {}),
        ("OPTForCausalLM", {"word_embed_proj_dim": 512}),
        ("LlavaForConditionalGeneration", {}),
        ("MambaForCausalLM", {"vocab_size": 100, "pad_vocab_size_multiple": 8}),
        ("DebertaV2Model", {"embedding_size": 64}),
        ("CpmAntForCausalLM", {}),
        ("MoshiForCausalLM", {}),
        ("FSMTForConditionalGeneration", {}),
        ("T5GemmaForConditionalGeneration", {}),
        ("Kosmos2ForConditionalGeneration", {}),
        ("Mamba2ForCausalLM", {"hidden_size": 2048, "num_heads": 64, "embedding_size": 8}),
        ("MllamaForConditionalGeneration", {}),
    ],
)
def test_a_table_fits_the_model(read, monkeypatch, name, changes):
    model_class = getattr(transformers, name)
    config = model_class.config_class(**changes)
    fields = json.loads(config.to_json_string())
    with torch.device("meta"):
        shape = model_class(config).get_input_embeddings().weight.shape
    tokens = read(fields).for_build()
    assert (tokens.size, tokens.width, tokens.warnings) == (*shape, [])

    forbid_building(monkeypatch)
    assert read(fields) == tokens


@pytest.mark.parametrize(
    ("config", "rows", "width"),
    [
        ({"model_type": "albert", "vocab_size": 64, "hidden_size": 256}, 64, 128),
        ({"model_type": "gemma3", "text_config": {"hidden_size": 64}}, 262208, 64),
        ({"model_type": "clip"}, 49408, 512),
        ({"model_type": "gpt2", "attn_implementation": "someone/kernel"}, 50257, 768),
    ],
)
def test_what_a_config_leaves_out_is_the_architectures_default(read, config, rows, width):
    tokens = read(config)
    assert (tokens.size, tokens.width) == (rows, width)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        ({"model_type": "unheard-of"}, "has no vocab_size"),
        ({"model_type": "vit"}, "declares no embedding of tokens"),
        ({"model_type": "wav2vec2", "vocab_size": 32}, "declares no embedding of tokens"),
        ({"model_type": "gpt2", "n_embd": 25}, "cannot build the model .*divisible"),
        ({"model_type": "gpt2", "n_layer": "many"}, "cannot build the model .*str"),
    ],
)
def test_an_unknown_shape_is_refused_until_the_user_gives_it(read, config, reason):
    tokens = read(config)
    with pytest.raises(InputError, match=f"give the vocabulary size .*{reason}"):
        tokens.for_build()
    with pytest.raises(InputError, match=f"give blocks or a width: .*{reason}"):
        _ = tokens.for_build(8).known_width
    assert tokens.for_build(8).size == 8


def test_a_models_own_code_is_never_run(read, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    tokens = read(CHATGLM | {"model_type": "own", "auto_map": code})
    assert (tokens.size, (tmp_path / "ran").exists()) == (128, False)


def test_no_kernel_is_loaded_from_hugging_face(read, monkeypatch):
    kernels = pytest.importorskip("kernels")
    importlib.import_module("transformers.integrations.hub_kernels")
    monkeypatch.setattr(kernels, "get_kernel", lambda *_, **__: pytest.fail("loaded a kernel"))
    # Importing this architecture looks for one.
    assert read({"model_type": "gpt_neo"}).width == 2048


def test_a_model_too_large_to_build_is_refused(read, monkeypatch):
    monkeypatch.setattr(model_shape, "_MAX_MODULES", 100)
    assert "over 100 modules" in read({"model_type": "gpt2"}).doubt


def test_a_damaged_or_unwritable_cache_only_costs_time(read, tmp_path, monkeypatch):
    config = {"model_type": "gpt2", "n_layer": 1}
    tokens = read(config)
    [remembered] = (tmp_path / "cache" / "shapes").iterdir()
    remembered.write_text("[50")
    assert read(config) == tokens
    monkeypatch.setenv("PRIMEZETA_CACHE", str(remembered))
    assert read(config) == tokens
