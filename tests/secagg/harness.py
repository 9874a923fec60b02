"""Seeded parties and a server, driven step by step through encoded bytes."""

import numpy as np

from fedsec.secagg import Identity, Roster, Round, SumParty, SumServer, pack_cohort, steps

SESSION = bytes(range(16))


class Network:
    def __init__(self, size, threat, *, length=4, bits=64, seed=0):
        self.rng = np.random.default_rng(seed)
        self.threat, self.length, self.bits = threat, length, bits
        self.identities = [Identity(self.rng.bytes(32)) for _ in range(size)]
        self.roster = Roster(
            tuple(f"site {i}" for i in range(size)), tuple(i.public for i in self.identities)
        )
        self.parties = [self.restarted(party) for party in range(size)]
        self.server = SumServer(self.roster, threat, SESSION)
        self.vectors = self.rng.integers(-1000, 1000, (size, length))
        self.contributions = []
        self.log = []

    def restarted(self, party):
        return SumParty(self.identities[party], self.roster, self.threat, self.rng.bytes)

    def terms(self, number=0, members=None, context=b"context"):
        size = len(self.roster)
        cohort = pack_cohort(range(size) if members is None else members, size)
        return Round(SESSION, number, cohort, self.length, self.bits, context)

    def open(self, round=None):
        self.round = round or self.terms()
        for party in self.server.strangers(range(len(self.roster))):
            self.server.admit(party, self.parties[party].join(SESSION))
        self.summing = self.server.begin(self.round)
        return self

    def begin(self, party, round, opening):
        def contribute():
            self.contributions.append(party)
            return self.vectors[party]

        return self.parties[party].begin(round, opening, contribute)

    def answer(self, party, request):
        if self.summing.step == steps(self.threat)[0]:
            return self.begin(party, self.round, request)
        return self.parties[party].advance(request)

    def request(self, party):
        return dict(self.summing.requests())[party]

    def replies(self):
        return {party: self.answer(party, request) for party, request in self.summing.requests()}

    def run(self, until="done", drop=None):
        while (step := self.summing.step) != until:
            for party, request in self.summing.requests():
                if (drop or {}).get(party) != step:
                    reply = self.answer(party, request)
                    self.log.append((step, party, request, reply))
                    self.summing.absorb(party, reply)
            self.summing.close_step()
        return self

    def assert_sums(self, members):
        assert self.summing.survivors == tuple(members)
        assert self.summing.total.tolist() == self.vectors[list(members)].sum(axis=0).tolist()
