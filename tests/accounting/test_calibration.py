from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fedsec import accounting as acc
from fedsec.accounting import Budget, Sensitivity, calibrate
from fedsec.errors import InvalidArgument, LimitExceeded
from tests.accounting import laws

PURE, ZCDP, ORDER = Budget(8), Budget(8, 1e-6), Budget(8, 1e-6, order=8)
ONE = Sensitivity(1, 1)

costs = st.builds(lambda n, e: Fraction(n, 997 * 10**e), st.integers(100, 10**5), st.integers(0, 8))
sensitivities = st.builds(
    lambda bits, spread: Sensitivity(spread << bits, spread << 2 * bits),
    st.integers(0, 25),
    st.integers(1, 1000),
)
cohorts = st.integers(1, 100_000)


@given(costs, sensitivities, cohorts, st.integers(1, 2**26), st.sampled_from([ZCDP, ORDER]))
@example(Fraction(1, 2), ONE, 1, 1, ZCDP)
@example(Fraction(1, 32 * 10**5), ONE, 10**5, 2**26, ZCDP)
def test_gaussian_is_private_and_wastes_little(cost, sensitivity, shares, length, budget):
    scale, noise, event = calibrate(budget, cost, sensitivity, length=length, shares=shares)
    assert cost / 1.00201 <= acc.price(event, budget) <= cost
    l1, l2_squared = scale * sensitivity.l1, scale**2 * sensitivity.l2_squared
    assert noise == acc.DiscreteGaussianSum(noise.sigma, shares, l1, l2_squared, length)
    assert noise.sigma >= 4
    assert scale == 1 or noise.sigma <= 2002


@given(costs, sensitivities, cohorts, st.sampled_from([PURE, ZCDP, ORDER]))
def test_polya_is_private_and_fits_its_sampler(cost, sensitivity, shares, budget):
    cost = max(cost, Fraction(1, 10**6))
    scale, noise, event = calibrate(
        budget, cost, sensitivity, length=1, shares=shares, noise="polya"
    )
    assert cost * 0.999 <= acc.price(event, budget) <= cost
    assert (scale, noise.l1, noise.shares) == (1, sensitivity.l1, shares)
    assert noise.scale.numerator < 2**56
    assert noise.scale.denominator <= 2**20


@given(costs, sensitivities, cohorts)
def test_skellam_is_private_and_nearly_gaussian(cost, sensitivity, shares):
    found = calibrate(ORDER, cost, sensitivity, length=1, shares=shares, noise="skellam")
    assert acc.price(found.event, ORDER) <= cost
    assert found.noise.variance.denominator == 1
    ideal = 8 * sensitivity.l2_squared / (2 * cost * shares)
    assert ideal <= found.noise.variance / found.scale**2 <= ideal * 1.0021


@pytest.mark.parametrize("noise", ["gaussian", "skellam", "polya"])
@pytest.mark.parametrize("rate", [Fraction(1, 1000), Fraction(1, 5), Fraction(1)])
def test_subsampling_spends_the_cost_on_less_noise(noise, rate):
    cost = Fraction(1, 100)
    found = calibrate(ORDER, cost, Sensitivity(30, 100), length=9, shares=4, noise=noise, rate=rate)
    assert found.event == acc.Subsampled(rate, found.noise)
    assert 0.9 * cost <= acc.price(found.event, ORDER) <= cost
    assert (acc.price(found.noise, ORDER) > cost) == (rate < 1)


def test_calibrated_noise_meets_its_cost_by_brute_force():
    cost = Fraction(1, 7)
    scale, noise, _ = calibrate(ZCDP, cost, ONE, length=1, shares=3)
    pair = laws.neighbours(laws.gaussian(noise.sigma, 3, reach=600), scale, reach=900)
    assert 0.997 * cost <= laws.divergence(*pair, 4) / 4 <= cost


def test_only_the_kind_of_budget_matters():
    results = {
        calibrate(budget, Fraction(1, 50), ONE, length=3, shares=9)
        for budget in (ZCDP, Budget(0.1, 1e-9), Budget(float("inf"), 0.01))
    }
    assert len(results) == 1
    found = calibrate(PURE, Fraction(3, 10), ONE, length=3, shares=9)
    assert found.noise == acc.PolyaSum(Fraction(10, 3), 9, 1)


@pytest.mark.parametrize("noise", ["gaussian", "skellam", "polya"])
@pytest.mark.parametrize("cost", [Fraction(1, 10**300), Fraction(1, 10**39), Fraction(10**300)])
def test_absurd_costs(noise, cost):
    with pytest.raises(LimitExceeded, match="Spend"):
        calibrate(ORDER, cost, ONE, length=1, shares=1, noise=noise)


@pytest.mark.parametrize(
    "change",
    [
        {"cost": Fraction(0)},
        {"cost": None},
        {"sensitivity": Sensitivity(0, 0)},
        {"shares": 0},
        {"length": 2**40},
        {"noise": "laplace"},
        {"noise": "skellam"},
        {"rate": Fraction(1, 2)},
        {"budget": ORDER, "rate": Fraction(0)},
        {"budget": PURE, "noise": "gaussian"},
    ],
)
def test_bad_requests(change):
    request = {"budget": ZCDP, "cost": Fraction(1), "sensitivity": ONE, "length": 1, "shares": 1}
    with pytest.raises(InvalidArgument):
        calibrate(**request | change)
