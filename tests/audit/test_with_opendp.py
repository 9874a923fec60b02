import math
import threading

import pytest
from opendp import combinators, mod

import fedsec
from fedsec import audit
from fedsec.audit.with_opendp import _features
from tests.threat_model import small


def federation(budget):
    return fedsec.simulate(small.TABLES, small.SCHEMA, budget=budget)


def test_a_measurement_spends_only_when_called_and_composes_in_opendp(monkeypatch):
    fed, features = federation(small.BUDGET), set(mod.GLOBAL_FEATURES)
    measurement = audit.as_opendp(fed, small.COUNTS, rho=0.125)
    assert set(mod.GLOBAL_FEATURES) == features and fed.ledger.length == 0
    assert [measurement.map(units) for units in (0, 1, 2)] == [0, 0.125, 0.5]

    mod.enable_features("contrib")
    try:
        twice = combinators.make_composition([measurement, measurement])
        releases = twice(fed)
        profile = combinators.make_zCDP_to_approxDP(twice).map(1)
    finally:
        mod.disable_features(*{"contrib"} - features)
    assert [len(release.value) for release in releases] == [3, 3]
    assert profile.epsilon(1e-6) == pytest.approx(fed.ledger.epsilon, rel=1e-6)


def test_a_pure_measurement_maps_to_epsilon_and_takes_only_its_own_federation():
    measurement = audit.as_opendp(federation(fedsec.Budget(1)), small.COUNTS, epsilon=0.25)
    assert measurement.map(3) == 0.75
    other = federation(fedsec.Budget(1))
    with pytest.raises(mod.OpenDPException):
        measurement(other)
    assert other.ledger.length == 0


def test_what_opendp_cannot_express_is_refused():
    with pytest.raises(fedsec.InvalidArgument, match="finite cost"):
        audit.as_opendp(federation(fedsec.Budget(math.inf)), small.COUNTS, epsilon=math.inf)


def test_one_thread_does_not_take_away_the_flags_that_another_is_using():
    entered, left, seen = threading.Event(), threading.Event(), []

    def second():
        with _features():
            entered.set()
            left.wait()
            seen.append("honest-but-curious" in mod.GLOBAL_FEATURES)

    with _features():
        (thread := threading.Thread(target=second)).start()
        entered.wait(0.1)
    left.set()
    thread.join()
    assert seen == [True]
