import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import primezeta.nn as pz
from layers.helpers import value_and_slope
from primezeta.nn import functional as PF


def test_the_three_combinations_and_the_clamp():
    v = torch.tensor([0, 0.01, 0.5, 3, 40])
    gate, barrier = PF.euler_product(v), torch.exp(0.5 * v)
    for combine, raw in (("max", barrier), ("gate", gate), ("product", gate * barrier)):
        factor = PF.constraint_factor(v, gamma=0.5, eps=1e-3, max_val=100, combine=combine)
        assert_close(factor, raw.clamp(1e-3, 100))
    assert_close(PF.constraint_factor(v, gamma=-2), torch.maximum(gate, torch.exp(-2 * v)))


@pytest.mark.parametrize(("combine", "learns"), [("max", False), ("gate", True), ("product", True)])
def test_tau_has_no_effect_under_the_maximum(combine, learns):
    gate = pz.ConstraintGate(combine=combine, learn_tau=True)
    gate(torch.ones(3), torch.tensor([0.0, 0.5, 2.0])).sum().backward()
    assert bool(gate.log_tau.grad != 0) == learns


@pytest.mark.parametrize("combine", ["max", "product"])
@pytest.mark.parametrize("max_val", [1e6, None])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_a_large_violation_stays_finite(combine, max_val, dtype):
    gate = pz.ConstraintGate(gamma=5, max_val=max_val, combine=combine)
    value, slope = value_and_slope(gate.factor, torch.tensor([18, 6e4], dtype=dtype))
    assert torch.cat([value, slope]).isfinite().all()
    assert (value > 6e4).all()


def test_a_score_for_each_sample_even_in_a_square_batch():
    h, v = torch.randn(3, 3), torch.rand(3)
    assert_close(pz.ConstraintGate()(h, v), h * v.exp()[:, None])


def test_positivity_is_scored_before_the_activation():
    gate = pz.ConstraintGate(PF.positivity_score, activation=nn.LeakyReLU(0.1))
    assert gate(torch.tensor([-2.0, 3.0])).tolist() == pytest.approx([-0.2 * math.exp(2), 3])


def field(x):
    return torch.stack([x[:, 0] ** 2, x[:, 0] * x[:, 1]], dim=1)


@pytest.mark.parametrize("as_function", [False, True])
def test_derivative_scores_and_their_gradients(as_function):
    x = torch.linspace(-1, 1, 15).reshape(5, 3).requires_grad_()
    u = field if as_function else field(x)
    for score, expected in (
        (PF.smoothness_score(u, x), 5 * x[:, 0] ** 2 + x[:, 1] ** 2),
        (PF.incompressibility_score(u, x), 9 * x[:, 0] ** 2),
    ):
        assert_close(score, expected)
        assert_close(
            *(torch.autograd.grad(s.sum(), x, retain_graph=True) for s in (score, expected))
        )


def test_context_reaches_the_score():
    x = torch.rand(4, 2, requires_grad=True)
    gated = pz.ConstraintGate(PF.incompressibility_score, gamma=0.1)(field(x), x=x)
    assert_close(gated, field(x) * torch.exp(0.9 * x[:, :1] ** 2))


def test_learned_score_formula():
    score, h = pz.LearnedScore(3), torch.randn(5, 3)
    assert_close(score(h), (h @ score.linear.weight.T + score.linear.bias).exp().log1p())


@pytest.mark.parametrize(("loss_shape", "v_shape"), [((4,), (4, 1)), ((4, 1), (4,)), ((4,), (4,))])
def test_the_loss_pairs_each_sample_with_its_score(loss_shape, v_shape):
    loss, v = torch.rand(4), torch.rand(4)
    for reduction, expected in (("mean", (loss * v.exp()).mean()), ("sum", (loss * v.exp()).sum())):
        criterion = pz.MultiplicativeLoss(reduction=reduction)
        assert_close(criterion(loss.reshape(loss_shape), v.reshape(v_shape)), expected)


@pytest.mark.parametrize("combine", ["max", "gate", "product"])
@pytest.mark.parametrize("gamma", [0, 1])
def test_an_infinite_violation_gives_the_limit(combine, gamma):
    criterion = pz.MultiplicativeLoss(gamma=gamma, combine=combine, learn_tau=True)
    loss = criterion(torch.ones(()), math.inf)
    loss.backward()
    assert loss == (1e6 if gamma and combine != "gate" else 1)
    assert criterion.log_tau.grad == 0
