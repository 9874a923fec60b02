import itertools

import networkx as nx
import numpy as np
import pytest

from fedsec.protocols.causal.dags import compelled
from fedsec.protocols.causal.search import best_graph


def is_acyclic(arcs):
    return nx.is_directed_acyclic_graph(nx.DiGraph(list(arcs)))


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_the_best_of_all_orders(seed):
    rng, count = np.random.default_rng(seed), 6
    menus = []
    for child in range(count):
        required = (0,) if child == 1 else (1,) if child == 2 else ()
        menus.append({required: 0.0})
        for _ in range(6):
            parents = tuple(sorted({*required, *rng.choice(count, 2).tolist()} - {child}))
            menus[-1].setdefault(parents, rng.uniform(0, 100))

    def value(order):
        return sum(
            max((v for p, v in menus[c].items() if set(p) <= set(order[:i])), default=-np.inf)
            for i, c in enumerate(order)
        )

    graph = best_graph(menus, restarts=20)
    assert is_acyclic((parent, child) for child, parents in enumerate(graph) for parent in parents)
    best = max(map(value, itertools.permutations(range(count))))
    assert sum(menu[parents] for menu, parents in zip(menus, graph, strict=True)) == pytest.approx(
        best
    )


def colliders(arcs):
    return {
        (a, b, c)
        for (a, b), (c, d) in itertools.permutations(arcs, 2)
        if b == d and (a, c) not in arcs and (c, a) not in arcs
    }


@pytest.mark.parametrize("knowing", [0, 0.25])
def test_compelled_arcs_are_those_that_all_equivalent_graphs_share(knowing):
    rng = np.random.default_rng(1)
    for _ in range(150):
        arcs = {arc for arc in itertools.combinations(range(5), 2) if rng.random() < 0.7}
        known = {arc for arc in sorted(arcs) if rng.random() < knowing}
        shared, wanted = set(arcs), colliders(arcs)
        orders = itertools.permutations(range(5))
        for other in {
            frozenset((a, b) if o[a] < o[b] else (b, a) for a, b in arcs) for o in orders
        }:
            if known <= other and not shared <= other and colliders(other) == wanted:
                shared &= other
        assert compelled(arcs, lambda a, b, known=known: (a, b) in known) == shared
