"""Gates, adapters, routers, budgets and the feature grammar against their formulas."""

import math

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import primezeta.nn as pz
from layers.helpers import experts, lora
from primezeta.nn import functional as PF

P = torch.tensor([2.0, 3.0, 5.0])


def attenuation(v):
    return P ** (-3 * v.unsqueeze(-1))


def flops(layer, *inputs):
    with FlopCounterMode(display=False) as counter:
        layer(*inputs)
    return counter.get_total_flops()


def test_gates_along_neurons_channels_and_heads():
    h, v = torch.randn(3, 3, 2, 6), torch.rand(3)
    opening = 1 - attenuation(v)
    assert_close(pz.PrimeGate(3, dim=1)(h, v), h * opening[:, :, None, None])
    assert_close(pz.PrimeGate(3)(h, v), h * opening.repeat_interleave(2, 1)[:, None, None])
    assert_close(pz.ZetaDrop(3, dim=-3)(h, v), h * attenuation(v)[:, :, None, None])
    assert_close(pz.ZetaDrop(3, dim=1, mode="opening")(h, v), pz.PrimeGate(3, dim=1)(h, v))
    assert pz.PrimeGate(3, dim=1).open_blocks(h, v).shape == (3, 2, 6, 3)


def test_a_gate_parametrizes_a_weight_and_learns_its_score():
    linear, score = nn.Linear(5, 3), nn.Parameter(torch.tensor(0.4))
    weight = linear.weight.detach().clone()
    parametrize.register_parametrization(linear, "weight", pz.PrimeGate(3, score, dim=0))
    assert_close(linear.weight, weight * (1 - attenuation(score))[:, None])
    linear(torch.ones(5)).sum().backward()
    assert any(parameter is score for parameter in linear.parameters())
    assert score.grad != 0


def test_groups_normalisation_and_threshold_keep_a_wide_layer_alive():
    h, v = torch.ones(768), math.log(2)
    assert (pz.ZetaDrop(768)(h, v) > 0.01).sum() == 4
    grouped = pz.ZetaDrop(8, normalize="max", threshold=0.05)
    assert grouped.open_blocks(h, v).tolist() == [True] * 4 + [False] * 4
    assert grouped(h, v).max() == 1
    assert grouped(h, v).count_nonzero() == 4 * 96
    assert_close(pz.ZetaDrop(8, normalize="mean")(h, v).mean(), torch.tensor(1.0))


def test_a_falling_score_opens_blocks_for_hard_inputs():
    drop = pz.ZetaDrop(8, pz.FallingScore(lambda h: h.mean(-1)), threshold=0.1)
    easy_to_hard = torch.tensor([0.0, 1.0, 3.0])[:, None].expand(3, 8)
    assert drop.open_blocks(easy_to_hard).sum(-1).tolist() == [1, 4, 8]


def test_lora_formula_and_frozen_base():
    layer, x, v = lora(alpha=6), torch.randn(5, 4), torch.rand(5)
    update = ((x @ layer.lora_A.T) * (1 - attenuation(v))) @ layer.lora_B.T
    assert_close(layer(x, v), layer.base(x) + 2 * update)
    assert not any(parameter.requires_grad for parameter in layer.base.parameters())
    layer.reset_parameters()
    assert torch.equal(layer(x, v), layer.base(x))


def test_lora_skips_closed_ranks():
    layer, x = lora(mode="attenuation", top_k=1), torch.randn(5, 4)
    assert flops(layer, x, 0.1) - flops(layer.base, x) == 2 * 5 * (4 + 4)
    update = (x @ layer.lora_A[:1].T * 2**-0.3) @ layer.lora_B[:, :1].T
    assert_close(layer(x, 0.1), layer.base(x) + update)


@pytest.mark.parametrize("mode", ["opening", "attenuation"])
@pytest.mark.parametrize("normalize", ["sum", None])
@pytest.mark.parametrize("score_shape", [(5,), (5, 3)])
def test_moe_formula(mode, normalize, score_shape):
    moe = pz.PrimeMoE(experts(), mode=mode, normalize=normalize)
    x, v = torch.randn(5, 4), torch.rand(score_shape)
    g = P ** (-3 * v.reshape(5, -1))
    g = 1 - g if mode == "opening" else g
    g = g / g.sum(1, keepdim=True) if normalize else g
    assert_close(moe.block_weights(x, v), g)
    assert_close(moe(x, v), sum(g[:, i, None] * moe.experts[i](x) for i in range(3)))


@pytest.mark.parametrize("v", [0, 1e-40, 1e-20, 1e-9])
def test_normalised_weights_reach_their_limit_at_zero(v):
    score, limit = torch.tensor(float(v), requires_grad=True), P.log() / P.log().sum()
    weights = PF.prime_weights(score, 3, normalize="sum")
    assert_close(weights, limit)
    slope = 1.5 * limit[0] * ((limit * P.log()).sum() - P.log()[0])
    assert_close(torch.autograd.grad(weights[0], score)[0], slope)
    assert_close(
        pz.PrimeMoE(experts()).block_weights(torch.ones(1, 4), score.expand(1, 3))[0], limit
    )


@pytest.mark.parametrize("size", [1e-44, 2e-38, 1e-30, 1e-29])
def test_tiny_scores_for_each_block_have_a_finite_gradient(size):
    v = (size * torch.tensor([[1.0, 0.5, 0.25]])).requires_grad_()
    (100 * pz.PrimeMoE(experts()).block_weights(torch.ones(1, 4), v)[0, 0]).backward()
    assert v.grad.isfinite().all()


@pytest.mark.parametrize("v", [1e4, torch.inf])
def test_normalised_weights_survive_large_scores(v):
    v = torch.tensor(v)
    assert PF.prime_weights(v, 3, mode="attenuation", normalize="sum").tolist() == [1, 0, 0]
    assert_close(PF.prime_weights(v, 3, normalize="mean"), torch.ones(3))


@pytest.mark.parametrize("v", [0.0, 0.5, 100.0])
def test_top_k_keeps_the_order_of_the_primes_where_weights_tie(v):
    for mode, expected in (("opening", [False, True, True]), ("attenuation", [True, True, False])):
        assert pz.PrimeGate(3, mode=mode, top_k=2).open_blocks(P, v).tolist() == expected


@pytest.mark.parametrize("closing", [{"top_k": 1}, {"threshold": 0.3}])
def test_an_expert_sees_only_the_rows_that_it_is_open_for(closing):
    moe = pz.PrimeMoE(experts(), mode="attenuation", renormalize=False, **closing)
    x, v = torch.randn(40, 4), torch.rand(40, 3) + torch.tensor([0, 0, 9])
    dense = pz.PrimeMoE(moe.experts, mode="attenuation").block_weights(x, v)
    is_open = dense >= (0.3 if "threshold" in closing else dense.amax(1, keepdim=True))
    expected = sum((dense * is_open)[:, i, None] * moe.experts[i](x) for i in range(3))
    seen = {}
    for i, expert in enumerate(moe.experts):
        expert.register_forward_pre_hook(lambda _, inputs, i=i: seen.update({i: inputs[0]}))
    assert_close(moe(x, v), expected)
    assert torch.equal(moe.open_blocks(x, v), is_open)
    assert_close(seen, {0: x[is_open[:, 0]], 1: x[is_open[:, 1]]})
    torch.func.grad(lambda v: moe(x, v).sum())(v)
    assert 2 not in seen


def test_open_weights_sum_to_one_and_all_may_close():
    x, v = torch.randn(6, 4), torch.rand(6)
    assert_close(pz.PrimeMoE(experts(), top_k=2).block_weights(x, v).sum(1), torch.ones(6))
    closed = pz.PrimeMoE([nn.Linear(4, 7), nn.Linear(4, 7)], threshold=0.99)
    assert torch.equal(closed(x, v), torch.zeros(6, 7))
    assert flops(closed, x, v) == 0


def test_block_layer_formula_and_saving():
    layer, h = pz.PrimeBlockLayer(4, 6, 3, activation=nn.Tanh()), torch.randn(5, 4)
    v = torch.rand(5)
    terms = [attenuation(v)[:, i, None] * (h @ layer.experts[i].weight.T).tanh() for i in range(3)]
    assert_close(layer(h, v), sum(terms))
    assert 3 * flops(pz.PrimeBlockLayer(4, 6, 3, threshold=0.1), h, 1.0) == flops(layer, h, 1.0)


def test_budgets():
    weights = torch.randn(3, 4, 5)
    frobenius = 0.1 * (P.log() ** 2 * weights.square().sum((1, 2))).sum()
    l1 = 0.1 * (P**0.5 * weights.abs().sum((1, 2))).sum()
    layer = pz.PrimeBlockLayer(5, 4, 3)
    layer.load_state_dict({f"experts.{i}.weight": weights[i] for i in range(3)})
    for blocks in (weights, list(weights)):
        assert_close(PF.frobenius_budget(blocks, 0.1, 2), frobenius)
        assert_close(PF.l1_budget(blocks, 0.1, 0.5), l1)
    assert_close(layer.budget("frobenius", 0.1, 2), frobenius)
    assert_close(layer.budget("l1", 0.1, 0.5), l1)
    assert PF.l1_budget(torch.ones(1, 100_000).half()) == 200_000
    adapter = lora()
    sizes = adapter.lora_A.abs().sum(1) + adapter.lora_B.abs().sum(0)
    assert_close(adapter.budget("l1"), (P * sizes).sum())


@pytest.mark.parametrize("primes", [(2, 3, 5), (7, 2, 3)])
def test_grammar_lists_every_smooth_number_with_its_monomial(primes):
    grammar = pz.FeatureGrammar(3, 100, primes=primes)
    powers = torch.cartesian_prod(*[torch.arange(7)] * 3)
    numbers, order = (torch.tensor(primes) ** powers).prod(1).sort()
    numbers, powers = numbers[numbers <= 100], powers[order][numbers <= 100]
    assert list(grammar.numbers) == numbers.tolist()
    assert torch.equal(grammar.exponents(), powers)
    x, v = torch.randn(4, 3).double(), torch.rand(4).double()
    assert_close(grammar(x, v), (x[:, None] ** powers).prod(-1) * numbers ** (-3 * v[:, None]))
    without = pz.FeatureGrammar(3, 100, primes=primes, include_constant=False)
    assert_close(without(x, v), grammar(x, v)[:, 1:])


def test_grammar_derivatives_at_zero():
    hessian = torch.func.hessian(lambda x: pz.FeatureGrammar(2, 6)(x, 0.0).sum())(torch.zeros(2))
    assert hessian.tolist() == [[2, 1], [1, 0]]


@pytest.mark.parametrize("top_k", [None, 3])
@pytest.mark.parametrize("v", [0.0, 1e-9, 0.3])
def test_weights_over_their_maximum_have_the_right_slope_where_they_tie(v, top_k):
    def weights(v):
        return PF.prime_weights(v, 3, mode="attenuation", normalize="max", top_k=top_k)

    expected = -3 * (P / 2).log() * (P / 2) ** (-3 * v)
    for derivative in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(derivative(weights)(torch.tensor(v)), expected)


def test_a_float32_adapter_on_a_sixteen_bit_base():
    layer = pz.PrimeLoRA(nn.Linear(4, 4).bfloat16(), 3, 0.5, dtype=torch.float32)
    nn.init.normal_(layer.lora_B)
    x = torch.randn(5, 4).bfloat16()
    y = layer(x)
    assert (y.dtype, layer.lora_A.dtype) == (torch.bfloat16, torch.float32)
    assert_close(y.float(), layer.float()(x.float()), rtol=0.02, atol=0.02)


def test_one_input_for_experts_that_give_one_number():
    moe = pz.PrimeMoE([nn.Sequential(nn.Linear(4, 1), nn.Flatten(0)) for _ in range(2)], 0.5)
    x = torch.randn(3, 4)
    assert_close(moe(x[0]), moe(x)[0])
