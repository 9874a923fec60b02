"""A column's ladder of levels, from its estimated counts."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fedsec.protocols.synthesis.domain import Codes, Floats

_GROWTH = 1.5


def build_ladder(counts: Floats, classes: Codes, *, ordered: bool, least: float) -> list[Codes]:
    """Nested groupings into about 2, 3, 5, 8, 12, … groups of similar counts, then the cells.

    The lightest groups merge first: any two, or neighbours if `ordered`. Cells of different
    `classes` never merge. No level but the last is so fine that it splits a count below `least`.
    """
    merges = sorted(
        (
            merge
            for label in np.unique(classes)
            for merge in (_merge_runs if ordered else _merge_lightest)(
                {int(cell): float(counts[cell]) for cell in np.flatnonzero(classes == label)}
            )
        ),
        key=lambda merge: merge[0],
    )
    wanted = {2}
    while max(wanted) < len(counts):
        wanted.add(int(max(wanted) * _GROWTH + 0.5))

    ladder = [np.arange(len(counts), dtype=np.int32)]
    leader = ladder[0].copy()
    for done, (_, kept, absorbed) in enumerate(merges, start=1):
        leader[absorbed] = kept
        left = len(counts) - done
        if left < 2:
            break
        if done == len(merges) or left == 2 or (merges[done][0] >= least and left in wanted):
            while (leader != leader[leader]).any():
                leader = leader[leader]
            ladder.append(np.unique(leader, return_inverse=True)[1].astype(np.int32))
    return ladder[::-1]


def _merge_lightest(counts: dict[int, float]) -> Iterator[tuple[float, int, int]]:
    """Each merge's count and its two groups, which go by their first cells. Counts never fall."""
    heap = sorted((count, cell) for cell, count in counts.items())
    while len(heap) > 1:
        (one, first), (other, second) = heapq.heappop(heap), heapq.heappop(heap)
        heapq.heappush(heap, (one + other, min(first, second)))
        yield one + other, min(first, second), max(first, second)


def _merge_runs(counts: dict[int, float]) -> Iterator[tuple[float, int, int]]:
    """As `_merge_lightest`, among neighbours."""
    after = dict(pairwise(counts))
    before = {right: left for left, right in after.items()}
    heap = sorted((counts[left] + counts[right], left, right) for left, right in after.items())
    while heap:
        count, left, right = heapq.heappop(heap)
        if after.get(left) != right or counts[left] + counts[right] != count:
            continue
        yield count, left, right
        counts[left] = count
        del after[left]
        if right in after:
            following = after[left] = after.pop(right)
            before[following] = left
            heapq.heappush(heap, (count + counts[following], left, following))
        if left in before:
            heapq.heappush(heap, (counts[before[left]] + count, before[left], left))
