import math

import numpy as np
import pytest
import torch

from primezeta.nn import PrimeEulerGate, PrimeMoE
from primezeta.study.task import Run
from primezeta.study.tasks.activations import (
    ACTIVATIONS,
    PerceptronSettings,
    Stream,
    block_bases,
    log_error,
    product_options,
)
from primezeta.study.tasks.calibration import measure
from primezeta.study.tasks.experts import COMPUTED, EXPERTS, ExpertSettings, Mixture
from primezeta.study.tasks.monotonic import MonotonicSettings, Regressor, falls, staircase
from primezeta.study.tasks.pinn import EQUATIONS, Jet, exact_jet, network_jet, stencil_jet
from primezeta.study.tasks.sparse import CHANNELS, INPUTS, Pruned, SparseNetwork, SparseSettings
from study.helpers import NoFloat64OnDevice


def stream(purpose, seed=0):
    return Stream(Run(None, seed, 0.1, 1, "test"), purpose)


def perceptron(name, inputs):
    return PerceptronSettings(activation=name, width=8).perceptron(inputs, 1)


def nested_derivatives(function, points):
    points = points.clone().requires_grad_()
    (first,) = torch.autograd.grad(function(points).sum(), points, create_graph=True)
    second = [
        torch.autograd.grad(first[:, axis].sum(), points, retain_graph=True)[0][:, axis]
        for axis in range(2)
    ]
    return first.T, torch.stack(second)


def test_streams_differ_by_purpose_and_seed_only():
    draws = [stream(*key).uniform(8) for key in [("test",), ("validation",), ("test", 1)]]
    torch.manual_seed(5)
    assert torch.equal(stream("test").uniform(8), draws[0])
    assert len(torch.cat(draws).unique()) == 24


def test_error_is_relative_to_predicting_the_mean():
    true = torch.tensor([1.0, 3.0])
    assert log_error(torch.full((2,), 2.0), true) == pytest.approx(0)
    assert log_error(true + 0.01, true) == pytest.approx(-2, abs=1e-4)


def test_the_composite_gate_matches_the_primes_at_zero_and_not_elsewhere():
    z = torch.tensor([0.0, -2.0])
    primes, composites = PrimeEulerGate()(z), PrimeEulerGate(**product_options("nonprime"))(z)
    assert composites[0] == pytest.approx(primes[0].item(), abs=1e-6)
    assert abs(composites[1] / primes[1] - 1) > 0.1


@pytest.mark.parametrize("count", [8, 32])
def test_nonprime_block_bases_are_geometric_with_the_primes_moments(count):
    primes, control = (np.log(block_bases(kind, count)) for kind in ("primes", "nonprime"))
    assert np.exp(primes[:5]) == pytest.approx([2, 3, 5, 7, 11])
    assert (control.mean(), control.std()) == pytest.approx((primes.mean(), primes.std()))
    assert np.diff(control, 2) == pytest.approx(0, abs=1e-12)


def test_activations_share_initial_weights_and_all_differ():
    x, outputs, weights = torch.randn(16, 3), set(), set()
    for name in ACTIVATIONS:
        torch.manual_seed(1)
        network = perceptron(name, 3)
        output = network(x).sum()
        assert all(each.any() for each in torch.autograd.grad(output, list(network.parameters())))
        outputs.add(output.item())
        weights.add(network[-1].weight.sum().item())
    assert (len(outputs), len(weights)) == (len(ACTIVATIONS), 1)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_training_gradients_match_double_precision(name):
    # float32 takes the CPU kernel, and a wrong gradient there would pass for a poor activation.
    z, gradients = 2 * torch.randn(256), []
    for dtype in (torch.float32, torch.float64):
        activation, x = ACTIVATIONS[name]().to(dtype), z.to(dtype).detach().requires_grad_()
        gradients.append(torch.autograd.grad(activation(x).mean(), [x, *activation.parameters()]))
    torch.testing.assert_close(*gradients, check_dtype=False, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("name", EQUATIONS)
def test_exact_solutions_leave_no_residual(name):
    equation, points = EQUATIONS[name], stream("test").uniform(64, 2).double()
    slopes, curvatures = nested_derivatives(lambda p: equation.solution(*p.T), points)
    assert equation.residual(points, Jet(None, slopes, curvatures)).abs().max() < 1e-12
    assert equation.residual(points, Jet(None, slopes, 0 * curvatures)).abs().max() > 0.1
    assert (equation.onto_boundary(points).abs().amax(1) == 1).all()


def test_the_heat_equation_is_never_told_its_final_state():
    assert EQUATIONS["heat"].onto_boundary(stream("test").uniform(64, 2))[:, 1].max() < 1


@pytest.mark.parametrize("name", ["gelu", "pe_silu", "residual_pe_silu", "sigmoid_silu"])
def test_jets_agree_with_nested_autograd(name):
    network, points = perceptron(name, 2), 3 * stream("test").uniform(32, 2)
    _, *found = network_jet(network, points, exact_jet)
    torch.testing.assert_close(tuple(found), nested_derivatives(network, points))


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name not in ("relu", "identity")])
def test_the_stencil_is_within_a_thousandth_of_autograd(name):
    activation, z = ACTIVATIONS[name](), torch.linspace(-8, 8, 801)[None].requires_grad_()
    torch.testing.assert_close(
        stencil_jet(activation, z), exact_jet(activation, z), atol=1e-3, rtol=0
    )


def test_a_relu_network_has_slopes_and_no_curvature():
    jet = network_jet(perceptron("relu", 2), stream("test").uniform(32, 2), exact_jet)
    assert jet.first.any()
    assert not jet.second.any()


def test_falls_add_up_the_negative_slopes():
    x = stream("test").uniform(256, 3)
    assert (falls(lambda x: x @ torch.tensor([-2.0, 5.0, -1.0]), x) - 3).abs().max() < 1e-4
    assert falls(staircase(stream("problem")), x).max() < 1e-5


@pytest.mark.parametrize(("gate", "direction"), [("amplifying", 1), ("closing", -1)])
def test_the_gate_responds_to_the_networks_own_violation(gate, direction):
    model, x = Regressor(MonotonicSettings(gate=gate)), 3 * stream("test").uniform(64, 3)
    with torch.no_grad():
        model.head.weight *= 10
        factor = (model(x) - model.head.bias) / (model.ungated(x) - model.head.bias)
        order = falls(model.ungated, x).argsort()
    assert direction * (factor[order[-1]] - factor[order[0]]) > 0.05


def test_calibration_metrics_on_a_worked_example():
    # Confidence 0.9 with one of two right, and 0.7 with both right.
    logits = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7]]).log()
    nll = -math.log(0.9 * 0.1 * 0.7 * 0.7) / 4
    assert measure(logits, torch.tensor([0, 1, 1, 1])) == pytest.approx(
        {"nll": nll, "accuracy": 0.75, "ece": 0.35, "overconfidence": 0.05}, abs=1e-6
    )


@pytest.mark.parametrize("method", ["l1", "dropout", "fixed_zeta_drop", "zeta_drop"])
@torch.no_grad()
def test_pruning_opens_the_allowed_channels_and_refits(method):
    network = SparseNetwork(SparseSettings(method=method), 0.3).eval()
    x = 3 * stream("train").uniform(256, INPUTS)
    y = 5 * network.head(torch.mul(*network.channels(x)))[:, 0] + 1
    with NoFloat64OnDevice():
        few, whole = (Pruned(network, count, x, y) for count in (8, CHANNELS))
    counts = few.is_open(x).sum(1)
    assert counts.sum() == 8 * len(x)
    assert (len(counts.unique()) > 1) == (method == "zeta_drop")
    assert log_error(whole(x), y) < -3 < log_error(few(x), y) < 0


@pytest.mark.parametrize(("budget", "uniform"), [("l1_budget", "l1"), ("frobenius_budget", "l2")])
@pytest.mark.parametrize("bases", ["primes", "nonprime"])
def test_a_budget_costs_as_much_as_its_uniform_penalty_on_equal_channels(budget, uniform, bases):
    costs = []
    for method in (budget, uniform):
        network = SparseNetwork(SparseSettings(method=method, bases=bases), 0.1)
        for parameter in network.parameters():
            torch.nn.init.constant_(parameter, 0.5)
        costs.append(network.penalty().item())
    assert costs[0] == pytest.approx(costs[1], rel=1e-5)


@pytest.mark.parametrize("router", ["softmax", "opening", "attenuation"])
@pytest.mark.parametrize("computed", COMPUTED)
def test_mixtures_compute_the_stated_number_of_experts(router, computed):
    mixture, x = Mixture(ExpertSettings(router=router), 5, computed), torch.randn(32, 5)
    assert ((mixture.route(x) > 0).sum(1) == computed).all()
    assert torch.autograd.grad(mixture(x)[0].sum(), mixture.scores.linear.weight)[0].any()


@pytest.mark.parametrize("router", ["opening", "attenuation"])
@pytest.mark.parametrize("one_score", [False, True])
def test_masking_the_experts_gives_what_the_layer_gives_by_skipping_them(router, one_score):
    mixture = Mixture(ExpertSettings(router=router, one_score=one_score), 5, 2)
    experts = [
        torch.nn.Sequential(torch.nn.Linear(5, 6), mixture.activation, torch.nn.Linear(6, 1))
        for _ in range(EXPERTS)
    ]
    for ours, at in ((mixture.hidden, 0), (mixture.heads, 2)):
        for name, parameter in ours.named_parameters():
            parameter.data = torch.cat([getattr(expert[at], name) for expert in experts]).detach()
    layer, x = PrimeMoE(experts, mode=router, top_k=2, renormalize=False), torch.randn(32, 5)
    v = mixture.scores(x)
    torch.testing.assert_close(mixture(x)[0], layer(x, v.mean(-1) if one_score else v)[:, 0])
