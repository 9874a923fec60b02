"""The server with all the secrets of some parties."""

from itertools import combinations

import numpy as np
import pytest

import fedsec
from fedsec.secagg import Threat, messages, shamir
from fedsec.secagg.masks import apply_masks, pair_mask
from fedsec.secagg.party_recovery import mask_key_pair, own_mask_key, seed_digest
from fedsec.secagg.rounds import bind_round
from tests.secagg.harness import Network
from tests.threat_model import small
from tests.threat_model.coalition import check_coalition


@pytest.mark.parametrize("budget", [small.BUDGET, fedsec.Budget(100, neighbours="replace")])
@pytest.mark.parametrize("colluders", [0, 1, 2, 3])
def test_any_allowed_coalition_faces_the_promised_noise(colluders, budget):
    observation = small.observe(budget=budget, threat=Threat(colluders=colluders))
    for coalition in combinations(range(4), colluders):
        check_coalition(observation, coalition)


def test_one_colluder_too_many_thins_the_noise():
    with pytest.raises(AssertionError, match="too little noise"):
        check_coalition(small.observe(), [0, 1])


@pytest.mark.parametrize("server", ["active", "curious"])
def test_with_dropouts_a_coalition_unmasks_only_the_honest_survivors_total(server):
    """Party 0 colludes. Party 4's vector arrives, and the server says that it did not."""
    network = Network(5, Threat(dropouts=1, server=server)).open().run(until="mask")
    late = messages.Masked.decode(network.answer(4, network.request(4))).vector.copy()
    spy = network.parties[0]._memory.later_steps.gi_frame.f_locals["self"]
    network.run(drop={4: "mask"})
    binding = bind_round(network.round, network.roster, network.threat)

    seeds = {owner: {0: held[:32]} for owner, held in spy._held.items()}
    keys = {owner: {0: held[32:]} for owner, held in spy._held.items()}
    vectors = {4: late}
    for step, party, _, reply in network.log:
        if step == "mask":
            vectors[party] = messages.Masked.decode(reply).vector.copy()
        elif step == "unmask":
            revealed = messages.Revealed.decode(reply)
            for shares, given in (seeds, revealed.seeds), (keys, revealed.mask_keys):
                for owner, share in given.items():
                    shares[owner][party] = share

    adverts = spy._advertised
    known_seeds = {
        owner: seed
        for owner in range(5)
        if seed_digest(seed := shamir.combine(seeds[owner]), binding) == adverts[owner].seed_digest
    }
    pairs = {owner: mask_key_pair(owner, shamir.combine(keys[owner]), binding) for owner in keys}
    known_keys = {o: pair for o, pair in pairs.items() if pair.public == adverts[o].mask_key}
    assert (set(known_seeds), set(known_keys)) == ({0, 1, 2, 3}, {4})

    known_keys[0] = spy._mask_key
    for party in 1, 2, 3, 4:
        masks = [(own_mask_key(known_seeds[party], binding), False)] if party < 4 else []
        for peer in set(range(5)) - {party}:
            if holders := {party, peer} & known_keys.keys():
                holder = min(holders)
                other = party + peer - holder
                key = known_keys[holder].agree(other, adverts[other].mask_key, b"mask", binding)
                masks.append(pair_mask(peer, party, key, binding))
        apply_masks(vectors[party], masks)
    bare = [
        group
        for size in range(1, 5)
        for group in combinations([1, 2, 3, 4], size)
        if np.array_equal(
            sum(vectors[party] for party in group).view(np.int64),
            network.vectors[list(group)].sum(axis=0),
        )
    ]
    assert bare == [(1, 2, 3)]
