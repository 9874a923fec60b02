import math
from fractions import Fraction

import numpy as np
import pytest

import fedsec
from tests.federation.fixtures import COUNT, GRADES, exact, federation, frames, lengths


@pytest.mark.parametrize(
    ("budget", "epsilon", "calls"),
    [
        (fedsec.Budget(1), 0.1, 10),
        (fedsec.Budget(1), 1 / 11, 11),
        (fedsec.Budget(0.7, 1e-6), 0.7, 1),
        (fedsec.Budget(3, 1e-6, order=16), 3, 1),
    ],
)
def test_charges_that_add_up_to_the_budget_fit_and_the_next_charges_nobody(budget, epsilon, calls):
    fed = federation(budget=budget)
    for _ in range(calls):
        fed.sum(COUNT, epsilon=epsilon)
    assert fed.ledger.epsilon == budget.epsilon
    with pytest.raises(fedsec.BudgetExceeded, match="Nothing was charged"):
        fed.sum(COUNT, epsilon=epsilon)
    assert lengths(fed) == [calls] * 4


@pytest.mark.parametrize(
    "spending",
    [
        {"epsilon": 0},
        {"epsilon": -1},
        {"epsilon": math.nan},
        {"epsilon": "1"},
        {"rho": 0},
        {},
        {"epsilon": 1, "rho": 1},
        {"share": 0.5},
    ],
)
def test_a_meaningless_price_is_refused(spending):
    fed = federation()
    with pytest.raises(fedsec.InvalidArgument):
        fed.sum(COUNT, **spending)
    assert lengths(fed) == [0] * 4


def test_a_finite_budget_gives_no_exact_sum():
    with pytest.raises(fedsec.BudgetExceeded, match="without noise"):
        exact(federation(budget=fedsec.Budget(1000)), COUNT)


def test_a_spent_party_stops_the_round_and_is_no_dropout():
    threat = fedsec.Threat(dropouts=1, min_cohort=4)
    fed = federation(frames(7), budget=fedsec.Budget(1), threat=threat)
    fed.cohort(fed.parties[:4]).sum(COUNT, epsilon=1)
    with pytest.raises(fedsec.BudgetExceeded) as refusal:
        fed.cohort(fed.parties[3:]).sum(COUNT, epsilon=0.5)
    assert refusal.value.parties == ("party-4",)
    assert lengths(fed) == [1, 1, 1, 1, 0, 0, 0]


def test_shares_divide_rho_and_nest():
    fed = federation(budget=fedsec.Budget(1, 1e-6))
    with fed.plan(epsilon=1, label="study") as plan:
        with plan.plan(share=0.25, label="pilot") as pilot:
            quarter = pilot.where(grade="a").sum(COUNT, share=1)
        assert plan.remaining == Fraction(3, 4)
        eighth = plan.sum(COUNT, share=0.125)
        plan.sum(COUNT, share=plan.remaining)
    assert eighth.variance == pytest.approx(2 * quarter.variance, rel=0.005)
    assert (plan.cost.epsilon, plan.cost.rounds, pilot.cost.rounds) == (1, 3, 1)
    assert fed.ledger.spent == fed.budget.capacity
    assert fed.ledger.entries[0].charge.description.startswith("study / pilot: the count of rows")


def test_shares_worked_out_in_floating_point_never_overspend():
    for seed in range(5):
        shares = np.random.default_rng(seed).dirichlet(np.ones(7)) * (1 + 1e-12)
        fed = federation(budget=fedsec.Budget(1, 1e-6), masking=False)
        with fed.plan(epsilon=1) as plan:
            for share in shares:
                plan.sum(COUNT, share=share)
        assert fed.ledger.spent == fed.budget.capacity


def test_deeply_nested_shares_stay_payable():
    def descend(plan, depth):
        if not depth:
            return plan.sum(COUNT, share=1)
        with plan.plan(share=math.pi / 4) as inner:
            return descend(inner, depth - 1)

    with federation().plan(rho=1) as plan:
        assert descend(plan, 20).cost.rho == pytest.approx((math.pi / 4) ** 20)


def test_a_plan_holds_its_own_limit_and_ends_with_its_block():
    fed = federation()
    with fed.plan(epsilon=1) as plan:
        plan.sum(COUNT, share=0.6)
        for spending in ({"share": 0.6}, {"epsilon": math.inf}):
            with pytest.raises(fedsec.BudgetExceeded, match="plan has 0.4"):
                plan.sum(COUNT, **spending)
    with pytest.raises(fedsec.InvalidArgument, match="ended"):
        plan.sum(COUNT, share=0.1)
    assert lengths(fed) == [1] * 4


def test_a_plan_that_does_not_fit_never_starts():
    fed = federation(budget=fedsec.Budget(1))
    with pytest.raises(fedsec.BudgetExceeded), fed.plan(epsilon=2):
        pytest.fail("the block ran")


def test_a_plan_reserves_nothing_and_a_later_refusal_reports_its_charges():
    fed = federation(budget=fedsec.Budget(1))
    with pytest.raises(fedsec.BudgetExceeded, match="up to epsilon 0.25 at up to 4") as refusal:  # noqa: SIM117
        with fed.plan(epsilon=1) as plan:
            plan.sum(COUNT, share=0.25)
            fed.sum(COUNT, epsilon=0.5)
            plan.sum(COUNT, share=0.5)
    assert refusal.value.charged == dict.fromkeys(fed.parties, 0.25)
    assert fed.ledger.epsilon == 0.75


def test_only_members_are_charged_so_disjoint_cohorts_each_get_the_whole_plan():
    tables = frames(6)
    fed = federation(tables, threat=fedsec.Threat(min_cohort=3))
    with fed.plan(epsilon=1) as plan:
        for names in (fed.parties[:3], fed.parties[3:]):
            plan.cohort(names).sum(COUNT, share=1)
    assert (plan.cost.epsilon, lengths(fed)) == (1, [1] * 6)
    expected = sum(table.grade.value_counts().sort_index() for table in tables[1:4])
    assert exact(fed.cohort(fed.parties[1:4]), GRADES) == expected.tolist()


def test_sampled_cohorts_vary_and_keep_the_least_size():
    fed = federation(frames(12), threat=fedsec.Threat(min_cohort=4))
    cohorts = [fed.sample(0.3) for _ in range(10)]
    assert min(len(cohort.parties) for cohort in cohorts) >= 4
    assert len({cohort.parties for cohort in cohorts}) > 5
    assert [exact(c, COUNT) for c in cohorts] == [[50 * len(c.parties)] for c in cohorts]
    with pytest.raises(fedsec.InvalidArgument, match="min_cohort"):
        fed.cohort(fed.parties[:3])
    with pytest.raises(fedsec.InvalidArgument, match="min_cohort"):
        federation().sample(0.5)


def test_many_queries_share_one_round_by_weight():
    fed = federation()
    count, grades = fed.sum_many([COUNT, GRADES], weights=[1, 3], rho=1)
    assert count.variance == pytest.approx(3 * grades.variance, rel=0.005)
    assert (count.value.shape, grades.value.shape) == ((1,), (3,))
    assert (lengths(fed), fed.ledger.spent) == ([1] * 4, 1)


def test_the_cost_counts_the_bytes_that_travelled():
    fed = federation(record_view=True)
    cost = fed.sum(GRADES, epsilon=1).cost
    mine = [message for message in fed.transcript.view if message.party == "party-1"]
    assert cost.bytes_sent == sum(len(message.received) for message in mine)
    assert cost.bytes_received == sum(len(message.sent) for message in mine)


def test_a_printed_ledger_has_one_line_for_each_plan():
    fed = federation(budget=fedsec.Budget(3))
    for epsilon in (1, 2):
        with fed.plan(epsilon=epsilon, label="study") as plan:
            plan.sum(COUNT, share=0.5)
            plan.sum(GRADES, share=0.5)
    assert fed.ledger.summary().table.values.tolist() == [["study", 2, 1, 1], ["study", 2, 2, 3]]
