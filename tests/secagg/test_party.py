import copy
import os
import pickle
import warnings

import numpy as np
import pytest

from fedsec.errors import InvalidArgument, ProtocolError
from fedsec.secagg import SumParty, Threat, steps
from tests.secagg.harness import SESSION, Network

THREATS = [Threat(), Threat(dropouts=1), Threat(dropouts=1, server="curious")]
EVERY_STEP = [(threat, step) for threat in THREATS for step in steps(threat)]


@pytest.mark.parametrize(("threat", "step"), EVERY_STEP)
def test_a_repeat_gets_the_same_answer_and_contributes_once(threat, step):
    network = Network(4, threat).open().run(until=step)
    assert network.replies() == network.replies()
    network.run().assert_sums(range(4))
    assert network.contributions == [0, 1, 2, 3]


def test_nothing_is_contributed_before_the_masking_step():
    assert Network(4, Threat(dropouts=1)).open().run(until="mask").contributions == []


@pytest.mark.parametrize(("threat", "step"), EVERY_STEP)
def test_a_violation_kills_the_round_and_not_the_next(threat, step):
    network = Network(4, threat).open().run(until=step)
    request = network.request(0)
    for message in (request[:-1], request):
        with pytest.raises(ProtocolError):
            network.answer(0, message)
    network.open(network.terms(1)).run().assert_sums(range(4))


@pytest.mark.parametrize("threat", THREATS)
@pytest.mark.parametrize("number", [4, 5])
def test_a_round_number_is_used_once(threat, number):
    network = Network(4, threat)
    opening = network.open(network.terms(5)).request(0)
    network.run()
    with pytest.raises(ProtocolError, match="new number"):
        network.begin(0, network.terms(number, context=b"other"), opening)
    assert network.contributions.count(0) == 1


def test_a_failed_contribution_passes_through_and_spends_the_round():
    network = Network(3, Threat()).open()
    with pytest.raises(ZeroDivisionError):
        network.parties[0].begin(network.round, network.request(0), lambda: 1 / 0)
    with pytest.raises(ProtocolError, match="new number"):
        network.answer(0, network.request(0))
    with pytest.raises(InvalidArgument, match="4 integers"):
        network.parties[1].begin(network.round, network.request(1), lambda: np.zeros(4))


def test_joining_again_makes_a_fresh_key():
    party = Network(3, Threat()).parties[0]
    assert party.join(SESSION) != party.join(SESSION)


@pytest.mark.parametrize("threat", THREATS)
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_holds_no_keys(threat, clone):
    network = Network(4, threat)
    original = network.parties[0] = SumParty(network.identities[0], network.roster, threat)
    network.open().run(until="mask")
    network.parties[0] = clone(original)
    with pytest.raises(ProtocolError):
        network.answer(0, network.request(0))
    network.parties[0] = original
    network.run().assert_sums(range(4))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("threat", THREATS)
def test_a_forked_child_holds_no_keys(threat):
    network = Network(4, threat).open().run(until="mask")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            network.answer(0, network.request(0))
        except ProtocolError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    network.run().assert_sums(range(4))


@pytest.mark.parametrize("threat", THREATS)
def test_a_restarted_party_takes_part_in_the_next_round(threat):
    network = Network(4, threat).open().run()
    network.parties[2] = network.restarted(2)
    if not threat.dropouts:
        network.server.admit(2, network.parties[2].join(SESSION))
    network.open(network.terms(1)).run().assert_sums(range(4))
