from contextlib import suppress

import pytest

import fedsec
from fedsec import audit
from tests.threat_model import small


def adaptive(fed):
    with fed.plan(epsilon=2) as plan:
        counts = plan.sample(0.8).sum(small.COUNTS, share=0.5).value
        largest = plan.where(group="abc"[counts.argmax()])
        return largest.sum(small.COUNTS, share=plan.remaining).value.tolist(), plan.cost.spent


@pytest.fixture
def fed():
    threat = fedsec.Threat(min_cohort=3)
    return fedsec.simulate(small.TABLES, small.SCHEMA, budget=small.BUDGET, threat=threat)


def test_an_adaptive_protocol_with_sampled_cohorts_replays(fed):
    assert adaptive(fed) == audit.replay(adaptive, fed.transcript)


def test_an_abort_replays_as_an_abort(fed):
    with fedsec.dropping(fed, ["party-1"]), suppress(fedsec.RoundAborted):
        fed.sum(small.COUNTS, epsilon=1)
    with pytest.raises(fedsec.RoundAborted, match="party-1"):
        audit.replay(lambda again: again.sum(small.COUNTS, epsilon=1), fed.transcript)


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (lambda fed: fed.sum(small.COUNTS, epsilon=1), "round 1 the protocol asks another"),
        (lambda fed: None, "ended before round 1"),
        (lambda fed: (adaptive(fed), adaptive(fed)), "more rounds"),
        (lambda fed: fed.ledger, "reads a ledger"),
    ],
)
def test_a_protocol_that_strays_from_the_transcript_is_told_how(fed, protocol, message):
    adaptive(fed)
    with pytest.raises(audit.ReplayMismatch, match=message):
        audit.replay(protocol, fed.transcript)
