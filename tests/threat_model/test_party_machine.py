"""A state machine that plays the server against whole parties, in any order and with any past."""

from collections import defaultdict
from fractions import Fraction

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import fedsec
from fedsec import codec
from fedsec.audit.wire import Stage
from fedsec.data import Table
from fedsec.federation import messages
from fedsec.secagg import Threat, pack_cohort
from fedsec.secagg import messages as secagg
from tests.threat_model import small

THREATS = [Threat(), Threat(dropouts=1), Threat(dropouts=1, server="curious")]
TABLES = [Table.from_frame(frame, small.SCHEMA) for frame in small.TABLES]
BUDGET = fedsec.Budget(1)
parties, positions = st.integers(0, 3), st.integers(0, 40)


class Interrupted(Exception):
    pass


class HostileServer(RuleBasedStateMachine):
    reached = defaultdict(int)  # noqa: RUF012

    @initialize(threat=st.sampled_from(THREATS))
    def start(self, threat):
        self.fed, self.tap = Stage(small.SCHEMA, BUDGET, threat, 0).federation(TABLES)
        self.held_back = []

    @rule(stop=st.sampled_from([None, "unmask", "mask", "confirm", "share"]), heard=parties)
    def run_a_round_until(self, stop, heard):
        """An honest round, cut off at a step after `heard` parties have had its message."""

        def cut(step, party, message):
            if step == stop and party >= heard:
                self.held_back.append((party, message))
                raise Interrupted
            return [message]

        self.tap.rewrite = cut
        try:
            self.fed.sum(small.COUNTS, epsilon=Fraction(1, 4))
        except (Interrupted, fedsec.RoundAborted):
            self.reached["aborted"] += 1
        finally:
            self.tap.rewrite = None

    @precondition(lambda self: self.held_back)
    @rule(back=st.integers(0, 2))
    def deliver_late(self, back):
        self.tap.deliver("", *self.held_back[-1 - back % len(self.held_back)])

    @precondition(lambda self: self.tap.log)
    @rule(back=positions, party=st.none() | parties)
    def replay_or_misdeliver(self, back, party):
        earlier = self.tap.log[-1 - back % len(self.tap.log)]
        self.tap.deliver("", earlier.party if party is None else party, earlier.request)

    @rule(party=parties, lost=st.sets(parties, max_size=2))
    def claim_dropouts(self, party, lost):
        survivors = secagg.Survivors(pack_cohort({0, 1, 2, 3} - lost, 4))
        self.tap.deliver("", party, codec.encode(messages.Advance(survivors.encode())))

    def teardown(self):
        """Over the whole history: one charge for each vector, and never both kinds of share."""
        for party, name in enumerate(self.fed.parties if hasattr(self, "fed") else ()):
            vectors, keys = set(), None
            revealed = defaultdict(lambda: (set(), set()))
            for exchange in self.tap.log:
                answer = exchange.answer()
                assert "internal fault" not in getattr(answer, "reason", "")
                if exchange.party != party or not isinstance(answer, messages.Payload):
                    continue
                if decoded(secagg.Masked, answer.message):
                    vectors.add(answer.message)
                    self.reached["vector"] += 1
                elif decoded(secagg.Advertisement, answer.message):
                    keys = answer.message
                elif shares := decoded(secagg.Revealed, answer.message):
                    revealed[keys][0].update(shares.seeds)
                    revealed[keys][1].update(shares.mask_keys)
                    self.reached["shares"] += 1
            assert len(vectors) == self.fed.ledgers[name].length
            assert not any(seeds & mask_keys for seeds, mask_keys in revealed.values())

    @invariant()
    def no_party_passes_its_budget(self):
        assert self.fed.ledger.spent <= 1


def decoded(kind, message):
    try:
        return kind.decode(message)
    except fedsec.ProtocolError:
        return None


def test_no_order_of_messages_gets_a_free_vector_or_both_shares():
    run_state_machine_as_test(
        HostileServer, settings=settings(max_examples=40, stateful_step_count=16)
    )
    assert all(HostileServer.reached[state] > 10 for state in ("aborted", "vector", "shares"))
