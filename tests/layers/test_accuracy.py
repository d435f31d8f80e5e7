import mpmath
import pytest
import torch
from torch.func import grad, vmap
from torch.testing import assert_close

import primezeta.nn as pz
from layers.helpers import ACTIVATIONS, BOUNDS, PRIMES, grid, value_and_slope, worst_errors
from primezeta.nn import functional as PF

each_activation = pytest.mark.parametrize("name", ACTIVATIONS)


def through_func(layer, z):
    return vmap(layer)(z), vmap(grad(layer))(z)


def through_forward_mode(layer, z):
    return torch.func.jvp(layer, (z,), (torch.ones_like(z),))


def with_graph(layer, z):
    return value_and_slope(layer, z, create_graph=True)


@each_activation
@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize("route", [value_and_slope, with_graph, through_func, through_forward_mode])
def test_value_and_slope_match_mpmath(name, dtype, route):
    z = grid().to(dtype)
    errors = worst_errors(name, z, *route(ACTIVATIONS[name]().to(dtype), z))
    assert max(errors) <= BOUNDS[dtype]


@each_activation
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("route", [value_and_slope, through_func])
def test_sixteen_bit_types_round_once(name, dtype, route):
    z = grid(dtype, points=200)
    errors = worst_errors(name, z, *route(ACTIVATIONS[name]().to(dtype), z))
    assert max(errors) <= 1.01 * torch.finfo(dtype).eps / 2


@each_activation
@pytest.mark.parametrize(
    ("primes", "tau"), [((2,), 0.05), ((1.5, 4, 6, 9), 1), ((2, 3, 5, 7, 11, 13, 17, 19), 20)]
)
def test_other_bases_and_taus_keep_the_bound(name, primes, tau):
    z = grid(points=100)
    layer = ACTIVATIONS[name](primes, tau, allow_nonprime=True)
    assert max(worst_errors(name, z, *value_and_slope(layer, z), primes, tau)) <= 2e-6


@pytest.mark.parametrize("tau", [0.3, 3, 5.7, 9])
def test_the_bare_gate_keeps_its_slope_far_into_the_tails(tau):
    z, gate = torch.linspace(-30, 30, 100_001), pz.PrimeEulerGate(tau=tau)
    slope, exact = value_and_slope(gate, z)[1], value_and_slope(gate, z.double())[1]
    assert ((slope - exact) / exact)[exact >= torch.finfo(torch.float32).tiny].abs().max() <= 2e-6


@each_activation
def test_the_kernel_keeps_the_bound_between_the_grid_points(name):
    z = torch.linspace(-30, 30, 300_001)
    value = ACTIVATIONS[name]()(z)
    exact = ACTIVATIONS[name]()(z.double())
    normal = exact.abs() >= torch.finfo(torch.float32).tiny
    assert ((value - exact) / exact)[normal].abs().max() <= 2e-6


@each_activation
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_value_and_two_derivatives_are_finite(name, dtype):
    layer = ACTIVATIONS[name]().to(dtype)
    z = torch.linspace(-120, 120, 961, dtype=dtype, requires_grad=True)
    value = layer(z)
    (first,) = torch.autograd.grad(value.sum(), z, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), z)
    results = [value, first, second, value_and_slope(layer, z.detach())[1]]
    results.append(vmap(grad(grad(layer)))(z.detach()))
    assert torch.stack(results).isfinite().all()


@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize("z", [-4.0, -0.7, 0.0, 0.3, 5.0])
def test_second_and_third_derivatives_match_mpmath(z, dtype):
    def exact(z):
        v = mpmath.log(1 + mpmath.exp(z))
        return z / (1 + mpmath.exp(-z)) * mpmath.fprod(1 - mpmath.power(p, -3 * v) for p in PRIMES)

    point = torch.tensor(z, dtype=dtype, requires_grad=True)
    derivative = pz.PESiLU()(point)
    for order in (1, 2, 3):
        (derivative,) = torch.autograd.grad(derivative, point, create_graph=True)
        with mpmath.workdps(40):
            expected = float(mpmath.diff(exact, point.item(), order))
        assert derivative.item() == pytest.approx(expected, rel=50 * BOUNDS[dtype])


@pytest.mark.parametrize("dtype", BOUNDS)
def test_euler_product_and_its_log_derivative_match_mpmath(dtype):
    v = torch.logspace(-7, 1.5, 60).to(dtype)
    with mpmath.workdps(50):
        powers = [[mpmath.power(p, -3 * mpmath.mpf(x)) for p in PRIMES] for x in v.tolist()]
        product = [float(mpmath.fprod(1 - q for q in row)) for row in powers]
        gradient = [
            float(3 * sum(mpmath.log(p) * q / (1 - q) for p, q in zip(PRIMES, row, strict=True)))
            for row in powers
        ]
    assert PF.euler_product(v).tolist() == pytest.approx(product, rel=BOUNDS[dtype], abs=0)
    assert PF.mangoldt_gradient(v).tolist() == pytest.approx(gradient, rel=BOUNDS[dtype], abs=0)


def test_von_mangoldt_series_converges_to_the_derivative_by_autograd():
    v = torch.linspace(0.1, 8, 50, dtype=torch.float64, requires_grad=True)
    (by_autograd,) = torch.autograd.grad(PF.euler_product(v).log().sum(), v)
    assert_close(PF.mangoldt_gradient(v), by_autograd, rtol=1e-13, atol=0)
    assert_close(PF.mangoldt_gradient(v, terms=200), by_autograd, rtol=1e-13, atol=0)
    first_terms = sum(3 * torch.tensor(p).double().log() * p ** (-3 * v) for p in PRIMES)
    assert_close(PF.mangoldt_gradient(v, terms=1), first_terms)


def test_a_negative_score_counts_as_zero():
    v = torch.tensor([-0.5, -0.0, 0.0], requires_grad=True)
    assert PF.euler_product(v).tolist() == [0, 0, 0]
    assert PF.mangoldt_gradient(v).tolist() == [torch.inf] * 3
    (slope,) = torch.autograd.grad(PF.euler_product(v, (2,), 1).sum(), v)
    assert slope.tolist() == pytest.approx([0, 0.693147, 0.693147])


def test_the_gate_is_clamped_only_on_request():
    z = torch.tensor([-6.0, 9.0])
    value, slope = value_and_slope(pz.PrimeEulerGate(), z)
    assert 0 < value[0] < 1e-6
    assert (slope > 0).all()
    value, slope = value_and_slope(pz.PrimeEulerGate(eps=1e-6, max_val=0.9), z)
    assert value.tolist() == pytest.approx([1e-6, 0.9])
    assert slope.tolist() == [0, 0]


def test_the_sigmoid_controls_follow_the_prime_activations():
    z = torch.linspace(-8, 8, 1601)
    gate, silu = pz.SigmoidGate()(z), torch.nn.functional.silu(z)
    assert 0.015 < (gate - pz.PrimeEulerGate()(z)).abs().max() < 0.0211
    assert_close(pz.SigmoidSiLU()(z), silu * gate)
    assert_close(pz.ResidualSigmoidSiLU()(z), silu * (1 + 0.1 * gate))
