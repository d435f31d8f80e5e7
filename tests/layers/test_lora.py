"""`PrimeLoRA` in the place of a layer whose owner reads its weight, and merging."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import linear
from torch.testing import assert_close
from transformers.pytorch_utils import Conv1D

import primezeta.nn as pz
from checkpoints.helpers import logits, transformer
from primezeta import InputError

SCORES = {"fixed": lambda width: 0.3, "learned": pz.LearnedScore}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def adapted(base, score=0.3, **options):
    layer = pz.PrimeLoRA(base, 3, score, **options)
    nn.init.normal_(layer.lora_B)
    return layer


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("name", ["0.linear1", "0.linear2", "0.self_attn.out_proj", "1.linear1"])
def test_torchs_fused_inference_applies_the_adapter(name, score):
    layer = nn.TransformerEncoderLayer(8, 2, 8, dropout=0, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2), torch.randn(2, 3, 8)
    padding = torch.tensor([[False] * 3, [False, False, True]])
    before = model(x, src_key_padding_mask=padding)[~padding]
    adapter = adapted(model.layers.get_submodule(name), SCORES[score](8))
    model.layers.set_submodule(name, adapter)
    training = model(x, src_key_padding_mask=padding)[~padding]
    assert not torch.allclose(training, before, atol=1e-2)
    training[0, 0].backward()
    assert adapter.lora_A.grad.any()
    assert_close(model.eval()(x, src_key_padding_mask=padding)[~padding], training)
    with torch.no_grad():
        assert_close(model(x, src_key_padding_mask=padding)[~padding], training)


@pytest.mark.parametrize("score", SCORES)
def test_attention_projects_through_the_adapter(score):
    attention, x = nn.MultiheadAttention(8, 2), torch.randn(3, 2, 8)
    nn.init.normal_(attention.out_proj.bias)
    unprojected = copy.deepcopy(attention)
    nn.init.eye_(unprojected.out_proj.weight)
    nn.init.zeros_(unprojected.out_proj.bias)
    attention.out_proj = layer = adapted(attention.out_proj, SCORES[score](8))
    assert_close(attention(x, x, x)[0], layer(unprojected(x, x, x)[0]))
    assert_close(torch.compile(attention, backend="eager")(x, x, x), attention(x, x, x))
    assert_close(linear(x, layer.weight), layer(x) - layer.bias)


@pytest.mark.parametrize("score", SCORES)
def test_t5_reads_the_weights_type_also_when_compiled(score):
    model = transformer("t5")
    wanted, block = logits(model), model.encoder.block[0].layer[1].DenseReluDense
    block.wo = pz.PrimeLoRA(block.wo, 2, SCORES[score](16))
    assert torch.equal(logits(model), wanted)
    nn.init.normal_(block.wo.lora_B)
    x = torch.randn(2, 32)
    assert_close(torch.compile(block, backend="eager")(x), block(x))


def test_an_adapted_head_can_be_tied_again_and_merged_without_its_embedding():
    model = transformer("gpt2")
    model.lm_head = adapted(model.lm_head)
    wanted = logits(model)
    model.tie_weights()
    assert model.lm_head.base.weight is model.transformer.wte.weight
    assert pz.merge_adapters(model) == ["lm_head"]
    assert not model.config.tie_word_embeddings
    model.tie_weights()
    assert_close(logits(model), wanted)


def test_merging_other_layers_leaves_the_head_tied():
    model = transformer("gpt2")
    model.transformer.h[0].mlp.c_fc = adapted(model.transformer.h[0].mlp.c_fc)
    wanted, config = logits(model), model.config
    pz.merge_adapters(model)
    assert model.config is config
    assert config.tie_word_embeddings
    assert_close(logits(model), wanted)


def test_a_weight_that_depends_on_the_input_gives_no_values():
    layer = adapted(nn.Linear(4, 5), pz.LearnedScore(4))
    assert (layer.weight.shape, layer.weight.dtype) == ((5, 4), torch.float32)
    for read in (lambda: layer.weight.T, lambda: layer.weight.data, lambda: layer.weight + 1):
        with pytest.raises(InputError, match="no fixed score"):
            read()
    with pytest.raises(InputError, match="score is fixed"):
        layer.merge()
    x = torch.randn(2, 4)
    assert_close(layer.merge(0.2)(x), layer(x, 0.2))


@pytest.mark.parametrize(
    "base",
    [
        lambda: nn.Linear(4, 5),
        lambda: nn.Linear(4, 4, bias=False),
        lambda: Conv1D(4, 4),
        lambda: adapted(nn.Linear(4, 5)),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 6},
        {"mode": "attenuation", "normalize": "sum", "top_k": 2, "learn_tau": True},
        {"score": nn.Parameter(torch.tensor([0.2]))},
        {"score": torch.tensor([[0.1, 0.5, 0.0]])},
    ],
)
def test_merging_gives_a_plain_layer_and_leaves_the_adapter(base, options):
    layer, x = adapted(base(), **options), torch.randn(2, 4)
    wanted, merged = layer(x), layer.merge()
    assert type(merged) in (nn.Linear, Conv1D)
    assert_close(merged(x), wanted)
    assert torch.equal(layer(x), wanted)


def test_a_float32_adapter_merges_into_bfloat16_with_one_rounding():
    layer = adapted(nn.Linear(4, 5).bfloat16(), dtype=torch.float32)
    merged = layer.merge().weight
    assert torch.equal(merged, layer.float().merge().weight.bfloat16())


def test_a_model_is_merged_whole_or_not_at_all():
    model = nn.Sequential(adapted(adapted(nn.Linear(4, 4))), adapted(nn.Linear(4, 4), None))
    with pytest.raises(InputError, match="score is fixed"):
        pz.merge_adapters(model)
    assert isinstance(model[0], pz.PrimeLoRA)
    model[1].score, x = 0.5, torch.randn(2, 4)
    wanted = model(x)
    assert pz.merge_adapters(model) == ["0", "1"]
    assert list(model.state_dict()) == ["0.weight", "0.bias", "1.weight", "1.bias"]
    assert_close(model(x), wanted)
