"""The pooled learner with noise: a few rounds, each aimed by those before it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from fedsec.federation import Array, Plan
from fedsec.protocols.analytics.axes import Axis
from fedsec.protocols.causal.counting import explained, log_likelihood, nonnegative
from fedsec.protocols.causal.draft import Draft
from fedsec.protocols.causal.knowledge import Arc, Knowledge
from fedsec.protocols.causal.queries import Tables
from fedsec.protocols.causal.search import Family, Parents, best_graph, list_families
from fedsec.protocols.causal.terms import Members, Terms, subsets
from fedsec.protocols.causal.variables import Variable, sizes_of

MAX_LEVELS_KEPT = 16
_MAX_CELLS = 2048
_SINGLES, _ALL_PAIRS, _BEST_PAIRS = 0.02, 0.38, 0.2
_PAIRS_PER_VARIABLE = 4
_STRICT, _LENIENT = 1.0, 0.4
_RARE = 1.0
_PENALTY = 0.3


def learn(plan: Plan, axes: Sequence[Axis], knowledge: Knowledge) -> dict[Arc, float]:
    terms = Terms(plan, _merge_rare_levels(plan, axes))
    varying = [variable for variable, size in enumerate(terms.sizes) if size > 1]
    if len(varying) < 2:
        return dict.fromkeys(knowledge.required_arcs, 0.0)
    terms.measure(combinations(varying, 2), _ALL_PAIRS)
    draft = Draft(terms, knowledge)
    pairs = _edges(draft.graph(_STRICT))
    promise = draft.partial
    for pair in sorted(combinations(varying, 2), key=lambda pair: -promise[pair]):
        if len(pairs) < _PAIRS_PER_VARIABLE * len(varying):
            pairs.add(pair)
    terms.measure(pairs, _BEST_PAIRS)
    draft = Draft(terms, knowledge)
    graph = draft.graph(_STRICT)
    edges = _edges(graph) | _edges(draft.graph(_LENIENT))
    candidates = knowledge.candidates(edges)
    tables = set(edges)
    for child, others in enumerate(candidates):
        tables.update(tuple(sorted((*pair, child))) for pair in combinations(others, 2))
        tables.add(tuple(sorted((*graph[child], child))))
    terms.measure(
        [t for t in tables if terms.cells(t) <= _MAX_CELLS and all(terms.sizes[m] > 1 for m in t)],
        plan.remaining,
    )
    sigma = math.sqrt(
        np.median(
            [terms.variance(t) for t in tables if t in terms and len(t) == 3]
            or [terms.variance(tuple(varying[:2]))]
        )
    )
    fits = {}

    def fit(members):
        members = tuple(m for m in members if terms.sizes[m] > 1)
        if members not in fits:
            fits[members] = (
                log_likelihood(nonnegative(terms.table(members), terms.rows))
                - terms.cells(members) * (math.log(terms.rows) / 2 + _PENALTY * sigma)
                if members in terms
                else -math.inf
            )
        return fits[members]

    def score(families):
        return [
            (fit(tuple(sorted(f))) - fit(f[:-1]) if fit(tuple(sorted(f))) > -math.inf else -1e12)
            for f in families
        ]

    graph = best_graph(
        list_families(score, candidates, knowledge.required, effort=1000), restarts=20, starts=3
    )
    return {(p, c): 0.0 for c, ps in enumerate(graph) for p in ps}


def _edges(graph: Sequence[Parents]) -> set[Members]:
    return {(min(p, child), max(p, child)) for child, parents in enumerate(graph) for p in parents}


def _merge_rare_levels(plan: Plan, axes: Sequence[Axis]) -> tuple[Variable, ...]:
    """Levels that the noise would swamp only add noise, so each variable's rarest share one."""
    declared = tuple(map(Variable, axes))
    release = plan.sum(Tables(declared, Array.of(np.arange(len(axes))[:, None])), share=_SINGLES)
    singles = np.split(release.value, np.cumsum(sizes_of(declared, plan.schema))[:-1])
    return tuple(
        Variable.merging_rare(axis, counts, least=_RARE * release.stderr, most=MAX_LEVELS_KEPT)
        for axis, counts in zip(axes, singles, strict=True)
    )
