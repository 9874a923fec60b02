import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from fedsec import accounting as acc
from fedsec.accounting import bounds
from tests.accounting import laws

CASES = json.loads(Path(__file__).with_name("known_answers.json").read_text())["cases"]


def cases(kind):
    chosen = [
        pytest.param(c["inputs"], c["expected"], id=c["id"]) for c in CASES if c["kind"] == kind
    ]
    assert chosen
    return pytest.mark.parametrize(("given", "known"), chosen)


def gaussian_steps(multiplier, steps, rate=1):
    event = acc.ContinuousGaussian(1 / (2 * acc.exact(multiplier) ** 2))
    return acc.Composed((acc.Subsampled(acc.exact(rate), event),) * steps)


@cases("zcdp_to_epsilon")
def test_rho_to_epsilon(given, known):
    epsilon = acc.rho_to_epsilon(given["rho"], given["delta"])
    assert epsilon == pytest.approx(known["epsilon"], rel=1e-8)
    assert epsilon > known["gaussian_exact_epsilon"]


@cases("epsilon_to_zcdp")
def test_epsilon_to_rho(given, known):
    assert float(acc.Budget(**given).capacity) == pytest.approx(known["rho"], rel=1e-7)


@cases("poisson_gaussian")
def test_subsampled_gaussian(given, known):
    event = gaussian_steps(given["noise_multiplier"], given["steps"], given["q"])
    assert event.rdp(known["best_order"]) == pytest.approx(known["rdp_at_best_order"], rel=1e-7)
    epsilon = acc.event_epsilon(event, given["delta"])
    assert known["epsilon_floor"] <= epsilon == pytest.approx(known["epsilon"], rel=1e-7)
    budget = acc.Budget(10, given["delta"], order=known["best_order"])
    assert budget.epsilon_of(acc.price(event, budget)) == pytest.approx(epsilon)


@cases("mixed_composition")
def test_unlike_events(given, known):
    parts = [
        acc.ContinuousGaussian(part["rho"])
        if "rho" in part
        else gaussian_steps(part["gaussian"], part["steps"], part.get("q", 1))
        for part in given["events"]
    ]
    epsilon = acc.event_epsilon(acc.Composed(tuple(parts)), given["delta"])
    assert epsilon == pytest.approx(known["epsilon"], rel=1e-7)


@cases("sum_discrete_gaussian")
def test_sum_of_discrete_gaussians(given, known):
    sigma, shares, shift = acc.exact(given["sigma_share"]), given["shares"], given["shift"]
    assert bounds.tau_bound(sigma, shares) >= known["tau"]
    bound = given["alpha"] * bounds.gaussian_sum_rho(sigma, shares, Fraction(shift**2), 1)
    assert bound >= max(known["true_rdp"], known["bound"]) * (1 - 1e-14)
    if sigma >= 1:
        event = acc.DiscreteGaussianSum(int(sigma), shares, shift, shift**2, 1)
        assert event.rdp(given["alpha"]) == pytest.approx(known["bound"], rel=0.01)
    pair = laws.neighbours(laws.gaussian(float(sigma), shares), shift)
    assert laws.divergence(*pair, given["alpha"]) == pytest.approx(known["true_rdp"])


@cases("skellam")
def test_skellam(given, known):
    event = acc.SkellamSum(given["total_variance"], 1, given["shift"], given["shift"] ** 2)
    assert (
        known["true_rdp"] <= event.rdp(given["alpha"]) == pytest.approx(known["bound"], rel=1e-10)
    )


@cases("polya_sum")
def test_polya_meets_its_epsilon_only_with_every_share(given, known):
    event = acc.PolyaSum(Fraction(given["shift"], given["nominal_epsilon"]), 10, given["shift"])
    is_covered = acc.price(event, acc.Budget(1)) >= known["true_epsilon"]
    assert is_covered == (given["total_shape"] >= 1)
    p, q = laws.neighbours(laws.polya(float(event.scale), given["total_shape"]), given["shift"])
    assert np.abs(p - q).max() == pytest.approx(known["true_epsilon"])


@cases("poisson_sum_discrete_gaussian")
def test_subsampled_discrete_gaussians(given, known):
    shift = given["shift"]
    noise = acc.DiscreteGaussianSum(given["sigma_share"], given["shares"], shift, shift**2, 1)
    bound = acc.Subsampled(given["q"], noise).rdp(given["alpha"])
    assert max(known.values()) <= bound <= 1.02 * known["true_rdp"]


@cases("discrete_gaussian_delta")
def test_conversion_covers_the_exact_delta_of_a_discrete_gaussian(given, known):
    event = acc.DiscreteGaussianSum(given["sigma"], 1, given["shift"], given["shift"] ** 2, 1)
    assert given["epsilon"] <= acc.event_epsilon(event, known["delta"]) < math.inf
