"""Score-based search inside a skeleton: list each variable's good families, then pick an order."""

from __future__ import annotations

import graphlib
import math
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from fedsec.protocols.causal.counting import MAX_TABLE_CELLS, Source, bdeu, padded, table_cells

Parents = tuple[int, ...]
Family = tuple[int, ...]  # the parents in rising order, and then the child
Scorer = Callable[[Sequence[Family]], Iterable[float]]  # -inf for a family that cannot be scored
Menu = dict[Parents, float]

MAX_PARENTS = 4  # besides the required ones
_MIN_BEAM = 4


class BDeu:
    """Scores families of up to `most_cells` from a source's tables, and asks for none twice."""

    def __init__(self, source: Source, prior_rows: float, most_cells: float = math.inf) -> None:
        self._source, self._prior_rows = source, prior_rows
        self._most_cells = min(most_cells, MAX_TABLE_CELLS)
        self._known: dict[Family, float] = {}

    def __call__(self, families: Sequence[Family]) -> list[float]:
        new = [family for family in families if family not in self._known]
        sets, scores = padded(new), np.full(len(new), -math.inf)
        fits = table_cells(self._source.sizes, sets) <= self._most_cells
        scores[fits] = bdeu(self._source, sets[fits], self._prior_rows)
        self._known.update(zip(new, scores.tolist(), strict=True))
        return [self._known[family] for family in families]


def list_families(
    score: Scorer,
    candidates: Sequence[Collection[int]],
    required: Sequence[Parents],
    *,
    effort: int,
) -> list[Menu]:
    """For each variable, the sets of parents that score above all their subsets.

    Sets grow from the required parents, one candidate at a time and with one call of `score` for
    each size. The best sets of a size grow on, into about `effort` larger ones.
    """
    bases = score([(*parents, child) for child, parents in enumerate(required)])
    menus = [{parents: base} for parents, base in zip(required, bases, strict=True)]
    growing = dict(enumerate(map(dict, menus)))  # each set with the best score among its subsets
    for _ in range(MAX_PARENTS):
        to_beat: dict[Family, float] = {}
        for child, sets in growing.items():
            for parents, best in sets.items():
                for other in candidates[child]:
                    if other not in parents:
                        family = (*sorted((*parents, other)), child)
                        to_beat[family] = max(best, to_beat.get(family, best))
        grown: dict[int, list[tuple[float, float, Parents]]] = {}
        for (family, best), value in zip(to_beat.items(), score(list(to_beat)), strict=True):
            child, parents = family[-1], family[:-1]
            if value > best:
                menus[child][parents] = value
            # A lone parent may be useless without a second, as in an exclusive or.
            if value > best or (value > -math.inf and len(parents) == 1):
                grown.setdefault(child, []).append((value, max(value, best), parents))
        growing = {}
        for child, entries in grown.items():
            beam = max(_MIN_BEAM, effort // len(candidates[child]))
            growing[child] = {parents: best for _, best, parents in sorted(entries)[-beam:]}
    return menus


def best_graph(menus: Sequence[Menu], *, restarts: int, starts: int = 1) -> list[Parents]:
    """Each variable's parents in the best acyclic graph found. Equal menus give equal graphs.

    The search runs `starts` times from a random order, each with `restarts` for each variable.
    """
    from fedsec.protocols.causal import ordering

    count = len(menus)
    families, scores, first = _flatten(menus)
    related: list[set[int]] = [set() for _ in menus]
    for child, menu in enumerate(menus):
        for parent in set().union(*menu):
            related[child].add(parent)
            related[parent].add(child)
    near = np.cumsum([0, *map(len, related)])
    flat = np.array([other for others in related for other in sorted(others)], np.int64)
    required = {child: min(menu, key=len) for child, menu in enumerate(menus)}
    depths = np.zeros(count)
    for child in graphlib.TopologicalSorter(required).static_order():
        depths[child] = max((depths[parent] + 1 for parent in required[child]), default=0)

    tables = (np.array(first), padded(families), np.array(scores), near, flat)
    outcomes = np.zeros((starts, count), np.int64)
    for seed, chosen in enumerate(outcomes):
        places = (depths + np.random.default_rng(seed).random(count)) / (depths.max() + 1)
        scratch = np.zeros((2, count)), np.zeros((3, count), np.int64)
        ordering.search(*tables, places, chosen, restarts * count, seed, *scratch)
    return [families[family] for family in outcomes[np.argmax(tables[2][outcomes].sum(axis=1))]]


def _flatten(menus: Sequence[Menu]) -> tuple[list[Parents], list[float], list[int]]:
    """All families, the best of each variable first and an empty one last."""
    forfeit = 1 + sum(max(menu.values()) - min(menu.values()) for menu in menus)
    families, scores, first = [], [], [0]
    for menu in menus:
        least = min(menu.values())
        # Going without a required parent costs more than all else can gain.
        for parents, value in sorted(({(): least - forfeit} | menu).items(), key=lambda f: -f[1]):
            families.append(parents)
            scores.append(value - least)
        first.append(len(families))
    return families, scores, first
