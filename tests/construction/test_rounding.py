"""The fast paths' error bounds, and inputs made to land on rounding boundaries."""

import math

import mpmath
import numpy as np
import pytest

from construction import reference
from primezeta.tables.assign.placement import place
from primezeta.tables.limits import MAX_ORDINATE
from primezeta.tables.numerics import exact, logarithm
from primezeta.tables.sources.zeta import spinors, vectors
from primezeta.tables.sources.zeta.channels import Channels
from primezeta.tables.sources.zeta.phases import angle, phases_q29, round_half_away

U = 2.0**-53
SIGMAS = [0.35, -0.35, 0.20, -0.20]


def one_token(frequencies, prime=3, sigmas=()):
    log = reference.rounded(mpmath.log, prime)
    arrays = np.ravel(frequencies), np.array([prime], np.int32), np.array([log]), np.array([sigmas])
    return Channels(*arrays)


def plain_spinors(channels):
    thetas = [reference.theta(gamma, channels.logs[0]) for gamma in channels.frequencies]
    sigmas = channels.exponents[0].tolist() or [0.0] * 4
    m = [reference.rounded(mpmath.power, int(channels.primes[0]), sigma) for sigma in sigmas]
    return [reference.block_spinors(thetas[k : k + 4], m) for k in range(0, len(thetas), 4)]


def test_logarithms_keep_their_error_bound_and_round_correctly():
    powers = 2 ** np.arange(2, 27)
    sample = np.random.default_rng(0).integers(2, 2**27, 3000)
    # glibc misrounds ln 351497.
    integers = np.r_[2:300, 351497, 2**27 - 1, powers - 1, powers + 1, sample].astype(np.int32)
    high, low = logarithm.ln_in_double_double(integers)
    with mpmath.workprec(200):
        true = [mpmath.log(n) for n in integers.tolist()]
        worst = max(abs(t - a - b) for t, a, b in zip(true, high, low, strict=True))
    assert worst < logarithm.LOG_ERROR / 16
    assert logarithm.correctly_rounded_ln(integers).tolist() == [float(t) for t in true]


def test_a_logarithm_near_a_boundary_is_computed_again(monkeypatch):
    correct = reference.rounded(mpmath.log, 351497)
    wrong_side = np.array([np.nextafter(correct, 0)]), np.array([math.ulp(correct) / 2 - 2.0**-75])
    monkeypatch.setattr(logarithm, "ln_in_double_double", lambda _: wrong_side)
    assert logarithm.correctly_rounded_ln(np.array([351497], np.int32))[0] == correct


def test_the_mod_is_exact_next_to_whole_turns():
    draw = np.random.default_rng(1)
    turns = np.r_[1:500, draw.integers(1, MAX_ORDINATE * 18.1 / (2 * math.pi), 5000)]
    edges = turns * (2 * math.pi) - math.pi
    products = np.r_[tuple(edges + n * np.spacing(edges) for n in range(-2, 3))]
    assert angle(products).tolist() == [reference.theta(x, 1.0) for x in products.tolist()]


def test_halves_round_away_from_zero():
    values = [0.5, 1.5, 2.5, 0.5 - U / 2, 2**30 + 0.5, np.nextafter(2.5, 0), 0.0]
    values += [-value for value in values]
    assert round_half_away(np.array(values)).tolist() == list(map(reference.round_away, values))
    halves = np.array([0.5, 2.5, -0.5, -2.5]) / 2**29
    assert phases_q29(np.ones(1), halves).tolist() == [[1, 3, -1, -3]]


def test_the_polynomials_keep_their_error_bound():
    octants = np.arange(-4, 5) * math.pi / 4
    thetas = np.r_[np.random.default_rng(2).uniform(-math.pi, math.pi, 3000), octants]
    with mpmath.workprec(120):
        for theta in thetas.tolist():
            cosine, sine = spinors.cos_sin(theta)
            assert max(abs(cosine - mpmath.cos(theta)), abs(sine - mpmath.sin(theta))) < 2 * U


def test_magnitudes_keep_their_error_bound():
    for prime in np.random.default_rng(3).integers(2, 2**27, 300).tolist():
        fast = one_token([1.0] * 4, prime, SIGMAS).magnitudes()[0]
        true = np.array([reference.rounded(mpmath.power, prime, sigma) for sigma in SIGMAS])
        assert np.abs(fast / true - 1).max() <= 14 * U


def test_exact_functions_resolve_hard_cases():
    # The true values lie within 2^-100 of a midpoint, or of a binary64, relatively.
    for x in (2.0**-26, math.sqrt(3) * 2.0**-26, 2.0**-26.5, math.pi, math.pi / 2, 0.0):
        assert exact.sin(x) == reference.rounded(mpmath.sin, x)
        assert exact.cos(x) == reference.rounded(mpmath.cos, x)


@pytest.mark.parametrize("sigmas", [(), SIGMAS], ids=["unit magnitudes", "normal_null"])
def test_spinors_on_a_rounding_boundary(sigmas):
    draw, prime = np.random.default_rng(4), 351497
    m = [prime**sigma for sigma in sigmas] or [1, 1]
    share = m[0] / math.hypot(m[0], m[1])
    halves = np.floor(draw.uniform(-0.9, 0.9, 600) * share * 2**30) + 0.5
    thetas = draw.uniform(0, 3, (len(halves), 4))
    thetas[:, 0] = np.arccos(halves / 2**30 / share)
    channels = one_token(thetas / math.log(prime), prime, sigmas)
    expected = plain_spinors(channels)
    assert spinors.spinors_q30(channels)[0].tolist() == expected

    # The kernel alone gets some of these wrong, so it is the exact repeat that passes the test.
    alone, flags = np.empty(8 * len(halves), np.int32), np.empty(2 * len(halves), np.uint8)
    spinors._fill(channels.frequencies, channels.logs, channels.magnitudes(), alone, flags)
    assert alone.reshape(-1, 8).tolist() != expected


@pytest.mark.parametrize("turns", [0, 10**4, 10**7])
def test_direct_placement_near_ties(turns, monkeypatch):
    draw = np.random.default_rng(5)
    # All four channels of a block are about equally far from a diagonal; some are on an axis.
    distance = draw.choice([0.0, 1e-5, 0.3, math.pi / 4], (3000, 1))
    noise = draw.normal(size=(3000, 4)) * 10.0 ** draw.integers(-13, -5, (3000, 1))
    quarters = draw.integers(1, 5, (3000, 4)) + 4 * turns + 0.5
    thetas = quarters * math.pi / 2 + draw.choice([-1, 1], (3000, 4)) * distance + noise
    channels = one_token(thetas / math.log(3))
    expected = place(spinors.spinors_q30(channels))
    assert np.array_equal(vectors.place_directly(channels), expected)

    monkeypatch.setattr(vectors, "margin", lambda _: 0.0)
    assert not np.array_equal(vectors.place_directly(channels), expected)


def test_direct_placement_when_the_winner_is_on_an_axis():
    draw = np.random.default_rng(6)
    thetas = draw.integers(1, 5, (500, 4)) * math.pi / 2 + draw.normal(size=(500, 4)) * 1e-10
    channels = one_token(thetas / math.log(7), 7, SIGMAS)
    expected = [reference.ranked(reference.scores(block))[0] for block in plain_spinors(channels)]
    assert vectors.place_directly(channels)[0].tolist() == expected
