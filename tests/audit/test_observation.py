"""What the checks catch is in tests/threat_model. Here: that none passes by checking nothing."""

import pytest

import fedsec
from fedsec import audit
from tests.threat_model import small


def test_a_run_that_sent_no_vector_is_an_error():
    with pytest.raises(fedsec.InvalidArgument, match="asked for no sum"):
        small.observe(lambda fed: None)
    with pytest.raises(fedsec.BudgetExceeded):
        small.observe(budget=fedsec.Budget(0.5, 1e-6))


def test_a_later_abort_is_kept_and_the_rounds_before_it_are_checked():
    observation = small.observe(budget=fedsec.Budget(1, 1e-6))
    assert observation.result is None and isinstance(observation.error, fedsec.BudgetExceeded)
    observation.check_independence(small.frames(0, 0, 0, 0))


def test_the_masked_vectors_of_a_view_add_up_to_the_released_sum():
    fed = fedsec.simulate(small.TABLES, small.SCHEMA, budget=small.BUDGET, record_view=True)
    fed.sum(small.COUNTS, epsilon=1)
    vectors = audit.masked_vectors(fed.transcript)
    assert list(vectors) == [(1, name) for name in fed.parties]
    assert sum(vectors.values()).tobytes() == fed.transcript.releases[0].total


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: audit.masked_vectors(small.observe().federation.transcript), "record_view"),
        (lambda: small.observe(seed=None), "needs a seed"),
        (lambda: small.observe().check_canary(0.5), "10 characters"),
        (lambda: small.observe().check_independence(small.frames(1, 2)), "same parties"),
        (lambda: audit.attack("bribe", print, [], small.SCHEMA, budget=small.BUDGET), "swap keys"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(fedsec.InvalidArgument, match=message):
        misuse()
