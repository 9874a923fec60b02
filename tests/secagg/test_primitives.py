import itertools
import math
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedsec.secagg import Threat, shamir
from fedsec.secagg.graph import Graph, degree_and_threshold
from fedsec.secagg.masks import apply_masks, ring
from tests.secagg.harness import Network


@pytest.mark.parametrize("threshold", range(1, 6))
def test_exactly_the_large_enough_sets_of_shares_rebuild_the_secret(threshold):
    entropy = np.random.default_rng(threshold).bytes
    secret = shamir.random_secret(entropy)
    shares = shamir.split(secret, threshold, [0, 1, 7, 500, 99_999], entropy)
    for count in range(1, 6):
        for chosen in itertools.combinations(shares.items(), count):
            assert (shamir.combine(dict(chosen)) == secret) == (count >= threshold)


def test_too_few_shares_are_uniform_whatever_the_secret(monkeypatch):
    monkeypatch.setattr(shamir, "PRIME", 7)
    for secret in range(7):
        seen = set()
        for coefficients in itertools.product(range(7), repeat=2):
            draws = (bytes([value]) for value in coefficients)
            shares = shamir.split(bytes([secret]), 3, [0, 4], lambda _, d=draws: next(d))
            seen.add(tuple(shares.values()))
        assert len(seen) == 7**2


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("length", [3, 2048, 4097, 70_001])
def test_a_mask_is_aes_on_a_counter_at_every_length(bits, length):
    key, blocks = bytes(range(32)), np.zeros((length // 2 + 1, 2), ">u8")
    blocks[:, 1] = np.arange(len(blocks)) + 2
    stream = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks.tobytes())
    vector = np.zeros(length, ring(bits))
    apply_masks(vector, [(key, True)])
    assert vector.tobytes() == stream[: vector.nbytes]


@pytest.mark.parametrize(
    ("size", "expected"), [(30, (8, 4)), (100, (22, 11)), (1000, (48, 27)), (10_000, (54, 31))]
)
def test_degrees_and_thresholds_match_the_known_table(size, expected):
    threat = Threat(colluders=size // 10, dropouts=size // 10, server="curious")
    assert degree_and_threshold(size, threat) == expected


@pytest.mark.parametrize("size", [12, 60, 400])
@pytest.mark.parametrize(("colluding", "dropping"), [(0, 0.1), (0.3, 0.1), (0.1, 0.4), (0.4, 0.5)])
def test_the_risks_are_bounded_in_exact_arithmetic(size, colluding, dropping):
    c, d = int(colluding * size), int(dropping * size)
    k, t = degree_and_threshold(size, Threat(colluders=c, dropouts=d, server="curious"))

    def at_least(marked, least):
        ways = (
            math.comb(marked, x) * math.comb(size - 1 - marked, k - x) for x in range(least, k + 1)
        )
        return Fraction(sum(ways), math.comb(size - 1, k))

    assert size * at_least(c, t) <= 2**-41
    if k == size - 1:
        assert t <= size - d
    else:
        assert size * at_least(d, k - t + 1) <= 2**-20
        assert Fraction(size**2 * math.comb(c + d, k), 2 * math.comb(size, k)) <= 2**-41


@pytest.mark.parametrize("colluders", [1, 33, 34])
def test_no_coalition_cuts_the_graph_of_an_active_server(colluders):
    network = Network(38, Threat(colluders=colluders))
    graph = Graph(network.roster, network.terms().cohort, network.threat)
    edges = nx.Graph({party: graph.neighbours(party) for party in graph.members})
    assert {degree for _, degree in edges.degree} == {graph.degree}
    assert max(colluders + 1, 32) <= nx.node_connectivity(edges) < 37
