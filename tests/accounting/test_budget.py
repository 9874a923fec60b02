import decimal
import math
import pickle
from fractions import Fraction

import mpmath
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsec import accounting as acc
from fedsec import codec
from fedsec.accounting import Budget
from fedsec.errors import FormatError, InvalidArgument

PURE, ZCDP, ORDER = Budget(8), Budget(8, 1e-6), Budget(8, 1e-6, order=16)
GAUSSIAN = acc.DiscreteGaussianSum(10, 2, 1, 1, 1)


def test_exact_reads_what_was_meant():
    assert acc.exact(np.float32(0.1)) == acc.exact(0.1) == Fraction(1, 10)
    assert acc.exact(1e-9) == Fraction(1, 10**9)
    assert acc.exact(Fraction(1, np.int64(3))) / 10**30 == Fraction(1, 3 * 10**30)
    assert all(acc.exact(1 / n) == Fraction(1, n) for n in range(1, 2000))
    assert all(n * acc.exact(0.3 / n) <= Fraction(3, 10) for n in range(1, 2000))


def test_exact_rounds_other_floats_down_and_keeps_sums_short():
    floats = np.random.default_rng(0).random(300)
    assert all(x * (1 - 1e-13) < acc.exact(x) <= x for x in floats)
    assert sum(map(acc.exact, floats)).denominator < 2**100


@pytest.mark.parametrize("epsilon", [0, -1, math.nan, -math.inf, True, "1", "inf", 1e-300, 10**400])
def test_bad_epsilons(epsilon):
    for call in (Budget, lambda x: ZCDP.cost(epsilon=x), lambda x: ZCDP.cost(rho=x)):
        with pytest.raises(InvalidArgument, match=r"epsilon|rho"):
            call(epsilon)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Budget(None), "epsilon"),
        (lambda: Budget(1, 1), "delta"),
        (lambda: Budget(1, math.nan), "delta"),
        (lambda: Budget(1, "0"), "delta"),
        (lambda: Budget(1, neighbours="swap"), "add-remove"),
        (lambda: Budget(1, order=8), "needs a delta"),
        (lambda: Budget(1, 1e-6, order=2.5), "whole number"),
        (lambda: Budget(1, 1e-6, order=2), "higher order="),
        (lambda: ORDER.cost(epsilon=0.1), "too small for order 16"),
        (lambda: PURE.cost(rho=0.1), "give the budget a delta"),
        (lambda: ZCDP.cost(), "exactly one"),
        (lambda: ZCDP.cost(epsilon=1, rho=1), "exactly one"),
        (lambda: acc.price(GAUSSIAN, PURE), "Give the budget a delta"),
        (lambda: acc.price(acc.Composed((acc.NoNoise(), GAUSSIAN)), PURE), "delta"),
        (lambda: acc.price(acc.SkellamSum(1, 1, 1, 1), ZCDP), "order="),
        (lambda: acc.price(acc.Subsampled(0.5, GAUSSIAN), ZCDP), "order="),
        (
            lambda: acc.price(
                acc.Subsampled(0.5, GAUSSIAN), Budget(8, 1e-6, order=8, neighbours="replace")
            ),
            "add-remove",
        ),
    ],
)
def test_errors_name_the_fix(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call()


@pytest.mark.parametrize("budget", [PURE, ORDER, Budget(math.inf, 1e-6, neighbours="replace")])
def test_budget_survives_storage(budget):
    copies = [
        codec.decode(codec.encode(budget), Budget),
        codec.decode_json(codec.encode_json(budget), Budget, "text"),
        msgspec.toml.decode(msgspec.toml.encode(budget), type=Budget),
        pickle.loads(pickle.dumps(budget)),
    ]
    assert set(copies) == {budget}
    assert {codec.encode(copy) for copy in copies} == {codec.encode(budget)}


def test_only_a_stated_infinity_is_unlimited():
    budget = msgspec.toml.decode("epsilon = inf", type=Budget)
    assert budget.epsilon == math.inf
    assert budget.capacity is budget.cost(epsilon=math.inf) is None
    assert budget.cost(epsilon=0.5) == Fraction(1, 2)
    for text in (b'{"epsilon": null}', b'{"epsilon": 1, "dleta": 0.1}'):
        with pytest.raises(FormatError):
            codec.decode_json(text, Budget, "text")


@pytest.mark.parametrize("budget", [PURE, ZCDP, ORDER])
@given(epsilon=st.floats(1, 8))
def test_costs_and_epsilons_agree(budget, epsilon):
    assert budget.cost(epsilon=8) == budget.capacity
    assert budget.epsilon_of(budget.capacity) == 8
    assert budget.epsilon_of(budget.cost(epsilon=1.5)) == 1.5
    cost = budget.cost(epsilon=epsilon)
    assert budget.epsilon_of(cost) == pytest.approx(epsilon, rel=2e-9)
    assert cost * (1 - 1e-7) <= budget.cost(epsilon=budget.epsilon_within(cost)) <= cost


def test_conversion_agrees_with_opendp():
    from opendp import combinators, domains, measurements, metrics, mod

    mod.enable_features("contrib")
    space = domains.atom_domain(T=int), metrics.absolute_distance(T=int)
    for sigma in (0.2, 1.0, 7.0, 300.0):
        gaussian = measurements.make_gaussian(*space, sigma)
        profile = combinators.make_zCDP_to_approxDP(gaussian).map(1)
        for delta in (1e-5, 1e-12):
            epsilon = profile.epsilon(delta)
            assert acc.rho_to_epsilon(gaussian.map(1), delta) == pytest.approx(epsilon, rel=1e-8)
            assert float(acc.epsilon_to_rho(epsilon, delta)) == pytest.approx(gaussian.map(1))


@pytest.mark.parametrize("delta", [1e-300, 1e-9, 0.1])
@pytest.mark.parametrize("epsilon", [1e-8, 0.01, 1, 1e3, 1e12])
def test_conversions_round_towards_privacy(epsilon, delta):
    rho = acc.epsilon_to_rho(epsilon, delta)
    with mpmath.workdps(60):
        rate = mpmath.mpf(rho.numerator) / rho.denominator
        low, high = mpmath.mpf(1), mpmath.mpf(10) ** 20
        for _ in range(170):
            order = (low + high) / 2
            is_past = rate * (order - 1) ** 2 + mpmath.log(order * delta) > 0
            low, high = (low, order) if is_past else (order, high)
        true = order * rate + mpmath.log(1 - 1 / order) - mpmath.log(order * delta) / (order - 1)
        assert epsilon * (1 - 1e-6) <= true <= epsilon
        assert true <= acc.rho_to_epsilon(rho, delta) <= true * (1 + 1e-5)


def test_capacity_is_the_same_everywhere():
    with decimal.localcontext(prec=3, rounding=decimal.ROUND_UP):
        assert acc.epsilon_to_rho(1, 1e-6) == Fraction(109689539035277, 2**52)


def test_prices_of_local_steps():
    both = acc.Composed((acc.PureStep(0.1), acc.ExponentialMechanism(0.1)))
    assert acc.price(both, PURE) == Fraction(1, 5)
    assert acc.price(both, ZCDP) == Fraction(1, 200) + Fraction(1, 800)
    assert acc.price(both, ORDER) == 16 * acc.price(both, ZCDP)
    assert acc.price(acc.Composed((both, acc.NoNoise())), ZCDP) is None


@pytest.mark.parametrize("budget", [PURE, ZCDP, ORDER])
@pytest.mark.parametrize("step", [acc.PureStep, acc.ExponentialMechanism])
@pytest.mark.parametrize(
    "cost", [Fraction(1, 10**12), Fraction(1, 200), Fraction(1, 3), Fraction(7)]
)
def test_affordable_epsilon_is_the_largest(budget, step, cost):
    epsilon = acc.affordable_epsilon(step, budget, cost)
    more = epsilon * (1 + Fraction(1, 10**12))
    assert acc.price(step(epsilon), budget) <= cost < acc.price(step(more), budget)
