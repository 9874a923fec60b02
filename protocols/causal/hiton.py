"""HITON-PC (Aliferis and others, JMLR 2010) for all variables in step, by G² tests.

A target admits its candidates from the strongest down. After each admission, every other member and
every waiting candidate is tested given the subsets that hold the newcomer, and is dropped if one
makes it independent of the target. Many targets' tests of one size form a single batch of tables.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fedsec.protocols.causal.counting import MAX_TABLE_CELLS, Ints, Source, g_test, table_cells

ALPHA = 0.01
MAX_NEIGHBOURS = 100
_ROWS_PER_CELL = 5
_MAX_GIVEN = 3
_COMPANIONS = 8  # only a target's strongest members join the newcomer, which bounds a hub's work
_TESTS_PER_BATCH = 2**19


class Associations(NamedTuple):
    """What the tests of all pairs show.

    Attributes:
        candidates: for each variable, those that depend on it, the strongest first.
        weight: the mean of the rescaled p-values (FedCSL, equations 1 and 2); 0 if there are none.
    """

    candidates: list[Ints]
    weight: float


def associate(source: Source) -> Associations:
    """Test every pair. One with too few rows for its cells counts as independent."""
    dependent, strengths = [np.empty((0, 2), np.int64)], [np.empty(0)]
    rescaled, tested = 0.0, 0
    for pairs in _all_pairs(len(source.sizes)):
        pairs = _testable(source, pairs)
        p_values, statistic, freedom = g_test(source, pairs)
        low = p_values <= ALPHA
        rescaled += np.where(
            low, (ALPHA - p_values) / ALPHA, (p_values - ALPHA) / (1 - ALPHA)
        ).sum()
        tested += len(pairs)
        # Wilson and Hilferty's normal score still ranks the pairs whose p-values underflow.
        spread = 2 / (9 * freedom[low])
        normal = (np.cbrt(statistic[low] / freedom[low]) - 1 + spread) / np.sqrt(spread)
        dependent += [pairs[low], pairs[low, ::-1]]
        strengths += [normal, normal]
    targets, others = np.concatenate(dependent).T
    order = np.lexsort((others, -np.concatenate(strengths), targets))
    ends = np.cumsum(np.bincount(targets, minlength=len(source.sizes)))
    return Associations(np.split(others[order], ends[:-1]), rescaled / max(tested, 1))


def hiton_pc(source: Source, candidates: list[Ints]) -> list[list[int]]:
    """Each variable's parents and children, the strongest first.

    A test with too few rows for its cells counts as dependent.
    """
    alive = list(candidates)  # the members, and then the candidates that wait
    admitted = [0] * len(alive)
    active = list(range(len(alive)))
    while active := [t for t in active if admitted[t] < min(len(alive[t]), MAX_NEIGHBOURS)]:
        for target in active:
            admitted[target] += 1
        for given in range(1, _MAX_GIVEN + 1):
            tests = (
                _tests(target, alive[target], admitted[target], given)
                for target in active
                if admitted[target] >= given and len(alive[target]) > given
            )
            separated: dict[int, set[int]] = {}
            for sets in _gathered(tests):
                sets = _testable(source, sets[(sets[:, :given] != sets[:, -1:]).all(axis=1)])
                for target, other in sets[g_test(source, sets)[0] > ALPHA, -2:].tolist():
                    separated.setdefault(target, set()).add(other)
            for target, others in separated.items():
                stays = [other not in others for other in alive[target].tolist()]
                alive[target], admitted[target] = (
                    alive[target][stays],
                    sum(stays[: admitted[target]]),
                )
    return [members[:count].tolist() for members, count in zip(alive, admitted, strict=True)]


def _gathered(tests: Iterable[Ints]) -> Iterator[Ints]:
    """Batches of a bounded size: how many tests there are depends on the rows."""
    batch, size = [], 0
    for part in tests:
        batch.append(part)
        size += len(part)
        if size >= _TESTS_PER_BATCH:
            yield np.concatenate(batch)
            batch, size = [], 0
    if batch:
        yield np.concatenate(batch)


def _tests(target: int, alive: Ints, admitted: int, given: int) -> Ints:
    """Rows of: a subset of the members that holds the last one, the target, and any of `alive`."""
    subsets = alive[_subsets(admitted, given)]
    tests = np.empty((len(subsets), len(alive), given + 2), np.int64)
    tests[:, :, :given], tests[:, :, given], tests[:, :, -1] = subsets[:, None], target, alive
    return tests.reshape(-1, given + 2)


@cache
def _subsets(admitted: int, given: int) -> Ints:
    companions = combinations(range(min(admitted - 1, _COMPANIONS)), given - 1)
    return np.array([(*others, admitted - 1) for others in companions])


def _testable(source: Source, sets: Ints) -> Ints:
    most = min(source.rows / _ROWS_PER_CELL, MAX_TABLE_CELLS)
    return sets.compress(table_cells(source.sizes, sets) <= most, axis=0)


def _all_pairs(count: int) -> Iterator[Ints]:
    step = max(1, _TESTS_PER_BATCH // count)
    for low in range(0, count, step):
        later = np.arange(low, min(low + step, count))[:, None] < np.arange(count)
        yield np.argwhere(later) + np.array([low, 0])
